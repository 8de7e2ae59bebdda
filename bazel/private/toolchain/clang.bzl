"""clang's command for a CUDA source. nvcc still links relocatable device code."""

load(":actions.bzl", "arguments", "cxx_standard", "is_standard", "symbol_for", "without_lto")
load(":archs.bzl", "offload_flags")

# nvcc's options that clang has under another name, or has no need of. It would take some for options of the linker.
_FROM_NVCC = {
    "-G": ["-Xarch_device", "-g", "-Xarch_device", "-O0"],
    "-lineinfo": ["-Xarch_device", "-gline-directives-only"],
    # clang's own -ffast-math would also assume that no value is infinite.
    "-use_fast_math": ["-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero", "-Xarch_device", "-fapprox-func"],
    "-expt-extended-lambda": [],
    "-expt-relaxed-constexpr": [],
    "-extended-lambda": [],
}
_LONG_NAMES = {"--device-debug": "-G", "--generate-line-info": "-lineinfo"} | {"-" + name: name for name in _FROM_NVCC if len(name) > 2}

_RELOCATABLE = ["-fgpu-rdc", "-fcuda-rdc"]

def is_pinned_clang(cc_toolchain):
    """Whether this C++ toolchain is the clang of bazel/private/gcc."""
    return cc_toolchain.toolchain_id.startswith("cudapin-clang-")

def check_clang(cc_toolchain):
    """Fails unless the C++ toolchain is the pinned clang, which is the only one whose CUDA releases are known."""
    if not is_pinned_clang(cc_toolchain):
        cause = "--@cudapin//bazel:compiler=clang needs the pinned clang, but the C++ toolchain is {}".format(repr(cc_toolchain.toolchain_id))
        fail("\n\ncudapin: error: {}\nhint: {}\n".format(cause, 'set clang = "auto" in cudapin.configure, or --repo_env=HERMETIC_CLANG_VERSION=auto'))

def cuda_mode(cuda):
    """The options with which clang reads a source as CUDA C++ of the toolkit."""
    root = cuda.clang["include/curand_mtgp32_kernel.h"].dirname.removesuffix("/include")
    return ["-xcuda", "--cuda-path=" + root, "-Wno-unknown-cuda-version"]

def default_archs(cuda):
    """What nvcc compiles for when no architecture is named. clang's own default does not depend on the release."""
    return "compute_75" if cuda.version >= (13, 0) else "compute_52"

def _translated(copts, is_relocatable):
    options = []
    copts = [_LONG_NAMES.get(option, option) for option in copts]

    # As for nvcc, debug information includes the lines.
    for option in [option for option in copts if option != "-lineinfo" or "-G" not in copts]:
        if option in _RELOCATABLE and not is_relocatable:
            fail("cudapin: relocatable device code has to be linked; remove {}, and set rdc = True".format(option), attr = "copts")
        options += _FROM_NVCC.get(option, [option])
    return options

def clang_command(build, source, output, is_relocatable):
    """Makes clang's command, but for the names of its outputs.

    Args:
      build: What the target's actions have in common.
      source: The source.
      output: The object file.
      is_relocatable: Whether its device code is linked later.

    Returns:
      A list of `Args`, and the files that they need beside those of the C++ toolchain.
    """
    command = build.commands[source]
    options = without_lto([flag for flag in command.host if not is_standard(flag)]) + ["-std=c++" + cxx_standard(command.host)]
    options += cuda_mode(build.cuda) + offload_flags(build.archs or default_archs(build.cuda))

    # As with nvcc, device code is optimised unless it is to be debugged, and only then has debug information.
    options += ["-Xarch_device", "-O3", "-Xarch_device", "-g0"]
    debug = ["-G"] if build.ctx.var["COMPILATION_MODE"] == "dbg" else []

    # Only the old driver writes objects that nvcc's device link can read.
    options += ["--no-offload-new-driver"] + (["-fgpu-rdc"] if is_relocatable else [])

    # clang would otherwise make up names from the source's absolute path.
    options.append("-cuid=" + symbol_for("object", output.short_path))
    options += [word for option in command.ptxas for part in option.split(",") for word in ["-Xcuda-ptxas", part]]
    options += _translated(debug + build.copts + command.cuda, is_relocatable)

    # clang names relocatable code after the main file's path alone, so two targets that compile one source would clash.
    main = source
    if is_relocatable:
        main = build.ctx.actions.declare_file(output.basename + ".cu", sibling = output)
        build.ctx.actions.write(main, "")
        options += ["-include", source.path, "-ffile-prefix-map=./{0}={0}".format(source.path)]
    options += ["-c", main.path]
    return [arguments(build, output, [command.compiler]), arguments(build, output, options, "@%s")], build.cuda.clang.values() + [main]
