"""`@cuda`: rules_cuda's labels and toolchains, over cudapin's public labels and rules_cuda's public rules."""

load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/facade:selector.bzl", "toolkit_setting")
load("//bazel/private/repos:protocol.bzl", "reproducible")
load("//bazel/private/repos:variants.bzl", "load_time_plan")

_RULES = "@rules_cuda//cuda:defs.bzl"
_TYPE = "@rules_cuda//cuda:toolchain_type"

_NVCC = """
MAJOR, MINOR = (CUDA_VERSION or "0.0").split(".")[:2]

cuda_toolkit_info(
    name = "toolkit",
    bin2c = "//:bin2c",
    device_runtime_static_libs = ["@cuda_cudart//:lib/libcudadevrt.a"],
    fatbinary = "//:fatbinary",
    link_stub = "//:link.stub",
    nvlink = "//:nvlink",
    # nvcc finds its parts relative to itself, so this is never searched.
    path = "/nonexistent",
    ptxas = "//:ptxas",
    version = MAJOR + "." + MINOR,
)

cuda_toolchain_config_nvcc(
    name = "config",
    cuda_toolkit = ":toolkit",
    nvcc_version_major = int(MAJOR),
    nvcc_version_minor = int(MINOR),
    toolchain_identifier = "nvcc",
)

cuda_toolchain(
    name = "nvcc",
    compiler_files = ["//:compiler_deps"],
    compiler_label = "//:nvcc",
    toolchain_config = ":config",
)
"""

def _write_toolchains(ctx):
    """Writes the three toolchains that rules_cuda registers by name."""
    by_toolkit = {}
    for toolkit in ctx.attr.toolkits:
        # Each toolkit has its own package, so that only the chosen one is resolved.
        package = "toolkit." + toolkit
        loads = [
            load_statement(_RULES, "cuda_toolchain", "cuda_toolchain_config_nvcc", "cuda_toolkit_info"),
            load_statement("@{}//:version.bzl".format(load_time_plan(ctx, toolkit)), "CUDA_VERSION"),
        ]
        write_build_file(ctx, package, loads, [_NVCC])
        by_toolkit[toolkit_setting(toolkit)] = "//{}:nvcc".format(package)

    def toolchain(name, target, settings):
        return call("toolchain", name = name + "-local-toolchain", target_settings = settings, toolchain = target, toolchain_type = _TYPE)

    def settings(compiler):
        return ["@rules_cuda//cuda:is_enabled", "@rules_cuda//cuda:compiler_is_" + compiler]

    choice = '\nalias(name = "nvcc-local", actual = select({}))\n'.format(by_toolkit)
    write_build_file(ctx, "toolchain", [], [choice, toolchain("nvcc", ":nvcc-local", settings("nvcc"))])
    write_build_file(ctx, "toolchain/clang", [load_statement(Label("//bazel/private/facade:missing.bzl"), "unavailable_library")], [
        call("unavailable_library", name = "clang-local", reason = "cudapin gives rules_cuda only nvcc; build with --@rules_cuda//cuda:compiler=nvcc"),
        toolchain("clang", ":clang-local", settings("clang")),
    ])
    write_build_file(ctx, "toolchain/disabled", [load_statement(_RULES, "cuda_toolchain_config_disabled")], [
        call("config_setting", name = "cuda_is_disabled", flag_values = {"@rules_cuda//cuda:enable": "False"}),
        call("cuda_toolchain_config_disabled", name = "disabled-local"),
        toolchain("disabled", ":disabled-local", [":cuda_is_disabled"]),
    ])

def _rules_cuda_repository(ctx):
    labels = call("rules_cuda_labels", rules_ml_toolchain = ctx.attr.rules_ml_toolchain)
    write_build_file(ctx, "", [load_statement(Label(":rules_cuda_labels.bzl"), "rules_cuda_labels")], [labels])
    _write_toolchains(ctx)
    return reproducible(ctx)

rules_cuda_repository = repository_rule(
    _rules_cuda_repository,
    doc = "Takes the place of rules_cuda's own `@cuda`.",
    attrs = {
        "rules_ml_toolchain": attr.bool(doc = "Whether that project's flags choose static libraries."),
        "toolkits": attr.string_list(doc = "The name of every toolkit."),
    },
)
