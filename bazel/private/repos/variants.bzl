"""A variant is one toolkit for one target CPU and one execution CPU. Each has its own plan and part repositories.

The names of repositories are part of every action's key in a remote cache, so they never depend on the host.
"""

load("//bazel/private:tables.bzl", "DEFAULT_TOOLKIT_VARIABLES", "PRODUCTS", "SHARED_VARIABLES")

DEFAULT_TOOLKIT = "default"

# The CPUs that NVIDIA has Linux files for, as @platforms spells them.
CPUS = ["aarch64", "x86_64"]

# The plan that has no CUDA, whatever the settings are.
EMPTY_PLAN = "cudapin_plan_empty"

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

# The variable that beats each of the settings for a pinned compiler.
GCC_VARIABLES = {"clang": "HERMETIC_CLANG_VERSION", "gcc": "HERMETIC_GCC_VERSION", "glibc": "HERMETIC_GLIBC_VERSION"}

def variant_of(toolkit, target_cpu, exec_cpu):
    """One variant of the toolkit of this name. Its `suffix` ends the names of its repositories."""
    is_cross = exec_cpu != target_cpu
    cpus = ("" if target_cpu == "x86_64" else "_" + target_cpu) + ("_cross" if is_cross else "")
    return struct(
        exec_cpu = exec_cpu,
        is_cross = is_cross,
        suffix = cpus + ("" if toolkit == DEFAULT_TOOLKIT else "." + toolkit),
        target_cpu = target_cpu,
    )

def variants(toolkit):
    """Every variant of the toolkit of this name."""
    return [variant_of(toolkit, target_cpu, exec_cpu) for exec_cpu in CPUS for target_cpu in CPUS]

def plan_repository_name(variant):
    return "cudapin_plan" + variant.suffix

def host_cpu(ctx):
    """The CPU of the machine that runs Bazel, or None if cudapin's binary cannot run there."""
    cpus = {"aarch64": "aarch64", "amd64": "x86_64", "arm64": "aarch64", "x86_64": "x86_64"}
    return cpus.get(ctx.os.arch) if ctx.os.name == "linux" else None

def wrong_host(ctx):
    """The error for a build that needs the binary where `host_cpu` is None."""
    cause = "Bazel runs on {} ({}), but cudapin fetches files only on Linux with an x86-64 or Arm CPU".format(ctx.os.name, ctx.os.arch)
    return cause + "\nhint: run Bazel on such a machine"

def load_time_plan(ctx, toolkit):
    """The name of the plan that `load` statements read. No platform is chosen yet at that time, so it is the host's."""
    cpu = host_cpu(ctx)
    return plan_repository_name(variant_of(toolkit, cpu, cpu)) if cpu else EMPTY_PLAN

def variable(ctx, name):
    """A variable, without spaces and quotes around it. Bazel fetches the repository again when it changes."""
    return ctx.getenv(name, "").strip(" \t\r\n\"'")

def toolkit_environment(ctx, toolkit):
    """The value of every variable that decides what one toolkit holds.

    Args:
      ctx: The repository context.
      toolkit: A result of `cudapin_toolkit`, with `clang`, `gcc` and `glibc`. Those and the default toolkit's versions hold only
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

    # The variable turns off every toolkit, although it otherwise concerns only the default one.
    if _is_none(lambda name: variable(ctx, name)) or _is_none(values.get):
        values |= {name: "" for name in DEFAULT_TOOLKIT_VARIABLES}
    return values

def _is_none(value_of):
    versions = [value_of(name) for name in _CUDA["version_variables"] if value_of(name)]
    return bool(versions) and versions[0].lower() == "none"

def has_gcc(environment):
    """Whether a result of `toolkit_environment` asks for a pinned gcc, as clang or a C library alone does too."""
    return any([environment[name] for name in GCC_VARIABLES.values()])

def has_cuda(environment):
    """Whether a result of `toolkit_environment` asks for anything."""
    names = _CUDA["version_variables"] + [product["local_variable"] for product in PRODUCTS.values()]
    return any([environment[name] for name in names])
