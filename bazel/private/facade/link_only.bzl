"""Keeps the choice between libraries and stubs out of compile commands."""

load("@cudapin_cc//:defs.bzl", "cc")

def _link_only(ctx):
    inputs = depset(order = "topological", transitive = [dep[cc.CcInfo].linking_context.linker_inputs for dep in ctx.attr.deps])
    return [
        DefaultInfo(runfiles = ctx.runfiles().merge_all([dep[DefaultInfo].default_runfiles for dep in ctx.attr.deps])),
        cc.CcInfo(linking_context = cc.cc_common.create_linking_context(linker_inputs = inputs)),
    ]

link_only = rule(
    _link_only,
    doc = "A library that is linked and nothing else. A `cc_library` would give its users an `-iquote` for the repository of each dependency.",
    attrs = {"deps": attr.label_list(doc = "The libraries.")},
    provides = [cc.CcInfo],
)
