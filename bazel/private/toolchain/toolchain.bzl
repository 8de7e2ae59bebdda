"""The toolchain of `cuda_library`. Each variant's plan holds one."""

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

def _nvcc_toolchain(ctx):
    # In its own tree nvcc would find headers that no sandbox has, and prefer them to those of the dependencies.
    root = ctx.file.nvcc.path.removesuffix("bin/nvcc")
    programs = {file.path.removeprefix(root): file for file in ctx.files.files if file.extension != "h"}
    return [platform_common.ToolchainInfo(
        archs = ctx.attr.archs,
        compiler = link_compiler(ctx, ctx.label.name + ".root", programs),
        device_runtime = ctx.file.device_runtime,
        version = tuple(ctx.attr.version),
    )]

_toolchain = rule(
    _nvcc_toolchain,
    attrs = {
        "archs": attr.string_list(doc = "The GPUs to compile for unless the target or the flag names others."),
        "device_runtime": attr.label(allow_single_file = True, doc = "libcudadevrt.a, which device linking needs."),
        "files": attr.label(doc = "The programs that nvcc runs, and their data."),
        "nvcc": attr.label(allow_single_file = True, doc = "The compiler."),
        "version": attr.int_list(doc = "CUDA's major and minor version."),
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
