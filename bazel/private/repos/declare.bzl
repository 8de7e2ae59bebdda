"""Declares every repository. Nothing is fetched until a build uses it."""

load("//bazel/private:tables.bzl", "COMPONENTS", "PRODUCTS")
load("//bazel/private/compat:rules_cuda.bzl", "rules_cuda_repository")
load("//bazel/private/facade:repository.bzl", "facade_repository", "manifest_repository")
load("//bazel/private/facade:selector.bzl", "selector_repository")
load("//bazel/private/gcc:register.bzl", "registry_repository")
load("//bazel/private/gcc:repositories.bzl", "declare_gcc")
load(":cc_symbols.bzl", "cc_symbols_repository")
load(":commands.bzl", "commands_repository")
load(":part.bzl", "ROOT", "part_repository")
load(":plan.bzl", "WITH_MANIFESTS", "plan_repository")
load(":tool.bzl", "declare_tools")
load(":variants.bzl", "DEFAULT_TOOLKIT", "EMPTY_PLAN", "plan_repository_name", "variants")

def cudapin_override(component, url, sha256, strip_prefix = "", include_roots = []):
    """Describes an archive that replaces a component, for the `overrides` of `cudapin_repositories`.

    Args:
      component: A short name, such as `cccl`.
      url: A .whl, .zip, .tar, .tar.gz or .tar.xz.
      sha256: The archive's digest.
      strip_prefix: The folder of the archive that is the component's root.
      include_roots: Folders of a source release that together make `include/`.

    Returns:
      The value of `cudapin --override`.
    """
    options = [("sha256", sha256)] + ([("strip_prefix", strip_prefix)] if strip_prefix else [])
    options += [("include_root", root) for root in include_roots]
    encoded = ["{}={}".format(key, value.replace("%", "%25").replace("&", "%26")) for key, value in options]
    return "{}={}#{}".format(_short_name(component), url, "&".join(encoded))

def cudapin_toolkit(name, compute_capabilities = "", **versions):
    """Describes a further toolkit, for the `toolkits` of `cudapin_repositories`.

    Args:
      name: The value of `--@cudapin//bazel:toolkit` that selects it.
      compute_capabilities: The GPUs to compile for, if they are not those of the variable.
      **versions: The version of each product that it has, such as `cuda = "13.2.0"`.

    Returns:
      A description of the toolkit.
    """
    if not name or [c for c in name.elems() if not c.isalnum() and c not in "_.-"] or name.endswith(WITH_MANIFESTS):
        fail("cudapin: {} cannot name a toolkit; use letters, digits, `_`, `.` and `-`".format(repr(name)))
    for key in versions:
        if key not in PRODUCTS:
            fail("cudapin: there is no argument {}; the products are {}".format(repr(key), ", ".join(PRODUCTS)))
    versions = {key: version for key, version in versions.items() if version.strip()}
    if name != DEFAULT_TOOLKIT and PRODUCTS.keys()[0] not in versions:
        fail("cudapin: the toolkit {} has no CUDA version; give it one".format(repr(name)))
    return {"compute_capabilities": compute_capabilities, "name": name, "versions": versions}

def _short_name(component):
    for name, row in COMPONENTS.items():
        if component in [name, row["repository"]]:
            return name
    fail("cudapin: there is no component {}; use one of {}".format(repr(component), ", ".join(COMPONENTS)))

def _declare_variant(toolkit, variant, patches, settings, rules_ml_toolchain):
    plan = plan_repository_name(variant)
    attributes = settings | {"exec_cpu": variant.exec_cpu, "suffix": variant.suffix, "target_cpu": variant.target_cpu, "toolkit": json.encode(toolkit)}
    for name in [plan, plan + WITH_MANIFESTS]:
        plan_repository(name = name, rules_ml_toolchain = rules_ml_toolchain, **attributes)
    declare_gcc(**attributes)
    for component, row in COMPONENTS.items():
        if toolkit["name"] != DEFAULT_TOOLKIT and row["product"] not in toolkit["versions"]:
            continue

        # Only executables and the compiler's headers differ with the execution platform. Other parts exist once for each target CPU.
        for_execution = (["tools"] if row["host_tools"] else []) + (["headers", ROOT] if row["is_compiler"] else [])
        for part in [part for part in row["parts"] if not variant.is_cross or part in for_execution]:
            name = component + "_" + part
            own_patches = {patch: owner for patch, owner in patches.items() if part == ROOT or (owner, part) == (component, "headers")}
            part_repository(name = "cudapin_" + name + variant.suffix, part = name, patches = own_patches, plan = "@{}//:version.bzl".format(plan))

