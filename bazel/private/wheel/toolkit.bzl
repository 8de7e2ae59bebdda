"""What the rules for wheels know of a toolkit."""

load("//bazel/private/facade:routes.bzl", "route_type")

WheelFactsInfo = provider(
    "What a wheel has to agree with, for one toolkit.",
    fields = {
        "manifest": "The manifest to audit against.",
        "requirements": "For each component, what a wheel that links it must require. Empty with no CUDA version.",
    },
)

def _wheel_facts(ctx):
    return [WheelFactsInfo(manifest = ctx.file.manifest, requirements = ctx.attr.requirements)]

wheel_facts = rule(
    _wheel_facts,
    doc = "The facts of one plan.",
    attrs = {
        "manifest": attr.label(allow_single_file = True, doc = "See `WheelFactsInfo`."),
        "requirements": attr.string_list_dict(doc = "See `WheelFactsInfo`."),
    },
)

def _chosen_wheel_facts(ctx):
    return [ctx.toolchains[route_type("wheel")].targets[0][WheelFactsInfo]]

chosen_wheel_facts = rule(_chosen_wheel_facts, doc = "The facts of the toolkit in use.", toolchains = [route_type("wheel")])
