"""The binary: `@cudapin_tool` for the machine that runs Bazel, and `@cudapin_tool_<cpu>` for the machines that run tests."""

load("//bazel/private:tables.bzl", "PROTOCOL", "RELEASE")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load(":protocol.bzl", "A_WEEK", "download", "host_binary", "reproducible", "stop")
load(":release.bzl", "RELEASE_SHA256", "RELEASE_URLS")
load(":variants.bzl", "CPUS", "host_cpu", "variable", "wrong_host")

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

def _is_pinned(ctx, cpu):
    return ctx.attr.urls.get(cpu) and ctx.attr.sha256.get(cpu)

def _not_pinned(cpu):
    return "no cudapin binary is pinned for {0}; give `cudapin.tool` a URL and a sha256 for {0}".format(cpu)

def _download_pinned(ctx, cpu):
    if not _is_pinned(ctx, cpu):
        stop(_not_pinned(cpu))
    download(ctx, [ctx.attr.urls[cpu]], "cudapin", ctx.attr.sha256[cpu], executable = True)

def _build(ctx):
    module = ctx.path(_CARGO_TOML).dirname
    cargo = ctx.which("cargo")
    if not cargo:
        stop("cargo is not on PATH; install Rust, set CUDAPIN_TOOL to the binary, or use the module of a release, which pins its binaries (docs/bazel.md)")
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

def _export(ctx):
    ctx.file("BUILD.bazel", 'exports_files(["cudapin"])\n', executable = False)
    return reproducible(ctx)

def _unavailable(ctx, reason):
    """Fails only a target that uses the binary, and not `bazel query` or `bazel fetch --all`."""
    loads = [load_statement(Label("//bazel/private/facade:missing.bzl"), "unavailable_file")]
    write_build_file(ctx, "", loads, [call("unavailable_file", name = "cudapin", reason = reason)])

def _host_tool_repository(ctx):
    if not host_cpu(ctx):
        return _unavailable(ctx, wrong_host(ctx))
    named = variable(ctx, "CUDAPIN_TOOL")
    if named:
        _copy_named(ctx, named)
        _check_release(ctx, "CUDAPIN_TOOL")
    elif ctx.attr.urls:
        _download_pinned(ctx, host_cpu(ctx))
        _check_release(ctx, "the pinned binary")
    else:
        _build(ctx)
    return _export(ctx)

def _worker_tool_repository(ctx):
    if ctx.attr.cpu == host_cpu(ctx):
        _execute(ctx, ["cp", host_binary(ctx), "cudapin"], "copy the binary")
    elif _is_pinned(ctx, ctx.attr.cpu):
        _download_pinned(ctx, ctx.attr.cpu)
    else:
        return _unavailable(ctx, _not_pinned(ctx.attr.cpu))
    return _export(ctx)

_PINS = {
    "sha256": attr.string_dict(doc = "The binary's digest, by CPU."),
    "urls": attr.string_dict(doc = "The binary's URL, by CPU."),
}

_host_tool = repository_rule(
    _host_tool_repository,
    doc = "The binary from CUDAPIN_TOOL, else from a pinned URL, else built by cargo.",
    attrs = _PINS,
)

_worker_tool = repository_rule(
    _worker_tool_repository,
    doc = "The host's binary if it has this CPU, and otherwise the pinned one.",
    attrs = _PINS | {"cpu": attr.string(mandatory = True, doc = "The CPU of the execution platform.")},
)

# buildifier: disable=unnamed-macro
def declare_tools(urls, sha256):
    """Declares the repositories of the binary.

    Args:
      urls: The user's URL for each CPU. If there is none, the release's own binaries apply.
      sha256: Their digests.
    """
    for cpu in urls | sha256:
        if cpu not in CPUS:
            fail("cudapin: a binary is pinned for the CPU {}; use {}".format(repr(cpu), " or ".join(CPUS)))
    pins = {"sha256": sha256, "urls": urls} if urls else {"sha256": RELEASE_SHA256, "urls": RELEASE_URLS}
    _host_tool(name = "cudapin_tool", **pins)
    for cpu in CPUS:
        _worker_tool(name = "cudapin_tool_" + cpu, cpu = cpu, **pins)
