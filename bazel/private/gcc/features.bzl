"""The features that a build can ask of a pinned toolchain. Bazel ignores one that is not defined, so what is lacking is too."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "feature_set", "flag_group", "flag_set")

CXX = ["c++-compile", "c++-header-parsing", "linkstamp-compile"]
COMPILE = CXX + ["assemble", "c-compile", "preprocess-assemble"]
LINK = ["c++-link-dynamic-library", "c++-link-executable", "c++-link-nodeps-dynamic-library"]

# For ThinLTO, Bazel runs each link once before, to plan the work.
LINK_AND_INDEX = LINK + ["lto-index-for-dynamic-library", "lto-index-for-executable", "lto-index-for-nodeps-dynamic-library"]

SANITIZERS = {"asan": "address", "lsan": "leak", "tsan": "thread", "ubsan": "undefined"}

# Only fetches the libraries of the sanitizers and of profiling.
RUNTIMES_FEATURE = "compiler_rt"

_SOURCES = ["c-compile", "c++-compile", "c++-header-parsing"]
_USE_CLANG = 'set clang = "auto" in cudapin.configure'

# Abseil and others ask for these in their BUILD files, and expect gcc to go without. So only the command line is refused.
_LACKING_CHECKS = {"clang": ["header_modules", "use_header_modules"], "gcc": ["header_modules", "layering_check", "use_header_modules", "use_module_maps"]}

def flags(actions, words, **conditions):
    """A `flag_set` with one group."""
    return flag_set(actions = actions, flag_groups = [flag_group(flags = words, **conditions)])

def _refused(reasons):
    """Features that stop the analysis of any target that has them. Bazel prints what two enabled features both provide."""
    messages = {name: "\n\ncudapin: error: {}\nhint: {}\n\n".format(*reason) for name, reason in reasons.items()}
    return [feature(name = "pinned_toolchain", enabled = True, provides = messages.values())] + [feature(name = name, provides = [text]) for name, text in messages.items()]

def _sanitizer(name):
    options = ["-fsanitize=" + SANITIZERS[name], "-fno-sanitize-recover=all"]
    return feature(name = name, flag_sets = [flags(COMPILE, options), flags(LINK_AND_INDEX, options + ["-fsanitize-link-c++-runtime"])])

def _thin_lto():
    index = [action for action in LINK_AND_INDEX if action not in LINK]
    return feature(name = "thin_lto", flag_sets = [
        flags(["c-compile", "c++-compile"] + LINK_AND_INDEX, ["-flto=thin"]),
        flags(["c-compile", "c++-compile"], ["-fthin-link-bitcode=%{lto_indexing_bitcode_file}"], expand_if_available = "lto_indexing_bitcode_file"),
        flags(index, ["-Wl,--thinlto-index-only%{thinlto_optional_params_file}", "-Wl,--thinlto-emit-imports-files"]),
        flags(index, ["-Wl,--thinlto-prefix-replace=%{thinlto_prefix_replace}"]),
        flags(index, ["-Wl,--thinlto-object-suffix-replace=%{thinlto_object_suffix_replace}"], expand_if_available = "thinlto_object_suffix_replace"),
        flags(index, ["-Wl,--lto-obj-path=%{thinlto_merged_object_file}"], expand_if_available = "thinlto_merged_object_file"),
        flags(["lto-backend"], ["-c", "-fthinlto-index=%{thinlto_index}", "-o", "%{thinlto_output_object_file}", "-xir", "%{thinlto_input_bitcode_file}"]),
    ])

def _layering_check():
    return [
        feature(name = "module_maps", enabled = True),
        feature(name = "use_module_maps", requires = [feature_set(["module_maps"])], flag_sets = [
            flags(_SOURCES, ["-fmodule-name=%{module_name}", "-fmodule-map-file=%{module_map_file}", "-Xclang", "-fno-cxx-modules"]),
        ]),
        feature(name = "layering_check", implies = ["use_module_maps"], flag_sets = [
            flags(_SOURCES, ["-fmodules-strict-decluse", "-Wprivate-header"]),
            flags(_SOURCES, ["-fmodule-map-file=%{dependent_module_map_files}"], iterate_over = "dependent_module_map_files"),
        ]),
    ]

def optional_features(compiler, has_runtimes):
    """The features that a build can ask for.

    Args:
      compiler: `gcc` or `clang`.
      has_runtimes: Whether clang's libraries for the sanitizers are among the toolchain's files.

    Returns:
      A list of features.
    """

    # Bazel wants an output from parsing a header. These options write one that is all but empty.
    mark_parsed = ["--serialize-diagnostics" if compiler == "clang" else "-aux-info", "%{output_file}"]
    features = [feature(name = name) for name in ["compiler_param_file", "prefer_pic_for_opt_binaries"]] + [
        feature(name = "external_include_paths", flag_sets = [
            flags(COMPILE, ["-isystem", "%{external_include_paths}"], expand_if_available = "external_include_paths", iterate_over = "external_include_paths"),
        ]),
        feature(name = "generate_linkmap", flag_sets = [flags(LINK, ["-Wl,-Map=%{output_execpath}.map"], expand_if_available = "output_execpath")]),
        feature(name = "parse_headers", flag_sets = [flags(["c++-header-parsing"], mark_parsed)]),
        # This is enabled, but applies only with `--fission`.
        feature(name = "per_object_debug_info", enabled = True, flag_sets = [
            flags(COMPILE + ["lto-backend"], ["-g", "-gsplit-dwarf"], expand_if_available = "per_object_debug_info_file"),
        ]),
        feature(name = "set_soname", flag_sets = [flags(LINK, ["-Wl,-soname,%{runtime_solib_name}"], expand_if_available = "runtime_solib_name")]),
        feature(name = "treat_warnings_as_errors", flag_sets = [flags(COMPILE, ["-Werror"]), flags(LINK, ["-Wl,--fatal-warnings"])]),
    ]
    lacks = lambda name: "the pinned {} lacks the feature {}".format(compiler, name)
    reasons = {name: (lacks(name), "leave it out, or register a toolchain that has it") for name in ["hwasan", "msan"]}
    if compiler == "gcc":
        reasons |= {name: (lacks(name), _USE_CLANG) for name in SANITIZERS.keys() + ["supports_start_end_lib", "thin_lto"]}

        # Bazel's own version of this feature asks for an index that GNU ld cannot write.
        return features + [feature(name = "fission_support")] + _refused(reasons)
    features += [_thin_lto()] + _layering_check()
    if has_runtimes:
        return features + [_sanitizer(name) for name in SANITIZERS] + _refused(reasons)
    cause = "a target has the feature {}, but the sanitizers are fetched only for a build that names one"
    reasons |= {name: (cause.format(name), "add --features={}, which fetches them and changes nothing else".format(RUNTIMES_FEATURE)) for name in SANITIZERS}
    return features + _refused(reasons)

def refuse_lacking_checks(compiler, features):
    """Fails if the features of the command line include a check that this compiler cannot make."""
    for name in [name for name in features if name in _LACKING_CHECKS[compiler]]:
        hint = "leave out --features=" + name + ("" if name in _LACKING_CHECKS["clang"] else ", or " + _USE_CLANG)
        fail("\n\ncudapin: error: the pinned {} lacks the feature {}\nhint: {}\n".format(compiler, name, hint))

def _uses_runtimes(ctx):
    options = [option for option in ctx.fragments.cpp.linkopts if option.startswith(("-fsanitize", "-fprofile", "-fcs-profile", "--coverage"))]
    features = [name for name in ctx.features if name in SANITIZERS or name == RUNTIMES_FEATURE]
    return [config_common.FeatureFlagInfo(value = str(bool(options or features or ctx.configuration.coverage_enabled)))]

uses_runtimes = rule(_uses_runtimes, doc = "Whether the command line asks for a sanitizer or for profiling.", fragments = ["cpp"])
