"""The targets of the public repositories. They hold no files, so loading and querying them downloads nothing."""

load("//bazel/private:flags.bzl", "switch")
load("//bazel/private:tables.bzl", "COMPONENTS")
load(":forward.bzl", "LINKABLE_TAGS")
load(":missing.bzl", "optional_file")
load(":routes.bzl", "ROUTES")

def _served_platforms():
    return select({Label("@cudapin_selector//:is_foreign_target"): [Label("@platforms//:incompatible")], "//conditions:default": []})

# buildifier: disable=unnamed-macro
def manifest_labels(rules):
    """Declares the targets of `@cuda_manifest`.

    Args:
      rules: The forwarding rule of each route.
    """
    for route, forward in rules.items():
        for index, name in enumerate(ROUTES[route].targets):
            forward(name = name, index = index, symlink = True, target_compatible_with = _served_platforms())
    native.exports_files(["version.bzl"])

# buildifier: disable=unnamed-macro
def component_labels(component, rules, holds_files):
    """Declares the targets of one component's public repository.

    Args:
      component: A key of `COMPONENTS`.
      rules: The forwarding rule of each route.
      holds_files: Whether the compiler's root is in this repository itself.
    """
    row = COMPONENTS[component]
    single_files = row["executables"] | row["filegroups"]
    for route, forward in rules.items():
        for index, name in enumerate(ROUTES[route].targets):
            if holds_files and (name in row["files"] or name in ["bin", "toolkit"]):
                _own_files(name, row)
            elif row["is_compiler"] and name in row["exports"] + ["bin"]:
                # nvcc finds its parts relative to itself, so no link can stand for it. A filegroup can be an executable.
                forward(name = name + ".files", index = index, target_compatible_with = _served_platforms())
                native.filegroup(name = name, srcs = [name + ".files"], data = [each + ".optional" for each in single_files] if name == "bin" else [])
            else:
                forward(name = name, index = index, symlink = name in row["files"], tags = LINKABLE_TAGS, target_compatible_with = _served_platforms())

    for name, path in single_files.items():
        optional_file(name = name + ".optional", src = ":" + path)

        # A filegroup can be run as a tool only if it has exactly one file.
        native.filegroup(name = name, srcs = [":" + path if name in row["executables"] else name + ".optional"])
    for other in row["borrows"]:
        path = COMPONENTS[other]["executables"][other]
        _symlink(name = path, src = "@{}//:{}".format(COMPONENTS[other]["repository"], other))
        native.filegroup(name = other, srcs = [":" + path])
    for group in row["header_groups"]:
        for name in ["headers", "header_list"]:
            native.alias(name = group + "_" + name, actual = ":" + name)
    if row["user_mode_driver"]:
        switch(name = "include_cuda_umd_libs", default = False, setting = "cuda_umd_libs")
        native.alias(name = "enable_forward_compatibility", actual = ":include_cuda_umd_libs")
    native.exports_files(["version.bzl", "version.txt"])

def _own_files(name, row):
    if name in row["files"]:
        native.exports_files([name])
    else:
        native.filegroup(name = name, srcs = native.glob(["bin/**", "include/**", "nvvm/**"]))

def _symlink_impl(ctx):
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = ctx.file.src)
    return [DefaultInfo(files = depset([link]), runfiles = ctx.runfiles([link]))]

_symlink = rule(_symlink_impl, attrs = {"src": attr.label(allow_single_file = True, mandatory = True, doc = "The file.")})
