"""`@cudapin_tool`: gets the binary, and checks that it belongs to this module."""

load("//bazel/private:tables.bzl", "PROTOCOL", "RELEASE")
load(":protocol.bzl", "A_WEEK", "download", "reproducible", "stop")
load(":variants.bzl", "cpu", "variable")

_CARGO_TOML = Label("//:Cargo.toml")

def _execute(ctx, command, what):
    result = ctx.execute(command, timeout = A_WEEK)
    if result.return_code:
        stop("cannot {}:\n{}".format(what, result.stderr))

def _copy_named(ctx, name):
    path = ctx.workspace_root.get_child(name) if "/" in name else ctx.which(name)
    if not path or not path.exists:
        stop("CUDAPIN_TOOL is {}, which does not exist; correct it, or unset it".format(repr(name)))
    ctx.watch(path)

    # A copy, since `bazel vendor` would keep a link.
    _execute(ctx, ["cp", path, "cudapin"], "copy CUDAPIN_TOOL")

def _download_pinned(ctx):
    host = cpu(ctx)
    if not ctx.attr.urls.get(host) or not ctx.attr.sha256.get(host):
        stop("the pinned binary needs a URL and a sha256 for this machine's CPU, " + host)
    download(ctx, [ctx.attr.urls[host]], "cudapin", ctx.attr.sha256[host], executable = True)

def _build(ctx):
    module = ctx.path(_CARGO_TOML).dirname
    cargo = ctx.which("cargo")
    if not cargo:
        stop("cargo is not on PATH; install Rust, set CUDAPIN_TOOL to the binary, or pin a release binary (docs/bazel.md)")
    for file in ["Cargo.toml", "Cargo.lock"]:
        ctx.watch(module.get_child(file))
    for folder in ["src", "third_party"]:
        ctx.watch_tree(module.get_child(folder))

    # This variable is not declared, since where cargo keeps its work does not change the result.
    target = ctx.os.environ.get("CARGO_TARGET_DIR") or str(ctx.path("target"))
    ctx.report_progress("Building cudapin with cargo, once")
    _execute(ctx, [cargo, "build", "--locked", "--release", "--manifest-path", module.get_child("Cargo.toml"), "--target-dir", target], "build the binary")
    _execute(ctx, ["cp", target + "/release/cudapin", "cudapin"], "copy the binary")
    ctx.delete("target")

def _check_release(ctx, origin):
    result = ctx.execute([ctx.path("cudapin"), "repository", "version"])
    hint = "hint: use the binary and the module of one release"
    if result.return_code:
        stop("{} does not run on this machine, or is not cudapin {}:\n{}\n{}".format(origin, RELEASE, result.stderr.strip(), hint))
    found = json.decode(result.stdout)
    if found != {"protocol": PROTOCOL, "release": RELEASE}:
        name = "cudapin {release} (protocol {protocol})".format(**found)
        stop("{} is {}, but the Bazel module is cudapin {} (protocol {})\n{}".format(origin, name, RELEASE, PROTOCOL, hint))

def _tool_repository(ctx):
    ctx.file("BUILD.bazel", 'exports_files(["cudapin"])\n', executable = False)
    named = variable(ctx, "CUDAPIN_TOOL")
    if named:
        _copy_named(ctx, named)
        _check_release(ctx, "CUDAPIN_TOOL")
    elif ctx.attr.urls:
        _download_pinned(ctx)
        _check_release(ctx, "the pinned binary")
    else:
        _build(ctx)
    return reproducible(ctx)

tool_repository = repository_rule(
    _tool_repository,
    doc = "The binary: from CUDAPIN_TOOL, else from a pinned URL, else built by cargo.",
    attrs = {
        "sha256": attr.string_dict(doc = "The binary's digest, by host CPU."),
        "urls": attr.string_dict(doc = "The binary's URL, by host CPU."),
    },
)
