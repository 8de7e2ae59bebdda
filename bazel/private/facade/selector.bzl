"""`@cudapin_selector`: picks the variant, by `--@cudapin//bazel:toolkit` and the target and execution platforms."""

load("//bazel/private:flags.bzl", "FlagInfo")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/repos:variants.bzl", "cpu", "has_cuda", "plan_repository_name", "toolkit_environment", "variants")
load(":routes.bzl", "COMPILER_ROUTE", "ROUTES", "exec_cpus", "selector_name")

def _selector_repository(ctx):
    toolkits = {toolkit["name"]: has_cuda(toolkit_environment(ctx, toolkit)) for toolkit in json.decode(ctx.attr.toolkits)}
    arguments = {"cross_cpu": cpu(ctx, is_cross = True), "toolkits": toolkits}
    write_build_file(ctx, "", [load_statement(Label(":selector.bzl"), "selector")], [call("selector", **arguments)])

selector_repository = repository_rule(
    _selector_repository,
    doc = "The toolchain of every route.",
    attrs = {"toolkits": attr.string(mandatory = True, doc = "Results of `cudapin_toolkit`, as JSON.")},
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

def _setting(toolkit, cross_target):
    return ("cross." if cross_target else "is.") + toolkit

def toolkit_setting(toolkit):
    """The `config_setting` that holds when this toolkit is chosen."""
    return "@cudapin_selector//:" + _setting(toolkit, False)

# buildifier: disable=unnamed-macro
def selector(toolkits, cross_cpu):
    """Declares the targets of `@cudapin_selector`.

    Args:
      toolkits: For each toolkit's name, whether it has a CUDA version.
      cross_cpu: The CPU that the host does not have.
    """
    _by_toolkit(name = "toolkit", values = {name: name for name in toolkits})
    _by_toolkit(name = "has_cuda", values = {name: str(value) for name, value in toolkits.items()})
    native.config_setting(name = "lacks_cuda", flag_values = {":has_cuda": "False"})

    # For each setting, the plan. Where both of a toolkit's settings hold, Bazel takes the more specific.
    plans = {False: {}, True: {}}
    for toolkit in toolkits:
        for variant in variants(toolkit):
            setting = _setting(toolkit, variant.cross_target)
            plans[variant.cross_exec][":" + setting] = "@" + plan_repository_name(variant) + "//"
            if not variant.cross_exec:
                constraints = [Label("@platforms//cpu:" + cross_cpu)] if variant.cross_target else []
                native.config_setting(name = setting, constraint_values = constraints, flag_values = {":toolkit": toolkit})

    for name, route in ROUTES.items():
        for exec_cpu in exec_cpus(route):
            for target in route.targets:
                actual = {setting: plan + route.package + ":" + target for setting, plan in plans[exec_cpu == cross_cpu].items()}
                native.alias(name = selector_name(name, exec_cpu, target), actual = select(actual))
            if name != COMPILER_ROUTE:
                _route_toolchain(name = selector_name(name, exec_cpu), targets = [selector_name(name, exec_cpu, target) for target in route.targets])
