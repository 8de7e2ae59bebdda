"""Declares every repository. Nothing is fetched until a build uses it."""

load(":files.bzl", "facade_repository", "part_repository")
load(":plan.bzl", "plan_repository")
load(":tables.bzl", "COMPONENTS", "PRODUCTS")
load(":tool.bzl", "tool_repository")

_PARTS = ["headers", "tools", "libs", "static", "stubs"]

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

def _short_name(component):
    for name, row in COMPONENTS.items():
        if row["repository"] and component in [name, row["repository"]]:
            return name
    fail("cudapin: there is no component {}; use one of {}".format(repr(component), ", ".join(COMPONENTS)))

# buildifier: disable=unnamed-macro
def cudapin_repositories(
        *,
        lock = None,
        locked = False,
        rules_ml_toolchain = False,
        overrides = [],
        patches = {},
        tool_urls = {},
        tool_sha256 = {},
        **versions):
    """Declares `@cuda_manifest` and a repository for each component.

    Args:
      lock: The lock's label. By default `cudapin.lock` in the workspace, if it is there.
      locked: Fail unless the lock pins everything.
      rules_ml_toolchain: Serve that project's toolchains, and select on its flags.
      overrides: Results of `cudapin_override`.
      patches: Labels of patches for the headers, by component. They are applied with -p1.
      tool_urls: The binary's URL, by host CPU: `x86_64` or `aarch64`.
      tool_sha256: The binary's digest, by host CPU.
      **versions: Each product's version for when its variable is not set, such as `cuda = "13.0.2"`.
    """
    for name in versions:
        if name not in PRODUCTS:
            fail("cudapin: there is no argument {}; the products are {}".format(name, ", ".join(PRODUCTS)))
    patches = {_short_name(component): labels for component, labels in patches.items()}
    tool_repository(name = "cudapin_tool", urls = tool_urls, sha256 = tool_sha256)
    plan_repository(
        name = "cuda_manifest",
        defaults = {product.upper(): version for product, version in versions.items()},
        lock = lock,
        locked = locked,
        overrides = overrides,
    )
    for name, row in COMPONENTS.items():
        if not row["repository"]:
            continue
        root_patches = {label: component for component, labels in patches.items() for label in labels}
        facade_repository(
            name = row["repository"],
            component = name,
            patches = root_patches if row.get("toolkit_root") and not rules_ml_toolchain else {},
            rules_ml_toolchain = rules_ml_toolchain,
        )
        for part in _PARTS:
            part_repository(
                name = "cudapin_{}_{}".format(name, part),
                component = name,
                part = part,
                patches = patches.get(name, []) if part == "headers" else [],
            )
