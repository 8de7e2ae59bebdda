"""`cuda_library`, `cuda_objects`, `cuda_binary` and `cuda_test`.

Real C++ rules take most of their attributes, so that these mean exactly what they mean in a `cc_library`.
"""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":cuda_library.bzl", _cuda_library = "cuda_library", _cuda_objects = "cuda_objects")
load(":twin.bzl", "LINK_SOURCE", "SOURCE_EXTENSIONS", "UNSUPPORTED_FEATURES", "twin_copts", "twin_sources")

# The lists of a library, beside those that every rule has.
_LISTS = [
    "additional_compiler_inputs",
    "additional_linker_inputs",
    "archs",
    "copts",
    "data",
    "defines",
    "deps",
    "device_linkopts",
    "hdrs",
    "host_copts",
    "host_defines",
    "host_linkopts",
    "host_local_defines",
    "implementation_deps",
    "includes",
    "linkopts",
    "local_defines",
    "ptxasopts",
    "srcs",
    "textual_hdrs",
]
_PREFIXES = ["include_prefix", "strip_include_prefix"]
_LIBRARY_ONLY = ["alwayslink", "rdc"]

# These can name groups of actions, which only the rules that build something have.
_EXECUTION = ["exec_group_compatible_with", "exec_properties"]

# The attributes that only `cc_binary` or `cc_test` has.
_PROGRAM_ONLY = [
    "args",
    "dynamic_deps",
    "env",
    "env_inherit",
    "flaky",
    "link_extra_lib",
    "linkshared",
    "linkstatic",
    "local",
    "malloc",
    "output_licenses",
    "shard_count",
    "size",
    "stamp",
    "timeout",
]

# The compiler includes these in every source, whatever the runtime is.
_COMPILER_HEADERS = Label("//bazel/private/toolchain:headers")

def requires_cuda():
    """A value for `target_compatible_with` that makes Bazel skip a target with no CUDA version, or on a platform that has no CUDA."""
    return select({Label("@cudapin_selector//:lacks_cuda"): [Label("@platforms//:incompatible")], "//conditions:default": []})

def _without(attributes, names):
    return {name: value for name, value in attributes.items() if name not in names and value != None}

def _only(attributes, names):
    return {name: value for name, value in attributes.items() if name in names and value != None}

def _with_lists(attributes):
    """Rules take a tuple for a list, but the two cannot be added."""
    return {name: list(value) if type(value) == "tuple" else value for name, value in attributes.items()}

def _union(first, second):
    """A label may be in two attributes, but not twice in one."""
    if type(first) != "list" or type(second) != "list":
        return first + second
    known = {native.package_relative_label(label): None for label in first}
    return first + [label for label in second if native.package_relative_label(label) not in known]

def _private(common):
    return common | {"tags": common.get("tags", []) + ["manual"], "visibility": ["//visibility:private"]}

def _disabling(common, features):
    return common | {"features": common.get("features", []) + ["-" + feature for feature in features]}

def _declare_twin(name, lists, interface, helper):
    # A source that is named directly keeps its own label, which `--per_file_copt` may match.
    is_plain = type(lists.srcs) == "list"
    named = [src for src in lists.srcs if str(src).rpartition(".")[2] in SOURCE_EXTENSIONS] if is_plain else []
    others = [src for src in lists.srcs if src not in named] if is_plain else lists.srcs

    # For these extensions, `--compile_one_dependency` prefers any `cc_library`. It does not look behind an alias.
    for index, src in enumerate(list(named)):
        if str(src).endswith((".c", ".cc")):
            named[index] = "{}.source{}".format(name, index)
            native.alias(name = named[index], actual = src, **_only(helper, ["compatible_with", "tags", "target_compatible_with", "testonly", "visibility"]))
    twin_sources(name = name + ".sources", srcs = others + [LINK_SOURCE], **helper)

    # An option can name any file of `srcs`, `data` or a dependency with $(location).
    cc_library(
        name = name + ".twin",
        srcs = named + [name + ".sources"],
        additional_compiler_inputs = lists.additional_compiler_inputs,
        copts = twin_copts(lists.copts, lists.ptxasopts, lists.device_linkopts, lists.host_copts),
        data = _union(lists.data, lists.srcs),
        linkstatic = True,
        local_defines = lists.local_defines + lists.host_local_defines,
        deps = [interface] + _union(lists.deps, lists.implementation_deps) + [_COMPILER_HEADERS],
        **_disabling(helper, UNSUPPORTED_FEATURES)
    )

