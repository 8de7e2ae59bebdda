"""The actions that run nvcc."""

load("//bazel/private:text.bzl", "shell_word")
load(":archs.bzl", "gencode_flags")

CUDA_TOOLCHAIN = Label("//bazel:toolchain_type")

# The headers of CUDA 13 need C++17, and Bazel 7's own toolchain asks for C++14.
_OLD_STANDARDS = ["98", "03", "0x", "11", "1y", "14", "1z"]
_DRAFT_STANDARDS = {"2a": "20", "2b": "23", "2c": "26"}

# The newest C++ that nvcc knows, from each CUDA release on.
_NEWEST_STANDARDS = [((13, 3), 23), ((12, 0), 20), ((0, 0), 17)]

# The code that nvcc generates sets these warnings off. gcc has no switch for the one about its line markers alone.
_PEDANTIC = ["-pedantic", "-pedantic-errors", "--pedantic", "--pedantic-errors", "-Werror=pedantic", "-Wpedantic"]
_GENERATED_CODE_WARNINGS = ["old-style-cast", "redundant-decls", "useless-cast", "zero-as-null-pointer-constant"]
_DROPPED = {flag: None for flag in _PEDANTIC + [start + name for start in ["-W", "-Werror="] for name in _GENERATED_CODE_WARNINGS]}

# With these, nvcc writes something other than an object file.
_OTHER_PHASES = """
-cuda --cuda -cubin --cubin -fatbin --fatbin -ptx --ptx -optix-ir --optix-ir -ltoir --ltoir -E --preprocess
-M --generate-dependencies -MM --generate-nonsystem-dependencies -dlink --device-link -link --link -lib --lib -run --run
-fdevice-syntax-only --fdevice-syntax-only
""".replace("\n", " ").split(" ")
_RELOCATABLE = ["-dc", "--device-c", "-rdc=true", "--relocatable-device-code=true"]
_LTO = ["-dlto", "--dlink-time-opt"]

_SEARCH_OPTIONS = ("-I", "-iquote", "-isystem")
_LONGEST_SEARCH_OPTIONS = 64000

def _check_copts(copts, is_relocatable):
    for before, option in zip([""] + copts, copts):
        if before.startswith("-X") and "=" not in before:
            continue
        if option and option in _OTHER_PHASES:
            fail("cudapin: with {}, nvcc writes no object file; for other output, run @cuda_nvcc//:bin/nvcc in a genrule".format(option), attr = "copts")
        if not is_relocatable and (option in _RELOCATABLE or before + "=" + option in _RELOCATABLE):
            fail("cudapin: relocatable device code has to be linked; remove the option that asks for it, and set rdc = True", attr = "copts")
        if option in _LTO:
            fail('cudapin: {} needs a device link to match; remove it, and set archs = ["lto_80"] or the like'.format(option), attr = "copts")

def _standard(build, host_flags, copts):
    """nvcc parses the source itself, so it has to be told the C++ standard that the host's flags name."""
    if [flag for flag in copts if flag.partition("=")[0] in ["-std", "--std"]]:
        return []
    year = (["17"] + [flag.rpartition("+")[2] for flag in host_flags if _is_standard(flag) and "++" in flag])[-1]
    year = "17" if year in _OLD_STANDARDS else _DRAFT_STANDARDS.get(year, year)
    newest = [standard for since, standard in _NEWEST_STANDARDS if build.cuda.version >= since][0]
    return ["-std=c++" + min(year, str(newest))]

def _is_standard(flag):
    return flag.startswith(("-std=", "--std="))

def _identifier(path):
    """nvcc splits the values of its options at commas, and hands them to a shell."""
    return "".join([c if c.isalnum() or c in "/._-" else "_" for c in path.elems()])

def _escaped(flag):
    """As gcc and clang read a file of options."""
    for special in ["\\", " ", "\t", "\n", "'", '"']:
        flag = flag.replace(special, "\\" + special)
    return flag

def _options_file(build, output, suffix, flags):
    file = build.ctx.actions.declare_file(output.basename + suffix, sibling = output)
    build.ctx.actions.write(file, "".join([_escaped(flag) + "\n" for flag in flags]))
    return file

