"""The rule behind every public label. It stands for a target that its route leads to."""

load("@cudapin_cc//:defs.bzl", "cc")
load(":missing.bzl", "AbsentInfo")
load(":routes.bzl", "route_type")

# Several `cc_shared_library` targets may link the same library.
LINKABLE_TAGS = ["LINKABLE_MORE_THAN_ONCE"]

def cc_providers(ctx, target, archives = None):
    """What a rule returns to stand for a C++ library.

    Args:
      ctx: The rule context.
      target: The library. For any other target, the result describes an empty one.
      archives: If given, only the static libraries of these file names are linked.

    Returns:
      A list of providers.
    """
    info = target[cc.CcInfo] if cc.CcInfo in target else cc.CcInfo()
    inputs = info.linking_context.linker_inputs.to_list()
    libraries = [library for each in inputs for library in each.libraries]
    if archives:
        libraries = [library for library in libraries if library.static_library and library.static_library.basename in archives]
    flags = [flag for each in inputs for flag in each.user_link_flags]

    # `cc_shared_library` drops a linker input whose owner its aspect has not seen, and one that holds only options. So all
    # become one. Its owner is not this target's label, which could then not be a direct dependency of that rule.
    owner = ctx.label.same_package_label(ctx.label.name + ".link")
    merged = cc.cc_common.create_linker_input(
        additional_inputs = depset([file for each in inputs for file in each.additional_inputs]),
        libraries = depset(libraries),
        owner = owner,
        user_link_flags = flags,
    )
    linking_context = cc.cc_common.create_linking_context(linker_inputs = depset([merged] if libraries or flags else []))
    return [
        cc.CcInfo(compilation_context = info.compilation_context, linking_context = linking_context),
        cc.CcSharedLibraryHintInfo(attributes = [], owners = [owner]),
    ]

def _forward(ctx):
    target = ctx.toolchains[route_type(ctx.attr._route)].targets[ctx.attr.index]
    files, runfiles = target[DefaultInfo].files, target[DefaultInfo].default_runfiles
    if ctx.attr.symlink:
        link = ctx.actions.declare_file(ctx.label.name)
        ctx.actions.symlink(output = link, target_file = files.to_list()[0])
        files, runfiles = depset([link]), ctx.runfiles([link])
    others = [target[provider] for provider in [AbsentInfo, cc.FeatureInfo] if provider in target]
    return [DefaultInfo(files = files, runfiles = runfiles)] + others + cc_providers(ctx, target)

def forwarding_rule(route):
    """Makes the rule for one route, since a rule's toolchain types are fixed when it is defined."""
    return rule(
        _forward,
        attrs = {
            "index": attr.int(doc = "The target's place among those of the route."),
            "symlink": attr.bool(doc = "Give the one file this target's own path, which is where programs look in their runfiles."),
            "_route": attr.string(default = route),
        },
        provides = [cc.CcInfo],
        toolchains = [route_type(route)],
    )
