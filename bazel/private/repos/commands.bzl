"""`@cudapin_commands`: scripts that run the binary with the build's own settings.

They do not depend on a plan, so they run even when the lock is out of date.
"""

load("//bazel/private:text.bzl", "call", "load_statement", "shell_word", "write_build_file")
load(":plan.bzl", "SETTINGS")
load(":variants.bzl", "DOWNLOAD_VARIABLES", "has_cuda", "toolkit_environment", "variable")

_SOURCES = "CUDAPIN_SOURCES"

_NEEDS_SOURCES = """\
: "${CUDAPIN_SOURCES:?it may hold credentials, so it is not kept from --repo_env; export it in the shell}"
"""

# Only the first toolkit may replace the lock's sets; the others add theirs.
_DROP_REPLACE = """\
for argument; do shift; [ "$argument" = --replace ] || set -- "$@" "$argument"; done
"""

def _line(ctx, environment, words):
    """A run of the binary with one toolkit's variables, and with the arguments of `bazel run` after `words`."""
    environment = dict(environment)
    if _has_secret(environment):
        environment.pop(_SOURCES)

    # The toolkit is what the module configures, whatever a project file in the workspace says.
    environment["CUDAPIN_NO_PROJECT"] = "1"
    environment["CUDAPIN_TOOLKIT"] = ""
    if ctx.attr.lock and not environment["CUDAPIN_LOCK"]:
        environment["CUDAPIN_LOCK"] = str(ctx.path(ctx.attr.lock))
    if words[:1] == ["lock"]:
        # With this variable, `lock` would only check.
        environment["CUDAPIN_LOCKED"] = ""
    elif ctx.attr.locked:
        environment["CUDAPIN_LOCKED"] = "1"
    settings = [shell_word(name + "=" + value) for name, value in environment.items()]
    return " ".join(["env"] + settings + ['"$cudapin"'] + [shell_word(word) for word in words] + ['"$@"\n'])

def _has_secret(environment):
    return "@" in environment[_SOURCES] or "?" in environment[_SOURCES]

def _commands_repository(ctx):
    downloading = {name: variable(ctx, name) for name in DOWNLOAD_VARIABLES}
    environments = [toolkit_environment(ctx, toolkit) | downloading for toolkit in json.decode(ctx.attr.toolkits)]
    with_cuda = [each for each in environments if has_cuda(each)] or environments[:1]
    overrides = ["--override=" + override for override in ctx.attr.overrides]
    scripts = {name: _DROP_REPLACE.join([_line(ctx, each, [name] + overrides) for each in with_cuda]) for name in ["lock", "prewarm"]}
    scripts["cudapin"] = _line(ctx, environments[0], [])
    start = _NEEDS_SOURCES if _has_secret(environments[0]) else ""
    calls = [call("command", name = name, script = start + script) for name, script in scripts.items()]
    write_build_file(ctx, "", [load_statement(Label(":commands.bzl"), "command")], calls)

commands_repository = repository_rule(
    _commands_repository,
    doc = "The targets `lock` and `prewarm`, for every toolkit, and `cudapin`, for any other command.",
    attrs = SETTINGS | {"toolkits": attr.string(mandatory = True, doc = "Results of `cudapin_toolkit`, as JSON.")},
    # The scripts hold this machine's paths, so they are never vendored.
    local = True,
)

def _command(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    start = '#!/bin/sh\nset -e\ncudapin="$PWD"/{}\ncd "$BUILD_WORKSPACE_DIRECTORY"\n'.format(shell_word(ctx.file._binary.short_path))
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
