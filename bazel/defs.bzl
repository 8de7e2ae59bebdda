"""Rules for BUILD files. See docs/bazel.md."""

load("//bazel/private/toolchain:compile_commands.bzl", _cuda_compile_commands = "cuda_compile_commands")
load(
    "//bazel/private/toolchain:macros.bzl",
    _cuda_binary = "cuda_binary",
    _cuda_library = "cuda_library",
    _cuda_objects = "cuda_objects",
    _cuda_test = "cuda_test",
    _requires_cuda = "requires_cuda",
)
load("//bazel/private/toolchain:with_toolkit.bzl", _with_toolkit = "with_toolkit")
load("//bazel/private/wheel:rules.bzl", _cuda_audit_test = "cuda_audit_test", _cuda_requirements = "cuda_requirements")

cuda_audit_test = _cuda_audit_test
cuda_binary = _cuda_binary
cuda_compile_commands = _cuda_compile_commands
cuda_library = _cuda_library
cuda_objects = _cuda_objects
cuda_requirements = _cuda_requirements
cuda_test = _cuda_test
requires_cuda = _requires_cuda
with_toolkit = _with_toolkit