def _common_options(build, command, output, host_flags):
    """Returns the options of every run of nvcc, and the files that they name."""
    flags = [flag for flag in command.host if flag not in _DROPPED and not _is_standard(flag)] + host_flags

    # Each object has a symbol of one name for its device code, which the host compiler's LTO would merge.
    flags += ["-fno-lto"] if [flag for flag in flags if flag.startswith("-flto")] else []

    # gcc puts its options into one variable, whose length is limited too. Those for the preprocessor can go round it.
    files = []
    searches = [index for index, flag in enumerate(flags) if flag.startswith(_SEARCH_OPTIONS) or flags[index - 1] in _SEARCH_OPTIONS]
    if len("".join([flags[index] for index in searches])) > _LONGEST_SEARCH_OPTIONS:
        files.append(_options_file(build, output, ".search_options", [flags[index] for index in searches]))
        moved = {index: None for index in searches}
        flags = [flag for index, flag in enumerate(flags) if index not in moved] + ["-Wp,@" + files[0].path]

    # nvcc hands the shell each command as one argument, whose length is limited, so these go into a file.
    # It preprocesses device code with the host compiler too, so they reach both sides.
    files.append(_options_file(build, output, ".host_options", flags))
    options = ["-ccbin", command.compiler, "--objdir-as-tempdir", "-Xcompiler=@" + _host_word(files[-1].path)]
    options += ["-g", "-G"] if build.ctx.var["COMPILATION_MODE"] == "dbg" and not build.uses_lto else []
    return options + ["-Xptxas=" + option for option in command.ptxas], files

def _host_word(word):
    """nvcc splits the value of -Xcompiler at commas, removes one level of escapes, and hands the rest to a shell."""
    word = shell_word(word)
    for special in ["\\", ",", '"']:
        word = word.replace(special, "\\" + special)
    return word

def _folder(path):
    return path + "/"

def object_file(build, name):
    """Declares an object file of the target."""
    return build.ctx.actions.declare_file("_objs/{}/{}{}.o".format(build.ctx.label.name, name, ".pic" if build.use_pic else ""))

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
    ctx, command = build.ctx, build.commands[source]
    copts = build.copts + command.nvcc
    _check_copts(copts, is_relocatable)
    options, options_files = _common_options(build, command, output, [])
    options += _standard(build, command.host, copts) + gencode_flags(build.archs)

    # nvcc would otherwise make up names from the source's absolute path and from random numbers.
    options += ["{}=--orig_src_path_name={}".format(program, _identifier(source.short_path)) for program in ["-Xcudafe", "-Xcicc"]]
    options += ["--frandom-seed=" + _identifier(output.short_path)] if build.cuda.version >= (12, 9) else []

    stem = output.basename.removesuffix(".o")
    dependency_file = ctx.actions.declare_file(stem + ".d", sibling = output)
    notes = [ctx.actions.declare_file(stem + ".gcno", sibling = output)] if command.has_coverage else []
    inputs = depset([source], transitive = [build.inputs])
    declared = ctx.actions.args().set_param_file_format("multiline").use_param_file("%s", use_always = True)
    declared.add_all(inputs).add_all(build.cc_toolchain.built_in_include_directories, map_each = _folder)
    nvcc = ctx.actions.args().add_all([dependency_file, build.cuda.compiler["bin/nvcc"]]).add_all(options + copts)
    nvcc.add_all(["-x", "cu", "-dc" if is_relocatable else "-c", source, "-o", output, "-MD", "-MT", "object", "-MF", dependency_file])
    ctx.actions.run_shell(
        arguments = [str(ctx.label), declared, nvcc],
        command = "source " + shell_word(ctx.file._check_headers.path),
        env = build.env,
        inputs = depset(options_files + [ctx.file._check_headers] + build.cuda.compiler.values(), transitive = [inputs]),
        mnemonic = "CudaCompile",
        outputs = [output, dependency_file] + notes,
        progress_message = "Compiling " + source.short_path,
        toolchain = CUDA_TOOLCHAIN,
        # The host compiler gets the environment that it has in C++ actions.
        use_default_shell_env = True,
    )
    return notes

def link_device_code(build, compiler, files, header, is_lto):
    """Adds an action that links relocatable device code.

    Args:
      build: What the target's actions have in common.
      compiler: The files of nvcc's tree, by path.
      files: Object files and archives.
      header: A file to compile into the result.
      is_lto: Whether some of the objects are for link-time optimisation.

    Returns:
      An object file.
    """
    ctx, runtime, command = build.ctx, build.cuda.device_runtime, build.commands[build.ctx.file._link_source]
    output = object_file(build, "device_link")

    # The only source is NVIDIA's, so nobody could act on a warning.
    options, options_files = _common_options(build, command, output, ["-w", "-include", header.path])
    options += gencode_flags(build.archs, is_link = True) + (["-dlto"] if is_lto else [])
    options += build.copts + command.nvcc + command.device_link
    ctx.actions.run(
        arguments = [ctx.actions.args().add_all(options + ["-dlink", "-L" + runtime.dirname] + files).add("-o", output)],
        env = build.env,
        executable = compiler["bin/nvcc"],
        inputs = depset(files + compiler.values() + options_files + [header, runtime], transitive = [build.inputs]),
        mnemonic = "CudaDeviceLink",
        outputs = [output],
        progress_message = "Linking the device code of %{label}",
        toolchain = CUDA_TOOLCHAIN,
        use_default_shell_env = True,
    )
    return output
