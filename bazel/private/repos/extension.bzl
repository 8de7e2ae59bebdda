"""The tags of the module extension, which are the arguments of the WORKSPACE macro."""

load("//bazel/private:tables.bzl", "PRODUCTS")
load(":declare.bzl", "cudapin_override", "cudapin_toolkit", "declare_repositories")
load(":variants.bzl", "variable")

_COMPONENT = attr.string(mandatory = True, doc = "A short name, such as `cccl`.")

_CONFIGURE = {
    key: attr.string(doc = "The version when `{}` is not set.".format(product["version_variables"][0]))
    for key, product in PRODUCTS.items()
} | {
    "clang": attr.string(doc = "`auto` or a major version, to register a pinned clang as the C++ toolchain of every toolkit. It uses the pinned gcc's libraries."),
    "gcc": attr.string(doc = "`auto` or a major version, to register a pinned gcc as the C++ toolchain of every toolkit."),
    "glibc": attr.string(doc = "That compiler's C library, such as `2.17`."),
    "lock": attr.label(doc = "The lock. By default `cudapin.lock` in the workspace, if it is there."),
    "locked": attr.bool(doc = "Fail unless the lock pins everything."),
    "rules_cuda": attr.bool(doc = "Also declare `@cuda`, with that project's labels and toolchain."),
    "rules_ml_toolchain": attr.bool(doc = "Serve that project's toolchains, and select on its flags."),
}

_OVERRIDE = {
    "component": _COMPONENT,
    "include_roots": attr.string_list(doc = "Folders of a source release that together make `include/`."),
    "sha256": attr.string(mandatory = True, doc = "The archive's digest."),
    "strip_prefix": attr.string(doc = "The folder of the archive that is the component's root."),
    "url": attr.string(mandatory = True, doc = "A .whl, .zip, .tar, .tar.gz or .tar.xz."),
}

_TOOLKIT = {key: attr.string(doc = "This product's version.") for key in PRODUCTS} | {
    "compute_capabilities": attr.string(doc = "The GPUs to compile for, if they are not those of the variable."),
    "name": attr.string(mandatory = True, doc = "The value of `--@cudapin//bazel:toolkit` that selects it."),
}

def _values(tag, attributes):
    return {name: getattr(tag, name) for name in attributes}

def _only_one(tags, name):
    if len(tags) > 1:
        fail("cudapin.{} is given {} times; merge them into one".format(name, len(tags)))
    return tags

def _default_version(module_ctx, dependencies, key):
    """The version of a product that the dependencies configure, or "" if none does."""
    modules = {getattr(tag, key).strip(): module.name for module in dependencies for tag in module.tags.configure}
    modules.pop("", None)
    if len(modules) <= 1:
        return "".join(modules.keys())
    product = PRODUCTS[key]
    if not any([variable(module_ctx, name) for name in product["version_variables"] + [product["local_variable"]]]):
        wishes = ", and ".join(["{} configures {} {}".format(name, key, version) for version, name in modules.items()])
        fail('cudapin: {}; choose with cudapin.configure({} = "VERSION") in the root module'.format(wishes, key))
    return ""

def _default_toolkits(dependencies, taken):
    """The toolkits that the dependencies declare, but for those whose names the root module has taken."""
    found = {}
    for module in dependencies:
        for tag in [tag for tag in module.tags.toolkit if tag.name not in taken]:
            toolkit = cudapin_toolkit(**_values(tag, _TOOLKIT))
            owner, first = found.setdefault(tag.name, (module.name, toolkit))
            if first != toolkit:
                fail("cudapin: {} and {} declare different toolkits called {}; declare it in the root module".format(owner, module.name, repr(tag.name)))
    return [toolkit for _, toolkit in found.values()]

def _cudapin(module_ctx):
    arguments = {"patches": {}, "toolkits": []}
    dependencies = [module for module in module_ctx.modules if not module.is_root]

    # Digests, patches, the lock and the pinned compilers are the root module's choice alone.
    for tags in [module.tags for module in module_ctx.modules if module.is_root]:
        for tag in _only_one(tags.configure, "configure"):
            arguments.update(_values(tag, _CONFIGURE))
        for tag in _only_one(tags.tool, "tool"):
            arguments.update(tool_urls = tag.urls, tool_sha256 = tag.sha256)
        for tag in tags.patch:
            arguments["patches"].setdefault(tag.component, []).extend(tag.patches)
        arguments["overrides"] = [cudapin_override(**_values(tag, _OVERRIDE)) for tag in tags.override]
        arguments["toolkits"] = [cudapin_toolkit(**_values(tag, _TOOLKIT)) for tag in tags.toolkit]

    for key in PRODUCTS:
        if not arguments.get(key, "").strip():
            arguments[key] = _default_version(module_ctx, dependencies, key)
    arguments["toolkits"] += _default_toolkits(dependencies, [toolkit["name"] for toolkit in arguments["toolkits"]])
    if [tag for module in dependencies for tag in module.tags.configure if tag.rules_cuda]:
        arguments["rules_cuda"] = True
    declare_repositories(**arguments)
    return module_ctx.extension_metadata(reproducible = True)

cudapin = module_extension(
    _cudapin,
    doc = "Declares `@cuda_manifest` and a repository for each component.",
    tag_classes = {
        "configure": tag_class(_CONFIGURE, doc = "The default toolkit, and settings for all toolkits."),
        "override": tag_class(_OVERRIDE, doc = "Your own archive for a component, in every toolkit."),
        "patch": tag_class({
            "component": _COMPONENT,
            "patches": attr.label_list(mandatory = True, doc = "Applied to the headers with -p1, as `a/include/nccl.h`."),
        }, doc = "Patches for a component's headers, in every toolkit."),
        "tool": tag_class({
            "sha256": attr.string_dict(mandatory = True, doc = "The binary's digest, by CPU."),
            "urls": attr.string_dict(mandatory = True, doc = "The binary's URL, by CPU: `x86_64` or `aarch64`."),
        }, doc = "The binaries to download, in place of those that a release pins or that cargo builds from a checkout."),
        "toolkit": tag_class(_TOOLKIT, doc = "A further toolkit, beside the default one."),
    },
)
