"""`@cudapin_commands`: scripts that run `cudapin lock` and `cudapin prewarm` with the build's own settings.

They do not depend on a plan, so they run even when the lock is out of date.
"""

load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load(":plan.bzl", "SETTINGS")
load(":variants.bzl", "has_cuda", "toolkit_environment")

_SOURCES = "CUDAPIN_SOURCES"

_NEEDS_SOURCES = """\
: "${CUDAPIN_SOURCES:?it may hold credentials, so it is not kept from --repo_env; export it in the shell}"
"""

# Only the first toolkit may replace the lock's sets; the others add theirs.
_DROP_REPLACE = """\
for argument; do shift; [ "$argument" = --replace ] || set -- "$@" "$argument"; done
"""

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _script(ctx, command):
    environments = [toolkit_environment(ctx, toolkit) for toolkit in json.decode(ctx.attr.toolkits)]
    sources = environments[0][_SOURCES]
    has_secret = "@" in sources or "?" in sources
    lines = []
    for environment in [each for each in environments if has_cuda(each)] or environments[:1]:
        if has_secret:
            environment.pop(_SOURCES)
        if ctx.attr.lock and not environment["CUDAPIN_LOCK"]:
            environment["CUDAPIN_LOCK"] = str(ctx.path(ctx.attr.lock))
        if command == "lock":
            # With this variable, `lock` would only check.
            environment["CUDAPIN_LOCKED"] = ""
        elif ctx.attr.locked:
            environment["CUDAPIN_LOCKED"] = "1"
        settings = [_quote(name + "=" + value) for name, value in environment.items()]
        overrides = [_quote("--override=" + override) for override in ctx.attr.overrides]
        lines.append(" ".join(["env"] + settings + ['"$cudapin"', command] + overrides + ['"$@"\n']))
    return (_NEEDS_SOURCES if has_secret else "") + _DROP_REPLACE.join(lines)

def _commands_repository(ctx):
    calls = [call("command", name = command, script = _script(ctx, command)) for command in ["lock", "prewarm"]]
    write_build_file(ctx, "", [load_statement(Label(":commands.bzl"), "command")], calls)

commands_repository = repository_rule(
    _commands_repository,
    doc = "The targets `lock` and `prewarm`.",
    attrs = SETTINGS | {"toolkits": attr.string(mandatory = True, doc = "Results of `cudapin_toolkit`, as JSON.")},
)

def _command(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    start = '#!/bin/sh\nset -e\ncudapin="$PWD"/{}\ncd "$BUILD_WORKSPACE_DIRECTORY"\n'.format(_quote(ctx.file._binary.short_path))
    ctx.actions.write(script, start + ctx.attr.script, is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.file._binary]))]

command = rule(
    _command,
    doc = "A script for `bazel run`.",
    executable = True,
    attrs = {
        "script": attr.string(mandatory = True, doc = "Shell commands. They run in the workspace, and `$cudapin` is the binary."),
        "_binary": attr.label(default = "@cudapin_tool//:cudapin", allow_single_file = True),
    },
)
