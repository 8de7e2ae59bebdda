"""The targets of `@cuda`, as rules_cuda names them."""

load("@cudapin_cc//:defs.bzl", "cc")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel/private:tables.bzl", "COMPONENTS", "PRODUCTS")
load("//bazel/private/facade:forward.bzl", "LINKABLE_TAGS", "cc_providers")
load("//bazel/private/facade:missing.bzl", "unavailable_library")

# rules_cuda's names that differ from cudapin's. Every other library of the toolkit keeps its name.
_ALIASES = {
    "bin2c": "@cuda_nvcc//:bin2c",
    "cicc": "@cuda_nvvm//:cicc",
    "compiler_deps": "@cuda_nvcc//:toolkit",
    "compiler_root": "@cuda_nvcc//:bin/nvcc",
    "crt": "@cuda_crt//:headers",
    "cub": "@cuda_cccl//:headers",
    "cuda": "@cuda_cudart//:cuda_driver",
    "cufft_static_nocallback": ":cufft_static",
    "fatbinary": "@cuda_nvcc//:fatbinary",
    "libcudacxx": "@cuda_cccl//:headers",
    "libdevice": "@cuda_nvcc//:nvvm",
    "libdevice.10.bc": "@cuda_nvcc//:nvvm",
    "link.stub": "@cuda_nvcc//:bin/crt/link.stub",
    "nvJitLink": ":nvjitlink",
    "nvJitLink_static": ":nvjitlink_static",
    "nvcc": "@cuda_nvcc//:bin/nvcc",
    "nvlink": "@cuda_nvcc//:nvlink",
    "nvtx": "@cuda_nvtx//:headers",
    "nvtx3": "@cuda_nvtx//:headers",
    "ptxas": "@cuda_nvcc//:ptxas",
    "thrust": "@cuda_cccl//:headers",
    "valid_toolchain_found": "@cudapin_selector//:has_cuda",
}

# Its targets for one archive of a library.
_SINGLE_ARCHIVES = {
    "cufftw_static": ("@cuda_cufft//:cufft", "libcufftw_static.a"),
    "culibos_a": ("@cuda_cudart//:cudart", "libculibos.a"),
}

_STATIC_FLAG = str(Label("//bazel:link_cuda_static_libs"))

def _link_statically(_settings, _attr):
    return {_STATIC_FLAG: True}

def _static_library_impl(ctx):
    return cc_providers(ctx, ctx.attr.library[0], ctx.attr.archives)

_static_library = rule(
    _static_library_impl,
    attrs = {
        "archives": attr.string_list(doc = "The only archives to link. By default, all."),
        "library": attr.label(cfg = transition(implementation = _link_statically, inputs = [], outputs = [_STATIC_FLAG]), doc = "A public library."),
    },
    provides = [cc.CcInfo],
)

# buildifier: disable=unnamed-macro
def rules_cuda_labels(rules_ml_toolchain):
    """Declares the targets of `@cuda`.

    Args:
      rules_ml_toolchain: Whether that project's flags choose static libraries, which a target here cannot set.
    """
    toolkit = {name: row for name, row in COMPONENTS.items() if row["product"] == PRODUCTS.keys()[0]}
    libraries = {library: "@{}//:{}".format(row["repository"], library) for row in toolkit.values() for library in row["libraries"]}
    libraries.pop("nvptxcompiler")
    for name, actual in (libraries | _ALIASES).items():
        native.alias(name = name, actual = actual)
    static = {name + "_static": (actual, None) for name, actual in libraries.items()}
    for name, (actual, archive) in (static | _SINGLE_ARCHIVES | {"nvptxcompiler": ("@cuda_nvcc//:nvptxcompiler", None)}).items():
        if rules_ml_toolchain:
            unavailable_library(name = name, reason = "beside rules_ml_toolchain, depend on {} and set --@rules_ml_toolchain//common:link_cuda_static_libs".format(actual))
        else:
            _static_library(name = name, archives = [archive] if archive else [], library = actual, tags = LINKABLE_TAGS)

    # The code that nvcc generates includes a header of its own.
    cc_library(name = "cuda_runtime", deps = [":cudart", ":nvcc_headers"], linkopts = ["-ldl", "-lpthread", "-lrt"])
    cc_library(
        name = "cuda_runtime_static",
        srcs = ["@cuda_cudart//:static"],
        deps = [":cudadevrt_a", ":cudart_headers", ":nvcc_headers"],
        linkopts = ["-ldl", "-lpthread", "-lrt"],
        tags = LINKABLE_TAGS,
    )
    cc_library(name = "cudadevrt_a", srcs = ["@cuda_cudart//:lib/libcudadevrt.a"], tags = LINKABLE_TAGS)
    cc_library(name = "no_cuda_runtime")

    for name, row in toolkit.items():
        def own(*targets):
            return ["@{}//:{}".format(row["repository"], target) for target in targets if "headers" in row["parts"]]

        cc_library(name = name + "_headers", deps = own("headers"))
        native.filegroup(name = name + "_license", srcs = own("license"))
        native.filegroup(name = name + "_all_files", srcs = own("header_list", "license", *(["toolkit"] if row["is_compiler"] else row["filegroups"])))
    usual = [name for name, row in toolkit.items() if not row["on_demand"]]
    cc_library(name = "cuda_headers", deps = [name + "_headers" for name in usual])
    for kind in ["_all_files", "_license"]:
        native.filegroup(name = "cuda" + kind, srcs = [name + kind for name in usual])
