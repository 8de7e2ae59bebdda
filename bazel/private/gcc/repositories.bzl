"""`@cudapin_gcc_plan` chooses one variant's pinned compiler, and `@cudapin_gcc_tools` holds it: gcc, or clang and gcc.

`@cudapin_sanitizers` holds what clang needs only for a sanitizer or for profiling.
The plan is apart from the toolkit's, since a compiler needs no CUDA version and follows `--platforms` alone.
"""

load("//bazel/private:tables.bzl", "DEFAULT_TOOLKIT_VARIABLES")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/repos:part.bzl", "write_part")
load("//bazel/private/repos:plan.bzl", "VARIANT", "run_planner")
load("//bazel/private/repos:protocol.bzl", "reproducible")
load("//bazel/private/repos:variants.bzl", "has_cuda", "has_gcc", "host_cpu", "toolkit_environment", "wrong_host")
load(":scripts.bzl", "write_scripts")

_TOOLCHAIN = """
pinned_toolchain(name = "toolchain", clang = TOOLCHAIN["clang"], gcc = TOOLCHAIN["gcc"], runtimes = {}, triple = TOOLCHAIN["triple"])
"""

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

_plan = repository_rule(_plan_repository, doc = "The plan of one variant's pinned compiler.", attrs = VARIANT)

def _tools_repository(ctx):
    if write_part(ctx, ctx.attr.plan.repo_name, "gcc_tools", {}):
        write_scripts(ctx)
        loads = [load_statement(Label(":toolchain.bzl"), "pinned_toolchain"), load_statement(":gcc.bzl", "TOOLCHAIN")]
        write_build_file(ctx, "", loads, [_TOOLCHAIN.format(repr(ctx.attr.sanitizers))])
    else:
        ctx.file("BUILD.bazel", "", executable = False)
    return reproducible(ctx)

_PLAN = attr.label(mandatory = True, doc = "Any file of the plan.")

_tools = repository_rule(
    _tools_repository,
    doc = "The compilers, binutils and C library, with their `cc_toolchain`.",
    attrs = {"plan": _PLAN, "sanitizers": attr.string(mandatory = True, doc = "The label of the sanitizers' files.")},
)

def _sanitizers_repository(ctx):
    write_part(ctx, ctx.attr.plan.repo_name, "sanitizers", {})
    write_build_file(ctx, "", [], ['\nfilegroup(name = "files", srcs = glob(["clang/lib/**"], allow_empty = True))\n'])
    return reproducible(ctx)

_sanitizers = repository_rule(_sanitizers_repository, doc = "clang's libraries for sanitizers and profiling.", attrs = {"plan": _PLAN})

# buildifier: disable=unnamed-macro
def declare_gcc(suffix, **variant):
    """Declares the repositories of a variant.

    Args:
      suffix: What ends the names of the variant's repositories.
      **variant: The other attributes of `VARIANT`.
    """
    plan = "@cudapin_gcc_plan{}//:BUILD.bazel".format(suffix)
    _plan(name = "cudapin_gcc_plan" + suffix, suffix = suffix, **variant)
    _tools(name = "cudapin_gcc_tools" + suffix, plan = plan, sanitizers = "@cudapin_sanitizers{}//:files".format(suffix))
    _sanitizers(name = "cudapin_sanitizers" + suffix, plan = plan)
