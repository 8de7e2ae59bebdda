"""`@cudapin_plan`: resolves one variant, once, from the variables and the lock. It downloads no library or compiler.

It holds a package for each component, with the link rules, and a plan file for each part. A part's repository reads only
its own file, so a change fetches again only the parts that it concerns.
"""

load("//bazel/private:tables.bzl", "COMPONENTS", "FILES_WITHOUT_CUDA")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/compat:rules_ml_toolchain.bzl", "write_feature_package")
load(":protocol.bzl", "reproducible", "run_tool")
load(":variants.bzl", "DEFAULT_TOOLKIT", "has_cuda", "host_cpu", "toolkit_environment")

MANIFEST_FILES = ["manifest.json", "requirements.txt"]

# Ends the name of a second plan of the same variant, which may download NVIDIA's manifests.
# It is fetched only for a part whose archive is in neither the catalog nor the lock.
WITH_MANIFESTS = "-manifests"

_MODULE = str(Label("//:MODULE.bazel")).partition("//")[0]

_ROOT_PACKAGE = """
exports_files({files})

compiler_targets(archs = COMPUTE_CAPABILITIES, cuda = CUDA_VERSION, suffix = {suffix})

wheel_facts(name = "wheel", manifest = "wheel_manifest.json", requirements = REQUIREMENTS)

alias(name = "cudapin", actual = "@cudapin_tool_{exec_cpu}//:cudapin")
"""

def _write_without_cuda(ctx):
    for path, text in FILES_WITHOUT_CUDA[ctx.attr.target_cpu].items():
        ctx.file(path, text, executable = False)
    ctx.file("wheel.bzl", "REQUIREMENTS = {}\n", executable = False)
    ctx.file("wheel_manifest.json", ctx.read("manifest.json", watch = "no"), executable = False)
    for name in COMPONENTS:
        write_build_file(ctx, name, [load_statement(Label("//bazel/private/facade:missing.bzl"), "empty_component")], [call("empty_component", component = name)])
        for file in ["version.bzl", "version.txt"]:
            ctx.file(name + "/" + file, FILES_WITHOUT_CUDA["component"][file], executable = False)

def run_planner(ctx, toolkit, environment, options):
    """Has the binary write a plan.

    Args:
      ctx: The context of a repository with the attributes of `VARIANT`.
      toolkit: The toolkit's name.
      environment: A result of `toolkit_environment`.
      options: Further options of `cudapin repository plan`.
    """
    arguments = [
        "plan",
        "--module=" + _MODULE,
        "--suffix=" + ctx.attr.suffix,
        "--target-cpu=" + ctx.attr.target_cpu,
        "--exec-cpu=" + ctx.attr.exec_cpu,
    ] + options + ["--override=" + override for override in ctx.attr.overrides]
    arguments += ["--toolkit=" + toolkit] if toolkit != DEFAULT_TOOLKIT else []
    arguments += ["--locked"] if ctx.attr.locked else []
    if ctx.attr.lock and not environment["CUDAPIN_LOCK"]:
        ctx.watch(ctx.attr.lock)
        arguments += ["--lock", ctx.path(ctx.attr.lock)]
    else:
        # The binary finds this lock by itself. It is watched even if it is not there yet.
        ctx.watch(ctx.workspace_root.get_child(environment["CUDAPIN_LOCK"] or "cudapin.lock"))
    run_tool(ctx, arguments, environment)

def _plan_repository(ctx):
    toolkit = json.decode(ctx.attr.toolkit)
    environment = toolkit_environment(ctx, toolkit) if toolkit and host_cpu(ctx) else None
    if environment and has_cuda(environment):
        options = ["--rules-ml-toolchain"] if ctx.attr.rules_ml_toolchain else []
        options += ["--read-manifests"] if ctx.name.endswith(WITH_MANIFESTS) else []
        run_planner(ctx, toolkit["name"], environment, options)
    else:
        _write_without_cuda(ctx)
    loads = [
        load_statement(Label("//bazel/private/toolchain:toolchain.bzl"), "compiler_targets"),
        load_statement(Label("//bazel/private/wheel:toolkit.bzl"), "wheel_facts"),
        load_statement(":version.bzl", "COMPUTE_CAPABILITIES", "CUDA_VERSION"),
        load_statement(":wheel.bzl", "REQUIREMENTS"),
    ]
    write_build_file(ctx, "", loads, [_ROOT_PACKAGE.format(exec_cpu = ctx.attr.exec_cpu, files = MANIFEST_FILES, suffix = repr(ctx.attr.suffix))])
    write_feature_package(ctx, ctx.attr.rules_ml_toolchain)
    return reproducible(ctx)

# What the build's configuration says of every toolkit alike.
SETTINGS = {
    "lock": attr.label(doc = "The lock, if it is not the workspace's cudapin.lock."),
    "locked": attr.bool(doc = "Fail unless the lock pins everything."),
    "overrides": attr.string_list(doc = "Values of `cudapin --override`."),
}

VARIANT = SETTINGS | {
    "exec_cpu": attr.string(mandatory = True, doc = "The CPU that runs the compiler."),
    "suffix": attr.string(doc = "What ends the names of the variant's repositories."),
    "target_cpu": attr.string(mandatory = True, doc = "The CPU of the libraries."),
    "toolkit": attr.string(mandatory = True, doc = "A result of `cudapin_toolkit` as JSON, or `null` for no CUDA at all."),
}

plan_repository = repository_rule(
    _plan_repository,
    doc = "The plan of one variant.",
    attrs = VARIANT | {"rules_ml_toolchain": attr.bool(doc = "Serve that project's toolchains, and select on its flags.")},
)
