"""Runs `cudapin repository`, and acts on its answer. src/emit/bazel/protocol.rs describes the other side."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")
load(":variants.bzl", "host_cpu", "wrong_host")

# Bazel's default of 600 s is too short for a slow network. The binary notices stalls itself.
A_WEEK = 7 * 24 * 3600

_BINARY = Label("@cudapin_tool//:cudapin")
_DOWNLOADS = ".downloads"

# Each round but the last gets at least one release list or archive.
_MAX_ROUNDS = 64

def reproducible(ctx):
    """What a repository rule returns to enter Bazel's cache of repository contents, where there is one."""
    return ctx.repo_metadata(reproducible = True) if hasattr(ctx, "repo_metadata") else None

def stop(message):
    """Fails a repository rule. The message is printed apart, since Bazel repeats that of `fail` for every dependent."""
    print("\n\ncudapin: error: {}\n".format(message))  # buildifier: disable=print
    fail("see cudapin's error above")

def download(ctx, urls, output, sha256, **options):
    """Downloads through Bazel, with the credentials of `.netrc`, as `http_archive` does."""
    return ctx.download(urls, output, sha256, auth = get_auth(ctx, urls), **options)

def host_binary(ctx):
    """Finds the binary. Bazel fetches the repository again when it changes.

    Args:
      ctx: The repository context.

    Returns:
      Its path.
    """
    if not host_cpu(ctx):
        stop(wrong_host(ctx))
    binary = ctx.path(_BINARY)
    ctx.watch(binary)
    return binary

def _ask(ctx, arguments, environment):
    # It runs in the workspace, so that relative paths in variables mean what the user meant.
    result = ctx.execute(
        [host_binary(ctx), "repository"] + arguments + ["--out", ctx.path(".")],
        environment = environment,
        timeout = A_WEEK,
        working_directory = str(ctx.workspace_root),
    )
    if result.return_code:
        stop("the binary ended with status {}:\n{}".format(result.return_code, result.stderr))
    answer = json.decode(result.stdout)
    for message in answer["messages"]:
        print("cudapin: " + message)  # buildifier: disable=print
    if answer["error"]:
        stop(answer["error"])
    return answer

def run_tool(ctx, arguments, environment = {}):
    """Has the binary write this repository. With CUDAPIN_DOWNLOADER=bazel, it first asks Bazel for the files.

    Args:
      ctx: The repository context.
      arguments: What follows `cudapin repository`.
      environment: Variables to add.
    """
    for _ in range(_MAX_ROUNDS):
        answer = _ask(ctx, arguments + ["--downloads", ctx.path(_DOWNLOADS)], environment)
        for file in answer["download"]:
            download(ctx, file["urls"], _DOWNLOADS + "/" + file["filename"], file["sha256"])
        if answer["download"]:
            continue
        ctx.delete(_DOWNLOADS)
        for path in answer["watch"]:
            if ctx.path(path).is_dir:
                ctx.path(path).readdir(watch = "yes")
            else:
                ctx.watch(path)
        return
    stop("the binary keeps asking for files that Bazel has downloaded")
