"""The labels of a component's public repository. They only point at parts, so loading them downloads nothing."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load(":rules.bzl", "forwarded_file", "switch", "unavailable_file")
load(":tables.bzl", "COMPONENTS")

_DRIVER = "@" + COMPONENTS["driver"]["repository"]

def _part(component, part, target):
    return "@cudapin_{}_{}//:{}".format(component, part, target)

def _setting(name, rules_ml_toolchain):
    return "@rules_ml_toolchain//common:" + name if rules_ml_toolchain else Label("//bazel:" + name)

def _if(setting, then, otherwise):
    return then if then == otherwise else select({setting: then, "//conditions:default": otherwise})

# buildifier: disable=unnamed-macro
def facade(component, facts, feature_rule, rules_ml_toolchain):
    """Declares every target of one facade.

    Args:
      component: A key of the table of components.
      facts: The `Facade` of src/output/repository.rs. Its row is None if there is no such component.
      feature_rule: rules_ml_toolchain's rule for the compiler's toolchain feature, if that is wanted.
      rules_ml_toolchain: Whether to select on that project's flags.
    """

    # That project's users count on a product with no version being empty. Otherwise using one is an error.
    is_empty = not facts["row"] or (rules_ml_toolchain and not facts["is_set"])
    row = COMPONENTS[component] if is_empty else facts["row"]
    if "headers" in row["parts"]:
        _headers(component, row, is_empty)
    for name, target in row.get("targets", {}).items():
        if is_empty:
            cc_library(name = name)
        else:
            _library(name, component, target, facts, rules_ml_toolchain)
    _files(component, row, None if is_empty else facts)
    if row.get("toolkit_root"):
        _compiler(facts, feature_rule)
    if row.get("user_mode_driver"):
        switch(name = "include_cuda_umd_libs", default = False, setting = "cuda_umd_libs")
        native.alias(name = "enable_forward_compatibility", actual = ":include_cuda_umd_libs")
    native.exports_files(["version.bzl", "version.txt"])

def _headers(component, row, is_empty):
    if is_empty:
        cc_library(name = "headers")
        native.filegroup(name = "header_list")
    for name in ["headers", "header_list"]:
        if not is_empty:
            native.alias(name = name, actual = _part(component, "headers", name))
        for group in row.get("header_groups", []):
            native.alias(name = group + "_" + name, actual = ":" + name)

def _library(name, component, target, facts, rules_ml_toolchain):
    row = facts["row"]
    is_static = _setting("is_{}_static_linking_enabled".format(row["static_flag"]), rules_ml_toolchain)
    static = [_part(component, part, name) for part in facts["static_parts"]] + [_part(other, "static", "everything") for other in row["static_needs"]]
    static += ["@zlib//:zlib"] if target["zlib"] and rules_ml_toolchain else []
    static_linkopts = target["static_linkopts"] + (["-lz"] if target["zlib"] and not rules_ml_toolchain else [])
    if target["optional"]:
        cc_library(name = name, deps = _if(is_static, static, []))
        return

    deps = [_part(component, "stubs", name)] if target["stub"] else []
    if target["shared"]:
        shared = [_part(component, "libs", name)]
        deps = _if(is_static, static if target["static"] else shared, shared)
    elif target["static"]:
        deps = static
    if target["links_driver"]:
        # The stub is in no wheel, and the runtime does not need it.
        stub = [":cuda_driver"] if rules_ml_toolchain and "stubs" not in facts["unavailable"] else []
        deps = deps + _if(_DRIVER + "//:cuda_umd_libs", [_DRIVER + "//:" + other for other in COMPONENTS["driver"]["targets"]], stub)
    deps = deps + [":" + sibling for sibling in target["siblings"]]
    deps = deps + ["@{}//:{}".format(COMPONENTS[other]["repository"], other) for other in row["needs"]]

    rpaths = ["-Wl,-rpath='$$ORIGIN/{}{}'".format(up, facts["rpath"]) for up in ["../../", "../"] if facts["rpath"] and target["shared"]]
    has_headers = "headers" in row["parts"]
    cc_library(
        name = name,
        hdrs = [":header_list"] if has_headers else [],
        deps = deps + ([":headers"] if has_headers else []),
        linkopts = _if(_setting("enable_cuda_rpath", rules_ml_toolchain), rpaths, []) + _if(is_static, static_linkopts, []),
    )

def _files(component, row, facts):
    """The targets of single files. `facts` is None for an empty component."""
    executables = row.get("executables", {})
    filegroups = row.get("filegroups", {})
    paths = {path: None for path in executables.values() + filegroups.values() + row.get("exports", [])}
    is_root = row.get("toolkit_root")
    for path in paths:
        if not facts:
            unavailable_file(name = path, reason = "{} has no {}; is HERMETIC_CUDA_VERSION set, and to a release that has it?".format(component, path))
        elif is_root and facts["root_problem"]:
            unavailable_file(name = path, reason = facts["root_problem"])
        elif is_root:
            native.exports_files([path])
        else:
            forwarded_file(name = path, src = _part(component, facts["part_of"][path], path))
    for name, path in executables.items():
        native.filegroup(name = name, srcs = [":" + path])
    for name, path in filegroups.items():
        native.filegroup(name = name, srcs = [":" + path] if facts else [])
    for other in row.get("borrows", []):
        path = COMPONENTS[other]["executables"][other]
        forwarded_file(name = path, src = "@{}//:{}".format(COMPONENTS[other]["repository"], other))
        native.filegroup(name = other, srcs = [":" + path])

def _compiler(facts, feature_rule):
    # A root that cannot be had fails with the reason. With no CUDA at all, these are empty.
    missing = [":bin/nvcc"] if facts.get("root_problem") and facts["is_set"] else []
    native.filegroup(name = "bin", srcs = native.glob(["bin/**", "nvvm/bin/**", "include/cuda.h"], allow_empty = True) + missing)
    native.filegroup(name = "toolkit", srcs = native.glob(["bin/**", "include/**", "lib/**", "lib64/**", "nvvm/**"], allow_empty = True) + missing)
    if feature_rule:
        feature_rule(name = "feature", enabled = True, bin = ":bin/nvcc", version = facts.get("cuda") or "0.0")
    else:
        unavailable_file(name = "feature", reason = "this feature is for rules_ml_toolchain's toolchains; set rules_ml_toolchain = True")
