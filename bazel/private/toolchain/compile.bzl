"""The action that compiles one source, with nvcc or with clang."""

load(":actions.bzl", "action_settings", "arguments", "in_configuration")
load(":clang.bzl", "clang_command")
load(":nvcc.bzl", "nvcc_command")

def _declared_file(file):
    return in_configuration(file.path, "") + ("/" if file.is_directory else "")

def _declared_folder(path):
    return in_configuration(path + "/", "")

def declared_headers(ctx, cc_toolchain, cuda, files):
    """Writes the list for check_headers.sh. It names no configuration, so that path mapping can share the actions.

    Args:
      ctx: The rule context.
      cc_toolchain: The C++ toolchain.
      cuda: The CUDA toolchain.
      files: What the target's sources may include.

    Returns:
      The file.
    """
    lines = ctx.actions.args().set_param_file_format("multiline")
    lines.add_all(depset(cuda.clang.values(), transitive = [files]), expand_directories = False, map_each = _declared_file)
    lines.add_all(cc_toolchain.built_in_include_directories, map_each = _declared_folder)
    file = ctx.actions.declare_file("_objs/{}/declared_headers.txt".format(ctx.label.name))
    ctx.actions.write(file, lines)
    return file

def compile_source(build, source, output, is_relocatable):
    """Adds an action that compiles one source.

    Args:
      build: What the target's actions have in common.
      source: The source.
      output: The object file.
      is_relocatable: Whether its device code is linked later.

    Returns:
      The files that go with the object for measuring coverage.
    """
    ctx, command, script = build.ctx, build.commands[source], build.ctx.file._check_headers
    stem = output.basename.removesuffix(".o")
    dependency_file = ctx.actions.declare_file(stem + ".d", sibling = output)
    notes = [ctx.actions.declare_file(stem + ".gcno", sibling = output)] if command.has_coverage else []
    compiler, compiler_files = (clang_command if build.uses_clang else nvcc_command)(build, source, output, is_relocatable)
    check = [script.path, str(ctx.label), build.declared.path, source.path, dependency_file.path]
    files = ["-o", output.path, "-MD", "-MT", "object", "-MF", dependency_file.path]
    ctx.actions.run_shell(
        arguments = [arguments(build, output, check)] + compiler + [arguments(build, output, files)],
        command = 'source "$@"',
        inputs = depset([source, script, build.declared] + compiler_files, transitive = [build.inputs, command.inputs]),
        mnemonic = "CudaCompile",
        outputs = [output, dependency_file] + notes,
        progress_message = "Compiling " + source.short_path,
        **action_settings(build, command)
    )
    return notes
