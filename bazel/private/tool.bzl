"""Gets the binary, and runs it."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")

_BINARY = Label("@cudapin_tool//:cudapin")
_CARGO_TOML = Label("//:Cargo.toml")

# Bazel's default of 600 s is too short for a slow network. The binary notices stalls itself.
_A_WEEK = 7 * 24 * 3600

def reproducible(ctx):
    """What a repository rule returns to enter Bazel's cache of repository contents, where there is one."""
    return ctx.repo_metadata(reproducible = True) if hasattr(ctx, "repo_metadata") else None

def variable(ctx, name):
    """A declared variable, without spaces and quotes around it."""
    return ctx.getenv(name, "").strip(" \t\r\n\"'")

def download(ctx, urls, output, sha256, executable = False):
    """Downloads through Bazel, with the credentials of `.netrc`, as `http_archive` does."""
    ctx.download(urls, output, sha256, executable = executable, auth = get_auth(ctx, urls))

def run_tool(ctx, arguments, environment = {}):
    """Runs `cudapin repository ...` in the repository's folder.

    Args:
      ctx: The repository context.
      arguments: What follows `repository`.
      environment: Variables to add.

    Returns:
      The files that it asks Bazel to download.
    """
    binary = ctx.path(_BINARY)
    ctx.watch(binary)

    # The binary reads relative paths in variables as the user meant them.
    result = ctx.execute(
        [binary, "repository"] + arguments + ["--out", ctx.path(".")],
        environment = environment,
        timeout = _A_WEEK,
        working_directory = str(ctx.workspace_root),
    )
    if result.return_code:
        fail("cudapin failed:\n" + result.stderr)
    for line in result.stderr.splitlines():
        if line.startswith(("warning: ", "taking the whole")):
            print("cudapin: " + line)  # buildifier: disable=print
    answer = json.decode(result.stdout)
    for path in answer["watch"]:
        if ctx.path(path).is_dir:
            ctx.path(path).readdir(watch = "yes")
        else:
            ctx.watch(path)
    return answer["download"]

def _execute(ctx, command, what):
    result = ctx.execute(command, timeout = _A_WEEK)
    if result.return_code:
        fail("cudapin: cannot {}:\n{}".format(what, result.stderr))

def _copy_named(ctx, name):
    path = ctx.workspace_root.get_child(name) if "/" in name else ctx.which(name)
    if not path or not path.exists:
        fail("cudapin: CUDAPIN_TOOL is {}, which does not exist; correct it, or unset it".format(repr(name)))
    ctx.watch(path)

    # A copy, since `bazel vendor` would keep a link.
    _execute(ctx, ["cp", path, "cudapin"], "copy CUDAPIN_TOOL")

def _download_pinned(ctx):
    cpu = {"amd64": "x86_64", "arm64": "aarch64"}.get(ctx.os.arch, ctx.os.arch)
    if not ctx.attr.urls.get(cpu) or not ctx.attr.sha256.get(cpu):
        fail("cudapin: the pinned binary needs a URL and a sha256 for this machine's CPU, " + cpu)
    download(ctx, [ctx.attr.urls[cpu]], "cudapin", ctx.attr.sha256[cpu], executable = True)

def _build(ctx):
    module = ctx.path(_CARGO_TOML).dirname
    cargo = ctx.which("cargo")
    if not cargo:
        fail("cudapin: cargo is not on PATH; install Rust, set CUDAPIN_TOOL to the binary, or pin a release binary (docs/bazel.md)")
    for file in ["Cargo.toml", "Cargo.lock"]:
        ctx.watch(module.get_child(file))
    for folder in ["src", "third_party"]:
        ctx.watch_tree(module.get_child(folder))

    # Not declared: where cargo keeps its work does not change the result.
    target = ctx.os.environ.get("CARGO_TARGET_DIR") or str(ctx.path("target"))
    ctx.report_progress("Building cudapin with cargo, once")
    _execute(ctx, [cargo, "build", "--locked", "--release", "--manifest-path", module.get_child("Cargo.toml"), "--target-dir", target], "build the binary")
    _execute(ctx, ["cp", target + "/release/cudapin", "cudapin"], "copy the binary")
    ctx.delete("target")

def _tool_repository(ctx):
    ctx.file("BUILD.bazel", 'exports_files(["cudapin"])\n', executable = False)
    named = variable(ctx, "CUDAPIN_TOOL")
    if named:
        _copy_named(ctx, named)
    elif ctx.attr.urls:
        _download_pinned(ctx)
    else:
        _build(ctx)
    return reproducible(ctx)

tool_repository = repository_rule(
    _tool_repository,
    doc = "The binary: from CUDAPIN_TOOL, else from a pinned URL, else built by cargo.",
    attrs = {
        "sha256": attr.string_dict(doc = "By host CPU."),
        "urls": attr.string_dict(doc = "By host CPU."),
    },
)
