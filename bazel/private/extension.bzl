"""The tags of the module extension, which are the arguments of the WORKSPACE macro."""

load(":declare.bzl", "cudapin_override", "cudapin_repositories")
load(":tables.bzl", "PRODUCTS")

def _only_one(tags, name):
    if len(tags) > 1:
        fail("cudapin.{} is given {} times; merge them into one".format(name, len(tags)))
    return tags

def _cudapin(module_ctx):
    arguments = {"overrides": [], "patches": {}}

    # Versions and digests are the root module's choice; a dependency's tags are not read.
    for tags in [module.tags for module in module_ctx.modules if module.is_root]:
        for tag in _only_one(tags.configure, "configure"):
            arguments.update({name: getattr(tag, name) for name in PRODUCTS + ["lock", "locked", "rules_ml_toolchain"]})
        for tag in _only_one(tags.tool, "tool"):
            arguments.update(tool_urls = tag.urls, tool_sha256 = tag.sha256)
        for tag in tags.override:
            arguments["overrides"].append(cudapin_override(tag.component, tag.url, tag.sha256, tag.strip_prefix, tag.include_roots))
        for tag in tags.patch:
            arguments["patches"].setdefault(tag.component, []).extend(tag.patches)
    cudapin_repositories(**arguments)
    return module_ctx.extension_metadata(reproducible = True)

_COMPONENT = attr.string(mandatory = True, doc = "A short name, such as `cccl`.")

cudapin = module_extension(
    _cudapin,
    doc = "Declares `@cuda_manifest` and a repository for each component.",
    tag_classes = {
        "configure": tag_class({
            name: attr.string(doc = "The version when `HERMETIC_{}_VERSION` is not set.".format(name.upper()))
            for name in PRODUCTS
        } | {
            "lock": attr.label(doc = "The lock. By default `cudapin.lock` in the workspace, if it is there."),
            "locked": attr.bool(doc = "Fail unless the lock pins everything."),
            "rules_ml_toolchain": attr.bool(doc = "Serve that project's toolchains, and select on its flags."),
        }),
        "override": tag_class({
            "component": _COMPONENT,
            "include_roots": attr.string_list(doc = "Folders of a source release that together make `include/`."),
            "sha256": attr.string(mandatory = True, doc = "The archive's digest."),
            "strip_prefix": attr.string(doc = "The folder of the archive that is the component's root."),
            "url": attr.string(mandatory = True, doc = "A .whl, .zip, .tar, .tar.gz or .tar.xz."),
        }),
        "patch": tag_class({
            "component": _COMPONENT,
            "patches": attr.label_list(mandatory = True, doc = "Applied to the headers with -p1, as `a/include/nccl.h`."),
        }),
        "tool": tag_class({
            "sha256": attr.string_dict(mandatory = True, doc = "The binary's digest, by host CPU."),
            "urls": attr.string_dict(mandatory = True, doc = "The binary's URL, by host CPU: `x86_64` or `aarch64`."),
        }),
    },
)
