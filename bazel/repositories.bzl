"""The WORKSPACE macro and the values of its arguments. See docs/bazel.md."""

load(
    "//bazel/private/repos:declare.bzl",
    _cudapin_override = "cudapin_override",
    _cudapin_repositories = "cudapin_repositories",
    _cudapin_toolkit = "cudapin_toolkit",
)

cudapin_override = _cudapin_override
cudapin_repositories = _cudapin_repositories
cudapin_toolkit = _cudapin_toolkit