# buildifier: disable=unnamed-macro
def declare_repositories(
        *,
        clang = "",
        gcc = "",
        glibc = "",
        lock = None,
        locked = False,
        rules_cuda = False,
        rules_ml_toolchain = False,
        toolkits = [],
        overrides = [],
        patches = {},
        tool_urls = {},
        tool_sha256 = {},
        **versions):
    """Declares the repositories, for the module extension and for WORKSPACE alike.

    Args:
      clang: `auto` or a major version, to register a pinned clang as the C++ toolchain of every toolkit. It uses the pinned gcc's libraries.
      gcc: `auto` or a major version, to register a pinned gcc as the C++ toolchain of every toolkit.
      glibc: That compiler's C library, such as `2.17`.
      lock: The lock's label. By default `cudapin.lock` in the workspace, if it is there.
      locked: Fail unless the lock pins everything.
      rules_cuda: Also declare `@cuda`, with that project's labels and toolchain.
      rules_ml_toolchain: Serve that project's toolchains, and select on its flags.
      toolkits: Results of `cudapin_toolkit`.
      overrides: Results of `cudapin_override`.
      patches: Labels of patches for the headers, by component. They are applied with -p1.
      tool_urls: The binary's URL, by CPU: `x86_64` or `aarch64`.
      tool_sha256: The binary's digest, by CPU.
      **versions: The default toolkit's version of each product whose variable is not set, such as `cuda = "13.0.2"`.
    """
    host_compiler = {"clang": str(clang).strip(), "gcc": str(gcc).strip(), "glibc": glibc.strip()}
    toolkits = [toolkit | host_compiler for toolkit in [cudapin_toolkit(DEFAULT_TOOLKIT, **versions)] + toolkits]
    names = [toolkit["name"] for toolkit in toolkits]
    for index, name in enumerate(names):
        if name in names[:index]:
            fail("cudapin: there is already a toolkit called {}; choose another name".format(repr(name)))
    patches = {patch: _short_name(component) for component, labels in patches.items() for patch in labels}
    settings = {"lock": lock, "locked": locked, "overrides": overrides}

    declare_tools(urls = tool_urls, sha256 = tool_sha256)
    cc_symbols_repository(name = "cudapin_cc")
    commands_repository(name = "cudapin_commands", toolkits = json.encode(toolkits), **settings)
    selector_repository(name = "cudapin_selector", toolkits = json.encode(toolkits))
    registry_repository(name = "cudapin_gcc", toolkits = json.encode(toolkits))
    manifest_repository(name = "cuda_manifest")
    for component, row in COMPONENTS.items():
        facade_repository(name = row["repository"], component = component, rules_ml_toolchain = rules_ml_toolchain)
    plan_repository(name = EMPTY_PLAN, exec_cpu = "x86_64", rules_ml_toolchain = rules_ml_toolchain, target_cpu = "x86_64", toolkit = "null")
    for toolkit in toolkits:
        for variant in variants(toolkit["name"]):
            _declare_variant(toolkit, variant, patches, settings, rules_ml_toolchain)
    if rules_cuda:
        rules_cuda_repository(name = "cuda", rules_ml_toolchain = rules_ml_toolchain, toolkits = names)

# buildifier: disable=unnamed-macro
def cudapin_repositories(**arguments):
    """Sets cudapin up in a WORKSPACE.

    Args:
      **arguments: Those of `declare_repositories`.
    """
    declare_repositories(**arguments)
    native.register_toolchains(str(Label("//bazel/private/facade:all")), "@cudapin_gcc//:all")
