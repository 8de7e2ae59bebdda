"""`@cudapin_selector`: picks the variant, by `--@cudapin//bazel:toolkit` and the target and execution platforms."""

load("//bazel/private:flags.bzl", "FlagInfo")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/repos:variants.bzl", "CPUS", "EMPTY_PLAN", "has_cuda", "host_cpu", "plan_repository_name", "toolkit_environment", "variant_of", "wrong_host")
load(":missing.bzl", "unavailable_library")
load(":routes.bzl", "COMPILER_ROUTE", "ROUTES", "exec_cpus", "selector_name")

def _selector_repository(ctx):
    toolkits = {toolkit["name"]: has_cuda(toolkit_environment(ctx, toolkit)) for toolkit in json.decode(ctx.attr.toolkits)}
    arguments = {"host_error": "" if host_cpu(ctx) else wrong_host(ctx), "toolkits": toolkits}
    write_build_file(ctx, "", [load_statement(Label(":selector.bzl"), "selector")], [call("selector", **arguments)])

selector_repository = repository_rule(
    _selector_repository,
    doc = "The toolchain of every route.",
    attrs = {"toolkits": attr.string(mandatory = True, doc = "Results of `cudapin_toolkit`, as JSON.")},
    # It depends on the host, so it is never vendored.
    local = True,
)

def _chosen_toolkit(ctx):
    name = ctx.attr._flag[FlagInfo].value
    if name not in ctx.attr.values:
        fail("cudapin: there is no toolkit {}; use one of {}, or declare it with cudapin.toolkit".format(repr(name), ", ".join(ctx.attr.values)))
    return [config_common.FeatureFlagInfo(value = ctx.attr.values[name])]

_by_toolkit = rule(
    _chosen_toolkit,
    doc = "A value for `config_setting` that depends on the chosen toolkit.",
    attrs = {
        "values": attr.string_dict(doc = "The value for each toolkit."),
        "_flag": attr.label(default = "//bazel:toolkit"),
    },
)

def _targets(ctx):
    return [platform_common.ToolchainInfo(targets = ctx.attr.targets)]

_route_toolchain = rule(_targets, attrs = {"targets": attr.label_list(allow_files = True, doc = "The route's targets, in order.")})

def toolkit_setting(toolkit):
    """The `config_setting` that holds when this toolkit is chosen."""
    return "@cudapin_selector//:is." + toolkit

def _by_toolkit_and_target(name, toolkits, on_linux, elsewhere):
    """Declares a value that is "True" for a toolkit with a CUDA version, if the argument for the target platform is true."""

    def values(holds):
        return {toolkit: str(holds and has_version) for toolkit, has_version in toolkits.items()}

    choices = {":linux_" + cpu: values(on_linux) for cpu in CPUS}
    _by_toolkit(name = name, values = select(choices | {"//conditions:default": values(elsewhere)}))

def _declare_settings(toolkits, host_error):
    _by_toolkit(name = "toolkit", values = {name: name for name in toolkits})
    for toolkit in toolkits:
        native.config_setting(name = "is." + toolkit, flag_values = {":toolkit": toolkit})
    for cpu in CPUS:
        constraints = [Label("@platforms//os:linux"), Label("@platforms//cpu:" + cpu)]
        native.config_setting(name = "linux_" + cpu, constraint_values = constraints)
        for toolkit in toolkits:
            native.config_setting(name = cpu + "." + toolkit, constraint_values = constraints, flag_values = {":toolkit": toolkit})

    # With this, the CUDA rules are incompatible.
    _by_toolkit_and_target("has_cuda", toolkits, on_linux = True, elsewhere = False)
    native.config_setting(name = "lacks_cuda", flag_values = {":has_cuda": "False"})

    # With this, NVIDIA's libraries are incompatible too. On a host that cannot have CUDA they are empty instead.
    _by_toolkit_and_target("foreign_target", toolkits, on_linux = False, elsewhere = not host_error)
    native.config_setting(name = "is_foreign_target", flag_values = {":foreign_target": "True"})

# buildifier: disable=unnamed-macro
def selector(toolkits, host_error):
    """Declares the targets of `@cudapin_selector`.

    Args:
      toolkits: For each toolkit's name, whether it has a CUDA version.
      host_error: Why this host cannot fetch CUDA, or "" if it can.
    """
    _declare_settings(toolkits, host_error)
    if host_error:
        unavailable_library(name = "wrong_host", reason = host_error + ", or leave CUDA out with `--repo_env=HERMETIC_CUDA_VERSION=none`")

    def choice(exec_cpu, label):
        labels = {"//conditions:default": "@" + EMPTY_PLAN + label}
        for toolkit, has_version in toolkits.items():
            for cpu in CPUS:
                # Libraries come from the variant that is no cross build, whatever runs the compiler.
                plan = plan_repository_name(variant_of(toolkit, cpu, exec_cpu or cpu))
                labels[":{}.{}".format(cpu, toolkit)] = ":wrong_host" if host_error and has_version else "@" + plan + label
        return select(labels)

    for name, route in ROUTES.items():
        for exec_cpu in exec_cpus(route):
            for target in route.targets:
                native.alias(name = selector_name(name, exec_cpu, target), actual = choice(exec_cpu, "//{}:{}".format(route.package, target)))
            if name != COMPILER_ROUTE:
                _route_toolchain(name = selector_name(name, exec_cpu), targets = [selector_name(name, exec_cpu, target) for target in route.targets])
