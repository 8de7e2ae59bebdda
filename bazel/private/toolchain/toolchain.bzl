"""The toolchain of `cuda_library`. Each variant's plan holds one."""

# What clang takes from a toolkit. It reads the version from `cuda.h`.
_CLANG_NEEDS = ("/ptxas", "/fatbinary", ".bc", "/cuda.h")

def link_compiler(ctx, folder, files):
    """Makes a tree of links from which nvcc runs. It looks for its parts beside the link that it is started by.

    Args:
      ctx: The rule context.
      folder: Where the tree goes, below the package.
      files: The file for each path in the tree.

    Returns:
      The link for each path.
    """
    links = {path: ctx.actions.declare_file(folder + "/" + path) for path in files}
    for path, link in links.items():
        ctx.actions.symlink(output = link, target_file = files[path])
    return links

def wrapped(files, program, script):
    """The entries of a compiler's tree that put a script in the place of one of its programs."""
    return {"bin/" + program: script, "libexec/" + program: files["bin/" + program]} if "bin/" + program in files else {}

def _nvcc_toolchain(ctx):
    root = ctx.file.nvcc.path.removesuffix("bin/nvcc")
    files = {file.path.removeprefix(root): file for file in ctx.files.files}
    files |= wrapped(files, "ptxas", ctx.file._reproducibly)

    # In its own tree nvcc would find headers that no sandbox has, and prefer them to those of the dependencies.
    for_nvcc = {path: file for path, file in files.items() if not path.startswith("include/")}
    for_clang = {path: file for path, file in files.items() if path.endswith(_CLANG_NEEDS)}

    # clang includes this header in every source. It searches the dependencies first, so cuRAND's users get the real one.
    for_clang["include/curand_mtgp32_kernel.h"] = ctx.actions.declare_file(ctx.label.name + ".empty")
    ctx.actions.write(for_clang["include/curand_mtgp32_kernel.h"], "")
    return [platform_common.ToolchainInfo(
        archs = ctx.attr.archs,
        clang = link_compiler(ctx, ctx.label.name + ".clang", for_clang),
        device_runtime = ctx.file.device_runtime,
        nvcc = link_compiler(ctx, ctx.label.name + ".root", for_nvcc),
        version = tuple(ctx.attr.version),
        reproducibly = ctx.file._reproducibly,
    )]

_toolchain = rule(
    _nvcc_toolchain,
    attrs = {
        "archs": attr.string_list(doc = "The GPUs to compile for unless the target or the flag names others."),
        "device_runtime": attr.label(allow_single_file = True, doc = "libcudadevrt.a, which device linking needs."),
        "files": attr.label(doc = "The programs that nvcc runs, and their data."),
        "nvcc": attr.label(allow_single_file = True, doc = "The compiler."),
        "version": attr.int_list(doc = "CUDA's major and minor version."),
        "_reproducibly": attr.label(allow_single_file = True, default = ":reproducibly"),
    },
)

# buildifier: disable=unnamed-macro
def compiler_targets(archs, cuda, suffix):
    """Declares `toolchain` and `libnvvm` in the root package of a plan.

    Args:
      archs: The toolkit's compute capabilities.
      cuda: Its CUDA version, or "".
      suffix: What ends the names of the variant's repositories.
    """
    version = [int(number) for number in (cuda or "0.0").split(".")[:2]]
    _toolchain(
        name = "toolchain",
        archs = archs,
        device_runtime = "@cuda_cudart//:lib/libcudadevrt.a",
        files = "//nvcc:bin",
        nvcc = "//nvcc:bin/nvcc",
        version = version,
    )
    native.alias(name = "libnvvm", actual = "@cudapin_{}_libs{}//:files".format("nvvm" if version[0] >= 13 else "nvcc", suffix))
