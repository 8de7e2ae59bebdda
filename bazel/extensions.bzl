"""The module extension. See docs/bazel.md."""

load("//bazel/private:extension.bzl", _cudapin = "cudapin")

cudapin = _cudapin
