"""Rules for BUILD files. See docs/bazel.md."""

load("//bazel/private/toolchain:cuda_library.bzl", _cuda_library = "cuda_library")
load("//bazel/private/toolchain:with_toolkit.bzl", _with_toolkit = "with_toolkit")

cuda_library = _cuda_library
with_toolkit = _with_toolkit
