"""nvcc's command for a source, and the action that links device code."""

load(":actions.bzl", "action_settings", "arguments", "cxx_standard", "is_standard", "object_file", "symbol_for", "without_lto")
load(":archs.bzl", "gencode_flags")
load(":clang.bzl", "is_pinned_clang")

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
    newest = [standard for since, standard in _NEWEST_STANDARDS if build.cuda.version >= since][0]
    return ["-std=c++" + min(cxx_standard(host_flags), str(newest))]

def _plain_path(path):
    """nvcc splits the values of its options at commas, and hands them to a shell."""
    return "".join([c if c.isalnum() or c in "/._-" else "_" for c in path.elems()])

def _command(build, command, output, host_flags, options):
    """Returns a list of `Args`: the options of every run of nvcc, and then `options`."""
    flags = without_lto([flag for flag in command.host if flag not in _DROPPED and not is_standard(flag)] + host_flags)

    # gcc puts its options into one variable, whose length is limited too. Those for the preprocessor can go round it.
    search_file = []
    searches = {index: flag for index, flag in enumerate(flags) if flag.startswith(_SEARCH_OPTIONS) or flags[index - 1] in _SEARCH_OPTIONS}
    if len("".join(searches.values())) > _LONGEST_SEARCH_OPTIONS and build.cc_toolchain.compiler != "clang":
        search_file = [arguments(build, output, searches.values(), '-Xcompiler=-Wp\\,@\\"%s\\"')]
        flags = [flag for index, flag in enumerate(flags) if index not in searches]

    # nvcc hands the shell each command as one argument, whose length is limited, so these go into a file.
    # It preprocesses device code with the host compiler too, so they reach both sides.
    host_file = arguments(build, output, flags, '-Xcompiler=@\\"%s\\"')
    common = ["-ccbin", command.compiler, "--objdir-as-tempdir"]

    # The pinned clang is offered only for the releases that it works with, and these are more than nvcc knows of.
    common += ["-allow-unsupported-compiler"] if is_pinned_clang(build.cc_toolchain) else []
    common += ["-g", "-G"] if build.ctx.var["COMPILATION_MODE"] == "dbg" and not build.uses_lto else []
    common += ["-Xptxas=" + option for option in command.ptxas]
    return [host_file] + search_file + [arguments(build, output, common + options)]

def nvcc_command(build, source, output, is_relocatable):
    """Makes nvcc's command, but for the names of its outputs.

    Args:
      build: What the target's actions have in common.
      source: The source.
      output: The object file.
      is_relocatable: Whether its device code is linked later.

    Returns:
      A list of `Args`, and the files that they need beside those of the C++ toolchain.
    """
    command, nvcc = build.commands[source], build.cuda.nvcc
    copts = build.copts + command.cuda
    _check_copts(copts, is_relocatable)
    if "-fcoverage-mapping" in command.host:
        cause = "LLVM's coverage format would describe the code that nvcc generates, and not " + source.short_path
        fail("\n\ncudapin: error: {}\nhint: leave out --experimental_use_llvm_covmap, or add --@cudapin//bazel:compiler=clang\n".format(cause))
    options = _standard(build, command.host, copts) + gencode_flags(build.archs)

    # nvcc would otherwise make up names from the source's absolute path and from random numbers.
    options += ["{}=--orig_src_path_name={}".format(program, _plain_path(source.short_path)) for program in ["-Xcudafe", "-Xcicc"]]
    if build.cuda.version >= (12, 9):
        options.append("--frandom-seed=" + _plain_path(output.short_path))
    else:
        options += ["-include", build.ctx.file._object_symbol.path, "-DCUDAPIN_OBJECT_SYMBOL=" + symbol_for("cudapin_object", output.short_path)]
    options += copts + ["-x", "cu", "-dc" if is_relocatable else "-c", source.path]
    files = [file for path, file in nvcc.items() if path != "bin/nvlink"]
    return [arguments(build, output, [nvcc["bin/nvcc"].path])] + _command(build, command, output, [], options), files

def link_device_code(build, nvcc, files, header, is_lto):
    """Adds an action that links relocatable device code.

    Args:
      build: What the target's actions have in common.
      nvcc: The files of nvcc's tree, by path.
      files: Object files and archives.
      header: A file to compile into the result.
      is_lto: Whether some of the objects are for link-time optimisation.

    Returns:
      An object file.
    """
    ctx, runtime, command = build.ctx, build.cuda.device_runtime, build.commands[build.ctx.file._link_source]
    output = object_file(build, "device_link/device_link")
    options = gencode_flags(build.archs, is_link = True) + (["-dlto"] if is_lto else [])
    options += ([] if build.uses_clang else build.copts + command.cuda) + command.device_link

    # Here `--objdir-as-tempdir` does not apply, and the random names of temporary files would reach debug information.
    options += ["--keep", "--keep-dir", output.dirname]
    options += ["-dlink", "-L" + runtime.dirname] + [file.path for file in files] + ["-o", output.path]
    programs = [file for path, file in nvcc.items() if path != "nvvm/bin/cicc"]
    ctx.actions.run(
        # The only source is NVIDIA's, so nobody could act on a warning.
        arguments = _command(build, command, output, ["-w", "-include", header.path], options),
        executable = nvcc["bin/nvcc"],
        inputs = depset(files + programs + [header, runtime], transitive = [build.inputs, command.inputs]),
        mnemonic = "CudaDeviceLink",
        outputs = [output],
        progress_message = "Linking the device code of %{label}",
        **action_settings(build, command)
    )
    return output
