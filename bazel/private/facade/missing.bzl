"""What stands in a plan for a part or a component that the toolkit lacks. Only a target that uses it fails."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel/private:tables.bzl", "COMPONENTS")
load(":routes.bzl", "COMPILER_TARGETS")

AbsentInfo = provider("Marks a file of a component that the toolkit does not have at all.", fields = [])

_REASON = attr.string(mandatory = True, doc = "The cause and the way out.")

def _unavailable_library(ctx):
    fail("\n\ncudapin: error: {}\n".format(ctx.attr.reason))

unavailable_library = rule(_unavailable_library, doc = "Fails when a target that depends on it is analysed.", attrs = {"reason": _REASON})

def _unavailable_file(ctx):
    output = ctx.actions.declare_file(ctx.label.name)

    # The reason is in a file, since Bazel also prints the command line of an action that fails.
    reason = ctx.actions.declare_file(ctx.label.name + ".reason")
    ctx.actions.write(reason, "cudapin: error: {}\n".format(ctx.attr.reason))
    ctx.actions.run_shell(inputs = [reason], outputs = [output], command = 'cat "$1" >&2; exit 1', arguments = [reason.path], mnemonic = "CudaUnavailable")
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))] + ([AbsentInfo()] if ctx.attr.absent else [])

unavailable_file = rule(
    _unavailable_file,
    doc = "A file that is analysed like any other, and fails when it is built.",
    attrs = {"absent": attr.bool(doc = "The toolkit has no such component."), "reason": _REASON},
)

def _optional_file(ctx):
    return [] if AbsentInfo in ctx.attr.src else [ctx.attr.src[DefaultInfo]]

optional_file = rule(
    _optional_file,
    doc = "A file, or nothing if the toolkit has no such component.",
    attrs = {"src": attr.label(allow_single_file = True, mandatory = True, doc = "The file.")},
)

# buildifier: disable=unnamed-macro
def empty_component(component):
    """Declares the plan's package for a component that the toolkit does not have.

    Args:
      component: A key of `COMPONENTS`.
    """
    row = COMPONENTS[component]
    for name in ["headers"] + row["libraries"]:
        cc_library(name = name)
    for name in ["header_list", "license"] + COMPILER_TARGETS:
        native.filegroup(name = name)
    for path in row["files"]:
        reason = "{} has no {}; is HERMETIC_CUDA_VERSION set, and to a release that has it?".format(component, path)
        unavailable_file(name = path, absent = True, reason = reason)
