"""Fails the analysis if a library's users would be compiled again for the other value of `link`."""

_LINK = "@cudapin//bazel:link"

def _both_modes(_settings, _attr):
    return {mode: {_LINK: mode} for mode in ["libs", "stubs"]}

def _for_the_compiler(library):
    # buildifier: disable=native-cc-info
    context = library[CcInfo].compilation_context
    folders = context.includes.to_list() + context.quote_includes.to_list() + context.system_includes.to_list()
    paths = folders + [header.path for header in context.headers.to_list()]

    # Only because of this rule's transition do the modes have different output folders.
    return [path.split("/", 2)[2] if path.startswith("bazel-out/") else path for path in paths]

def _compiles_alike(ctx):
    libs, stubs = [_for_the_compiler(ctx.split_attr.library[mode]) for mode in ["libs", "stubs"]]
    if libs != stubs:
        fail("only one mode has", [path for path in libs + stubs if path not in libs or path not in stubs])

compiles_alike = rule(
    _compiles_alike,
    attrs = {"library": attr.label(cfg = transition(implementation = _both_modes, inputs = [], outputs = [_LINK]))},
)
