"""`@cuda_manifest`: the one repository that reads the variables and the lock.

It writes a plan for each component. The other repositories read only their own, so a change refetches
only those that it concerns.
"""

load(":tables.bzl", "COMPONENTS", "PRODUCTS")
load(":tool.bzl", "reproducible", "run_tool", "variable")

_PRODUCTS = [product.upper() for product in PRODUCTS]

_VARIABLES = [name.format(product) for name in ["HERMETIC_{}_VERSION", "LOCAL_{}_PATH"] for product in _PRODUCTS] + [
    "CUDAPIN_CACHE_DIR",
    "CUDAPIN_DOWNLOADER",
    "CUDAPIN_FROM",
    "CUDAPIN_LINK_MODE",
    "CUDAPIN_LOCK",
    "CUDAPIN_LOCKED",
    "CUDAPIN_OFFLINE",
    "CUDAPIN_READ_ONLY_CACHES",
    "CUDAPIN_SOURCES",
    "CUDAPIN_STALL_SECONDS",
    "CUDA_REDIST_TARGET_PLATFORM",
    "HERMETIC_CUDA_COMPUTE_CAPABILITIES",
    "HERMETIC_CUDA_UMD_VERSION",
    "LOCAL_CCCL_PATH",
    "NVSHMEM_REDIST_TARGET_PLATFORM",
    "TF_CUDA_COMPUTE_CAPABILITIES",
    "TF_CUDA_VERSION",
    "TF_CUDNN_VERSION",
]

_NO_VERSIONS = '"""No CUDA version is set."""\n' + "".join(['\n{}_VERSION = ""\n'.format(product) for product in _PRODUCTS]) + """
COMPUTE_CAPABILITIES = []

VERSIONS = {}

REQUIREMENTS = {}

RPATHS = {}
"""

def _write_without_cuda(ctx):
    ctx.file("version.bzl", _NO_VERSIONS, executable = False)
    ctx.file("requirements.txt", "", executable = False)
    ctx.file("manifest.json", json.encode_indent({"components": [], "cuda": None, "schema": 1}), executable = False)
    for name in COMPONENTS:
        ctx.file("plans/{}.json".format(name), json.encode({"facade": {"row": None}}), executable = False)

def _lock_arguments(ctx, values):
    if values["CUDAPIN_LOCK"] or not ctx.attr.lock:
        # Watched even if it is not there yet. The binary finds it by itself.
        ctx.watch(ctx.workspace_root.get_child(values["CUDAPIN_LOCK"] or "cudapin.lock"))
        return []
    ctx.watch(ctx.attr.lock)
    return ["--lock", ctx.path(ctx.attr.lock)]

def _plan_repository(ctx):
    values = {name: variable(ctx, name) for name in _VARIABLES}
    defaults = {
        "HERMETIC_{}_VERSION".format(product): version
        for product, version in ctx.attr.defaults.items()
        if version and not any([values.get(name.format(product)) for name in ["HERMETIC_{}_VERSION", "TF_{}_VERSION", "LOCAL_{}_PATH"]])
    }
    values.update(defaults)

    has_version = values["HERMETIC_CUDA_VERSION"] or values["TF_CUDA_VERSION"]
    if has_version or any([values["LOCAL_{}_PATH".format(product)] for product in _PRODUCTS]):
        arguments = ["plan"] + _lock_arguments(ctx, values) + (["--locked"] if ctx.attr.locked else [])
        run_tool(ctx, arguments + ["--override=" + override for override in ctx.attr.overrides], defaults)
    else:
        _write_without_cuda(ctx)
    ctx.file("BUILD.bazel", 'exports_files(["manifest.json", "requirements.txt", "version.bzl"])\n', executable = False)
    return reproducible(ctx)

plan_repository = repository_rule(
    _plan_repository,
    attrs = {
        "defaults": attr.string_dict(doc = "The version of each product whose variables are not set."),
        "lock": attr.label(doc = "The lock, if it is not the workspace's cudapin.lock."),
        "locked": attr.bool(doc = "Fail unless the lock pins everything."),
        "overrides": attr.string_list(doc = "Values of `cudapin --override`."),
    },
)
