"""`@cudapin_gcc_plan` chooses one variant's gcc, and `@cudapin_gcc_tools` holds it.

The plan is apart from the toolkit's, since gcc needs no CUDA version and follows `--platforms` alone.
"""

load("//bazel/private:tables.bzl", "DEFAULT_TOOLKIT_VARIABLES")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/repos:part.bzl", "write_part")
load("//bazel/private/repos:plan.bzl", "VARIANT", "run_planner")
load("//bazel/private/repos:protocol.bzl", "reproducible")
load("//bazel/private/repos:variants.bzl", "has_cuda", "has_gcc", "host_cpu", "toolkit_environment", "wrong_host")
load(":scripts.bzl", "write_scripts")

def _plan_repository(ctx):
    toolkit = json.decode(ctx.attr.toolkit)
    environment = toolkit_environment(ctx, toolkit)
    if not host_cpu(ctx):
        loads = [load_statement(Label("//bazel/private/facade:missing.bzl"), "unavailable_library")]
        write_build_file(ctx, "", loads, [call("unavailable_library", name = "toolchain", reason = wrong_host(ctx))])
        return None
    if has_gcc(environment):
        # With no CUDA version, the other products' versions are ignored here as they are everywhere.
        ignored = [name for name in DEFAULT_TOOLKIT_VARIABLES if name.endswith("_TARGET_PLATFORM") or not has_cuda(environment)]
        run_planner(ctx, toolkit["name"], environment | {name: "" for name in ignored}, ["--host-compiler"])
    else:
        # Only `bazel fetch --all` and `bazel vendor` come here.
        ctx.file("BUILD.bazel", "", executable = False)
    return reproducible(ctx)

_plan = repository_rule(_plan_repository, doc = "The plan of one variant's gcc.", attrs = VARIANT)

def _tools_repository(ctx):
    if write_part(ctx, ctx.attr.plan.repo_name, "gcc_tools", {}):
        write_scripts(ctx)
        loads = [load_statement(Label(":toolchain.bzl"), "pinned_toolchain"), load_statement(":gcc.bzl", "GCC")]
        write_build_file(ctx, "", loads, ['\npinned_toolchain(name = "toolchain", triple = GCC["triple"], gcc = GCC["version"], clang = "", runtimes = None)\n'])
    else:
        ctx.file("BUILD.bazel", "", executable = False)
    return reproducible(ctx)

_tools = repository_rule(
    _tools_repository,
    doc = "The compiler, binutils and C library, with their `cc_toolchain`.",
    attrs = {"plan": attr.label(mandatory = True, doc = "Any file of the plan.")},
)

# buildifier: disable=unnamed-macro
def declare_gcc(suffix, **variant):
    """Declares both repositories of a variant.

    Args:
      suffix: What ends the names of the variant's repositories.
      **variant: The other attributes of `VARIANT`.
    """
    _plan(name = "cudapin_gcc_plan" + suffix, suffix = suffix, **variant)
    _tools(name = "cudapin_gcc_tools" + suffix, plan = "@cudapin_gcc_plan{}//:BUILD.bazel".format(suffix))