def _declare(rule, name, attributes):
    attributes = _with_lists(attributes)
    lists = struct(**({key: [] for key in _LISTS} | _only(attributes, _LISTS)))

    # The library is always static.
    common = _without(attributes, _LISTS + _PREFIXES + _LIBRARY_ONLY + ["licenses", "linkstatic"])
    common["target_compatible_with"] = common.get("target_compatible_with", []) + requires_cuda()
    helper = _private(_without(common, _EXECUTION))
    interface = name + ".interface"
    cc_library(
        name = interface,
        hdrs = lists.hdrs,
        additional_linker_inputs = lists.additional_linker_inputs,
        data = lists.data,
        defines = lists.defines + lists.host_defines,
        implementation_deps = lists.implementation_deps,
        includes = lists.includes,
        linkopts = lists.linkopts + lists.host_linkopts,
        textual_hdrs = lists.textual_hdrs,
        deps = lists.deps + [Label("//bazel:runtime")],
        # The host compiler cannot parse a header with device code.
        **(_disabling(helper, ["parse_headers"]) | _only(attributes, _PREFIXES + ["licenses"]))
    )
    _declare_twin(name, lists, interface, helper)
    rule(
        name = name,
        srcs = lists.srcs,
        additional_compiler_inputs = lists.additional_compiler_inputs,
        archs = [lists.archs] if type(lists.archs) == "string" else lists.archs,
        implementation_deps = lists.implementation_deps,
        interface = interface,
        twin = name + ".twin",
        # For a header, `--compile_one_dependency` takes the first rule that has the header's library in `deps`.
        deps = [interface] + lists.deps,
        **(common | _only(attributes, _LIBRARY_ONLY))
    )

def cuda_library(name, **attributes):
    """Compiles CUDA sources into a static library that C++ rules can depend on.

    It has the attributes of `cc_library` for headers, defines, dependencies, data and linking, and these of its own:

    | Attribute | Meaning |
    |---|---|
    | `copts` | Options for the CUDA compiler, which is nvcc unless `--@cudapin//bazel:compiler=clang` is given |
    | `host_copts` | Options for the host compiler |
    | `ptxasopts` | Options for ptxas |
    | `device_linkopts` | Options for nvcc's device link |
    | `host_defines`, `host_local_defines`, `host_linkopts` | Added to `defines`, `local_defines` and `linkopts` |
    | `archs` | The GPUs to compile for, such as `["sm_80", "compute_90"]` |
    | `rdc` | Whether to compile relocatable device code, so that kernels can call functions of other files |

    Args:
      name: The target's name.
      **attributes: Those of `cc_library`, and those above.
    """
    _declare(_cuda_library, name, attributes)

def cuda_objects(name, **attributes):
    """Compiles CUDA sources for the `cuda_library` above, which archives them and links their device code.

    Args:
      name: The target's name.
      **attributes: Those of `cuda_library`, but for the ones about linking.
    """
    for key in _only(attributes, ["additional_linker_inputs", "device_linkopts", "host_linkopts", "linkopts"]):
        fail("cudapin: cuda_objects links nothing; move {} to the cuda_library above it".format(key))
    _declare(_cuda_objects, name, attributes)

def _program(rule, name, attributes):
    common = _without(attributes, _LISTS + _PREFIXES + _LIBRARY_ONLY)
    cuda_library(name + ".library", **_private({"alwayslink": True} | _without(_with_lists(attributes), _PROGRAM_ONLY)))

    # The library would make it incompatible too, but only after Bazel has found a C++ toolchain for the platform.
    common["target_compatible_with"] = _with_lists(common).get("target_compatible_with", []) + requires_cuda()
    rule(name = name, deps = [name + ".library"], **(common | _only(attributes, ["data"])))

def cuda_binary(name, **attributes):
    """A program, or with `linkshared` a shared library, from CUDA sources.

    Args:
      name: The target's name.
      **attributes: Those of `cuda_library` and of `cc_binary`.
    """
    _program(cc_binary, name, attributes)

def cuda_test(name, **attributes):
    """A test from CUDA sources.

    Args:
      name: The target's name.
      **attributes: Those of `cuda_library` and of `cc_test`.
    """
    _program(cc_test, name, {"testonly": True} | attributes)
