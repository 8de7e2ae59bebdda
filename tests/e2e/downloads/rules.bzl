"""Repository rules that show what Bazel itself does."""

def _download(ctx):
    ctx.download(ctx.attr.url, "file", ctx.attr.sha256)
    ctx.file("BUILD", 'exports_files(["file"])')

download = repository_rule(_download, attrs = {"sha256": attr.string(), "url": attr.string()})

def _show_version(ctx):
    fail("[" + ctx.getenv("HERMETIC_CUDA_VERSION", "") + "]")

show_version = repository_rule(_show_version)
