"""Routes lead from public labels to the targets of the chosen variant.

`bazel query 'deps(...)'` follows every branch of a `select`, and fetches every repository behind one. It does not follow
toolchain resolution. So each route is a toolchain type, whose one toolchain holds the `select`:

    @cuda_nccl//:nccl -> toolchain -> @cudapin_selector -> @cudapin_plan//nccl:nccl -> @cudapin_nccl_libs

Targets share a route only if they need the same repositories, since using one target analyses them all.
"""

load("//bazel/private:tables.bzl", "COMPONENTS")
load("//bazel/private/repos:variants.bzl", "CPUS")

HEADER_TARGETS = ["headers", "header_list", "license"]
COMPILER_TARGETS = ["bin", "toolkit"]

def _route(package, targets, is_executable = False):
    """`is_executable` says that the targets differ with the execution platform."""
    return struct(package = package, targets = targets, is_executable = is_executable)

def component_routes(component):
    """The routes to one package of the plan.

    Args:
      component: A key of `COMPONENTS`.

    Returns:
      Each route by its name.
    """
    row = COMPONENTS[component]
    routes = {name: _route(component, [name]) for name in row["libraries"]}
    if "headers" in row["parts"]:
        # The compiler's headers come from the same file as its programs, which spares a cross build a second download.
        routes["headers"] = _route(component, HEADER_TARGETS, is_executable = row["is_compiler"])
    for part in row["parts"]:
        targets = [path for path, its_part in row["files"].items() if its_part == part]
        is_executable = part == "tools" and row["host_tools"]
        if targets:
            routes[part + "_files"] = _route(component, targets + (COMPILER_TARGETS if is_executable and row["is_compiler"] else []), is_executable)
    if row["is_compiler"]:
        routes["feature"] = _route("rules_ml_toolchain", ["feature"], is_executable = True)
    return {component + "_" + name: route for name, route in routes.items()}

# The manifest lists the compiler's files too.
MANIFEST_ROUTES = {"manifest": _route("", ["manifest.json", "requirements.txt"], is_executable = True)}

# The toolchain of `cuda_library`. The selector leads straight to it, and its type is public.
COMPILER_ROUTE = "compiler"

ROUTES = {name: route for component in COMPONENTS for name, route in component_routes(component).items()} | MANIFEST_ROUTES | {
    COMPILER_ROUTE: _route("", ["toolchain"], is_executable = True),
    "cudapin": _route("", ["cudapin"], is_executable = True),
    "libnvvm": _route("", ["libnvvm"]),
    "wheel": _route("", ["wheel"]),
}

def route_type(name):
    """A route's toolchain type."""
    return Label("//bazel:toolchain_type" if name == COMPILER_ROUTE else "//bazel/private/facade:" + name)

def exec_cpus(route):
    """The execution CPUs that have a toolchain of their own, or "" if all are served alike."""
    return CPUS if route.is_executable else [""]

def selector_name(name, cpu, target = ""):
    """The name in `@cudapin_selector` of a route's toolchain, or of one of its targets."""
    return "/".join([word for word in [name, cpu, target] if word])

# buildifier: disable=unnamed-macro
def route_toolchains():
    """Declares every route's type and toolchains. Nothing is fetched until one is used."""
    for name, route in ROUTES.items():
        if name != COMPILER_ROUTE:
            native.toolchain_type(name = name)
        for cpu in exec_cpus(route):
            native.toolchain(
                name = "{}.{}".format(name, cpu or "any"),
                # Bazel takes the first that fits, by name. So x86-64 needs no constraint, and a build without CUDA works on any CPU.
                exec_compatible_with = [Label("@platforms//cpu:aarch64"), Label("@platforms//os:linux")] if cpu == "aarch64" else [],
                toolchain = "@cudapin_selector//:" + selector_name(name, cpu, "toolchain" if name == COMPILER_ROUTE else ""),
                toolchain_type = route_type(name),
            )
