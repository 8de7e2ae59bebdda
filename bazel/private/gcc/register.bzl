"""`@cudapin_gcc`: the toolchains that the module registers. It has none unless a pinned compiler is asked for."""

load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/facade:selector.bzl", "toolkit_setting")
load("//bazel/private/repos:variants.bzl", "has_gcc", "toolkit_environment", "variants")

def _registry_repository(ctx):
    toolkits = json.decode(ctx.attr.toolkits)
    calls = []
    if has_gcc(toolkit_environment(ctx, toolkits[0])):
        calls.append(call("gcc_toolchains", toolkits = [each["name"] for each in toolkits]))
    write_build_file(ctx, "", [load_statement(Label(":register.bzl"), "gcc_toolchains")], calls)

registry_repository = repository_rule(
    _registry_repository,
    doc = "A C++ toolchain for each target CPU and execution CPU, or none.",
    attrs = {"toolkits": attr.string(mandatory = True, doc = "Results of `cudapin_toolkit`, as JSON.")},
)

# buildifier: disable=unnamed-macro
def gcc_toolchains(toolkits):
    """Declares the toolchains. Each leads to the compiler of the chosen toolkit, which is fetched only if Bazel selects it.

    Args:
      toolkits: The name of every toolkit.
    """
    choices = {}
    for toolkit in toolkits:
        for variant in variants(toolkit):
            cpus = (variant.exec_cpu, variant.target_cpu)
            choices.setdefault(cpus, {})[toolkit_setting(toolkit)] = "@cudapin_gcc_plan{}//:toolchain".format(variant.suffix)
    linux = Label("@platforms//os:linux")
    for (exec_cpu, target_cpu), choice in choices.items():
        name = "{}_on_{}".format(target_cpu, exec_cpu)
        native.alias(name = name + ".chosen", actual = select(choice), tags = ["manual"])
        native.toolchain(
            name = name,
            exec_compatible_with = [linux, Label("@platforms//cpu:" + exec_cpu)],
            target_compatible_with = [linux, Label("@platforms//cpu:" + target_cpu)],
            toolchain = name + ".chosen",
            toolchain_type = Label("@bazel_tools//tools/cpp:toolchain_type"),
        )
