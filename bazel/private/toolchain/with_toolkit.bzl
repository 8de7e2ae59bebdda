"""`with_toolkit`: builds a target with another toolkit, so that one invocation can use several."""

load("@cudapin_cc//:defs.bzl", "cc")
load("//bazel/private/wheel:toolkit.bzl", "WheelFactsInfo")

_TOOLKIT_FLAG = str(Label("//bazel:toolkit"))

def _choose_toolkit(_settings, attr):
    return {_TOOLKIT_FLAG: attr.toolkit}

_toolkit_transition = transition(implementation = _choose_toolkit, inputs = [], outputs = [_TOOLKIT_FLAG])

def _link_below(ctx, file):
    """Gives a generated file a path that does not depend on the configuration: `<this target>/<its name>`."""
    owner = file.owner
    if file.is_source or file.is_directory or (owner.repo_name, owner.package) != (ctx.attr.actual[0].label.repo_name, ctx.attr.actual[0].label.package):
        return file
    package = "/".join([folder for folder in [file.root.path, owner.workspace_root, owner.package] if folder])
    link = ctx.actions.declare_file(ctx.label.name + file.path.removeprefix(package))
    ctx.actions.symlink(output = link, target_file = file)
    return link

def _with_toolkit(ctx):
    actual = ctx.attr.actual[0]
    info = actual[DefaultInfo]
    links = {file: _link_below(ctx, file) for file in info.files.to_list()}

    # An executable rule has to create its executable itself, even if there is nothing to run.
    program = info.files_to_run.executable
    executable = links.get(program)
    if not executable or executable == program:
        executable = ctx.actions.declare_file(ctx.label.name + ".run")
        if program:
            ctx.actions.symlink(output = executable, target_file = program)
        else:
            ctx.actions.write(executable, "#!/bin/sh\necho 'cudapin: this target is not a program' >&2\nexit 1\n", is_executable = True)
    default = DefaultInfo(executable = executable, files = depset(links.values()), runfiles = info.default_runfiles)

    # Of two wrappers, the inner one decides.
    facts = (actual if WheelFactsInfo in actual else ctx.attr._facts[0])[WheelFactsInfo]
    return [default, facts] + [actual[provider] for provider in [cc.CcInfo, OutputGroupInfo, RunEnvironmentInfo] if provider in actual]

with_toolkit = rule(
    _with_toolkit,
    doc = "The files, the program or the C++ library of another target, built with the named toolkit.",
    executable = True,
    attrs = {
        "actual": attr.label(
            allow_files = True,
            cfg = _toolkit_transition,
            doc = "The target to build.",
            mandatory = True,
        ),
        "toolkit": attr.string(doc = "The name of a `cudapin.toolkit`, or `default`.", mandatory = True),
        "_facts": attr.label(cfg = _toolkit_transition, default = "//bazel/private/wheel:facts"),
    },
)
