"""The WORKSPACE macro. See docs/bazel.md."""

load("//bazel/private:declare.bzl", _cudapin_override = "cudapin_override", _cudapin_repositories = "cudapin_repositories")

cudapin_override = _cudapin_override
cudapin_repositories = _cudapin_repositories
