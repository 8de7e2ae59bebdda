"""The module extension. See docs/bazel.md."""

load("//bazel/private/repos:extension.bzl", _cudapin = "cudapin")

cudapin = _cudapin
