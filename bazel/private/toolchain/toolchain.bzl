"""The toolchain of `cuda_library`. Each variant's plan holds one."""

def _nvcc_toolchain(ctx):
    return [platform_common.ToolchainInfo(
        archs = ctx.attr.archs,
        device_runtime = ctx.file.device_runtime,
        files = ctx.attr.files[DefaultInfo].files,
        headers = ctx.attr.headers,
        nvcc = ctx.file.nvcc,
    )]

_toolchain = rule(
    _nvcc_toolchain,
    attrs = {
        "archs": attr.string_list(doc = "The GPUs to compile for unless the target or the flag names others."),
        "device_runtime": attr.label(allow_single_file = True, doc = "libcudadevrt.a, which device linking needs."),
        "files": attr.label(doc = "The programs that nvcc runs, and their data."),
        "headers": attr.label_list(doc = "The headers that nvcc includes in every source."),
        "nvcc": attr.label(allow_single_file = True, doc = "The compiler."),
    },
)

def nvcc_toolchain(name, archs):
    """Declares the toolchain in the root package of a plan.

    Args:
      name: The target's name.
      archs: The toolkit's compute capabilities.
    """
    _toolchain(
        name = name,
        archs = archs,
        device_runtime = "@cuda_cudart//:lib/libcudadevrt.a",
        files = "//nvcc:bin",
        headers = ["@cuda_cudart//:headers", "@cuda_nvcc//:headers"],
        nvcc = "//nvcc:bin/nvcc",
    )
