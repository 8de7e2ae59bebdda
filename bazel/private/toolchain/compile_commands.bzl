"""`cuda_compile_commands`: a compile_commands.json for clangd, with the CUDA and the C++ sources of some targets.

clangd cannot read nvcc's options, so a CUDA source gets the command that clang would parse it with, whatever compiles it.
"""

load("@cudapin_cc//:defs.bzl", "cc")
load("//bazel/private:text.bzl", "shell_word")
load(":actions.bzl", "cxx_standard", "is_standard")
load(":archs.bzl", "offload_flags")
load(":clang.bzl", "cuda_mode", "default_archs")

CudaSourcesInfo = provider(
    "How a CUDA rule compiles its own sources.",
    fields = {
        "commands": "For each source, a result of `twin_commands`.",
        "copts": "The value of `--@cudapin//bazel:copts`.",
        "cuda": "The CUDA toolchain.",
        "inputs": "The headers.",
    },
)

_EntriesInfo = provider(
    "The entries of a target and its dependencies.",
    fields = {"entries": "Each as one line of JSON.", "files": "The files that they read."},
)

_DEPENDENCIES = ["actual", "data", "deps", "dynamic_deps", "implementation_deps", "srcs"]

# What starts the options that are left out: one that only gcc knows, and those of `layering_check`, whose files are not built.
_LEFT_OUT = ("-fno-canonical-system-headers", "-fmodule-map-file=", "-fmodule-name=", "-fmodules-strict-decluse")

# nvcc's options that change what a source means, with clang's name for each. The short ones may be joined to their value.
_PREPROCESSOR = {
    "-D": "-D",
    "--define-macro": "-D",
    "-U": "-U",
    "--undefine-macro": "-U",
    "-I": "-I",
    "--include-path": "-I",
    "-isystem": "-isystem",
    "--system-include": "-isystem",
    "-include": "-include",
    "--pre-include": "-include",
}

# The script puts this machine's folders in the place of these words.
_WORKSPACE = "%cudapin_workspace%"
_ROOTS = {"bazel-out/": "%cudapin_execroot%/", "external/": "%cudapin_output_base%/"}

def _absolute(word):
    """Bazel plants the execution root anew for each build, so the entries lead to where the files stay."""
    for folder, root in _ROOTS.items():
        option, found, rest = word.partition(folder)
        if found and (not option or option.startswith("-") and not option.startswith("-D") and "/" not in option):
            return option + root + folder + rest
    return word

def _entry(source, words):
    words = [_absolute(word) for word in words if not word.startswith(_LEFT_OUT)]
    return json.encode({"arguments": words, "directory": _WORKSPACE, "file": _absolute(source)})

def _preprocessor_options(copts):
    options = []
    for before, word in zip([""] + copts, copts):
        name, _, value = word.partition("=")
        if before in _PREPROCESSOR:
            options += [_PREPROCESSOR[before], word]
        elif name in _PREPROCESSOR:
            options += [_PREPROCESSOR[name], value] if value else []
        elif word[:2] in _PREPROCESSOR:
            options.append(word)
    return options

def _cuda_entry(info, source, command):
    copts = info.copts + command.cuda
    standards = command.host + copts + ["-std=" + word for before, word in zip(copts, copts[1:]) if before in ["-std", "--std"]]
    words = [command.compiler] + [flag for flag in command.host if not is_standard(flag)] + ["-std=c++" + cxx_standard(standards)]
    words += cuda_mode(info.cuda) + ["--cuda-host-only"] + offload_flags(default_archs(info.cuda))

    # The headers of newer releases use this macro in a file that clang 22 includes without the one that defines it.
    words += ["-D_NV_RSQRT_SPECIFIER=noexcept(true)"] if info.cuda.version >= (13, 1) else []
    return _entry(source.path, words + _preprocessor_options(copts) + ["-c", source.path])

def _cxx_entries(target):
    """One for each source, although Bazel may compile it both with and without -fPIC."""
    entries = {}
    for action in target.actions:
        if action.mnemonic == "CppCompile" and any([file.extension == "o" for file in action.outputs.to_list()]):
            argv = action.argv
            entries.update({word: _entry(word, argv) for before, word in zip(argv, argv[1:]) if before == "-c"})
    return entries.values()

def _entries(target, ctx):
    values = [getattr(ctx.rule.attr, name, []) for name in _DEPENDENCIES]
    deps = [dep for value in values for dep in (value if type(value) == "list" else [value])]
    below = [dep[_EntriesInfo] for dep in deps if type(dep) == "Target" and _EntriesInfo in dep]
    if CudaSourcesInfo in target:
        info = target[CudaSourcesInfo]
        entries = [_cuda_entry(info, source, command) for source, command in info.commands.items()]
        files = [info.inputs, depset(info.commands.keys() + info.cuda.clang.values())]
    else:
        entries = _cxx_entries(target)
        files = [depset(getattr(ctx.rule.files, "srcs", []))] if entries else []
        files += [target[cc.CcInfo].compilation_context.headers] if cc.CcInfo in target else []
    return [_EntriesInfo(
        entries = depset(entries, transitive = [info.entries for info in below]),
        files = depset(transitive = files + [info.files for info in below]),
    )]

_entries_aspect = aspect(_entries, attr_aspects = _DEPENDENCIES)

def _cuda_compile_commands(ctx):
    infos = [target[_EntriesInfo] for target in ctx.attr.targets if _EntriesInfo in target]
    entries = ctx.actions.declare_file(ctx.label.name + ".entries")
    ctx.actions.write(entries, ctx.actions.args().set_param_file_format("multiline").add_all(depset(transitive = [info.entries for info in infos])))
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(template = ctx.file._script, output = script, substitutions = {"%entries%": shell_word(entries.short_path)}, is_executable = True)

    # Generated sources and headers are built, so that clangd finds them.
    generated = [file for file in depset(transitive = [info.files for info in infos]).to_list() if not file.is_source]
    return [DefaultInfo(executable = script, files = depset(generated), runfiles = ctx.runfiles([entries]))]

cuda_compile_commands = rule(
    _cuda_compile_commands,
    doc = "`bazel run` it to write compile_commands.json, for clangd, into the workspace's root. It compiles nothing.",
    executable = True,
    attrs = {
        "targets": attr.label_list(aspects = [_entries_aspect], mandatory = True, doc = "Their CUDA, C and C++ sources get entries, and so do those of their dependencies."),
        "_script": attr.label(allow_single_file = True, default = ":compile_commands.sh"),
    },
)
