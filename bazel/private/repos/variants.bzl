"""A variant is one toolkit for one target CPU and one execution CPU. Each has its own plan and part repositories.

Repositories are declared before the host is known, so their names say only whether a CPU is the host's or the other one.
"""

load("//bazel/private:tables.bzl", "DEFAULT_TOOLKIT_VARIABLES", "PRODUCTS", "SHARED_VARIABLES")

DEFAULT_TOOLKIT = "default"
CPUS = ["aarch64", "x86_64"]

# The first product is CUDA itself, which the others are built for.
_CUDA = PRODUCTS.values()[0]

# These say only where bytes come from and where they are kept. The binary inherits them, and no repository that holds
# files watches them, so another mirror or cache leaves fetched and vendored repositories as they are.
DOWNLOAD_VARIABLES = [
    "CUDAPIN_CACHE_DIR",
    "CUDAPIN_DOWNLOADER",
    "CUDAPIN_LINK_MODE",
    "CUDAPIN_OFFLINE",
    "CUDAPIN_READ_ONLY_CACHES",
    "CUDAPIN_SOURCES",
    "CUDAPIN_STALL_SECONDS",
]

# The variable that beats each of the settings for a pinned gcc.
GCC_VARIABLES = {"gcc": "HERMETIC_GCC_VERSION", "glibc": "HERMETIC_GLIBC_VERSION"}

def variants(toolkit):
    """The variants of the toolkit of this name. The first is for the host alone."""
    return [
        struct(
            cross_exec = cross_exec,
            cross_target = cross_target,
            suffix = ("_cross" if cross_target else "") + ("_exec" if cross_exec else "") + ("" if toolkit == DEFAULT_TOOLKIT else "." + toolkit),
        )
        for cross_exec in [False, True]
        for cross_target in [False, True]
    ]

def plan_repository_name(variant):
    return "cudapin_plan" + variant.suffix

def cpu(ctx, is_cross = False):
    """The host's CPU as @platforms spells it, or with `is_cross` the other one."""
    is_arm = ctx.os.arch in ["aarch64", "arm64"]
    return "aarch64" if is_arm != is_cross else "x86_64"

def variable(ctx, name):
    """A variable, without spaces and quotes around it. Bazel fetches the repository again when it changes."""
    return ctx.getenv(name, "").strip(" \t\r\n\"'")

def toolkit_environment(ctx, toolkit):
    """The value of every variable that decides what one toolkit holds.

    Args:
      ctx: The repository context.
      toolkit: A result of `cudapin_toolkit`, with `gcc` and `glibc`. Those two and the default toolkit's versions hold only
        where no variable gives one.

    Returns:
      The variables by name. An empty one counts as unset.
    """
    is_default = toolkit["name"] == DEFAULT_TOOLKIT
    values = {name: variable(ctx, name) for name in SHARED_VARIABLES if name not in DOWNLOAD_VARIABLES}
    values |= {name: variable(ctx, name) if is_default else "" for name in DEFAULT_TOOLKIT_VARIABLES}
    for key, version in toolkit["versions"].items():
        product = PRODUCTS[key]
        if not any([values[name] for name in product["version_variables"] + [product["local_variable"]]]):
            values[product["version_variables"][0]] = version
    if toolkit["compute_capabilities"]:
        values["HERMETIC_CUDA_COMPUTE_CAPABILITIES"] = toolkit["compute_capabilities"]
    for key, name in GCC_VARIABLES.items():
        values[name] = values[name] or toolkit[key]
    return values

def has_gcc(environment):
    """Whether a result of `toolkit_environment` asks for a pinned gcc, as a C library alone does too."""
    return any([environment[name] for name in GCC_VARIABLES.values()])

def has_cuda(environment):
    """Whether a result of `toolkit_environment` asks for anything."""
    names = _CUDA["version_variables"] + [product["local_variable"] for product in PRODUCTS.values()]
    return any([environment[name] for name in names])
