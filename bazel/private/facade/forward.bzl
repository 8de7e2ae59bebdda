"""The rule behind every public label. It stands for a target that its route leads to."""

load("@cudapin_cc//:defs.bzl", "cc")
load(":missing.bzl", "AbsentInfo")
load(":routes.bzl", "route_type")

def cc_providers(target):
    """What a rule returns to stand for a C++ library.

    Args:
      target: The library. For any other target, the result describes an empty one.

    Returns:
      A list of providers.
    """
    info = target[cc.CcInfo] if cc.CcInfo in target else cc.CcInfo()

    # `cc_shared_library` drops a library whose owner its aspect has not seen, and aspects do not follow toolchains.
    owners = [linker_input.owner for linker_input in info.linking_context.linker_inputs.to_list()]
    return [info, cc.CcSharedLibraryHintInfo(attributes = [], owners = owners)]

def _forward(ctx):
    target = ctx.toolchains[route_type(ctx.attr._route)].targets[ctx.attr.index]
    files, runfiles = target[DefaultInfo].files, target[DefaultInfo].default_runfiles
    if ctx.attr.symlink:
        link = ctx.actions.declare_file(ctx.label.name)
        ctx.actions.symlink(output = link, target_file = files.to_list()[0])
        files, runfiles = depset([link]), ctx.runfiles([link])
    others = [target[provider] for provider in [AbsentInfo, cc.FeatureInfo] if provider and provider in target]
    return [DefaultInfo(files = files, runfiles = runfiles)] + others + (cc_providers(target) if cc.CcInfo else [])

def forwarding_rule(route):
    """Makes the rule for one route, since a rule's toolchain types are fixed when it is defined."""
    return rule(
        _forward,
        attrs = {
            "index": attr.int(doc = "The target's place among those of the route."),
            "symlink": attr.bool(doc = "Give the one file this target's own path, which is where programs look in their runfiles."),
            "_route": attr.string(default = route),
        },
        provides = [cc.CcInfo] if cc.CcInfo else [],
        toolchains = [route_type(route)],
    )
