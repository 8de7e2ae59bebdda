"""The pinned gcc's options. Bazel adds those that every toolchain for Linux has, such as `-I`, `-shared` and rpaths."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "env_entry", "env_set", "feature", "flag_group", "flag_set", "tool_path", "with_feature_set")
load("@cudapin_cc//:defs.bzl", "cc")

_CXX = ["c++-compile", "c++-header-parsing", "linkstamp-compile"]
_COMPILE = _CXX + ["assemble", "c-compile", "preprocess-assemble"]
_LINK = ["c++-link-dynamic-library", "c++-link-executable", "c++-link-nodeps-dynamic-library"]

_TOOLS = ["ar", "cpp", "gcc", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]

def _flags(actions, flags, mode = None):
    return flag_set(actions = actions, flag_groups = [flag_group(flags = flags)], with_features = [with_feature_set([mode])] if mode else [])

def _features(root):
    # There is no `supports_dynamic_linker`. With it, a test would load each library as a file with its own libstdc++.
    return [feature(name = name) for name in ["dbg", "fastbuild", "opt"]] + [
        feature(name = "supports_pic", enabled = True),
        feature(name = "gcc_quoting_for_param_files", enabled = True),
        feature(name = "archive_param_file", enabled = True),
        # Bazel puts the feature of this name before its own, and so before the libraries and the user's options.
        feature(name = "default_compile_flags", enabled = True, flag_sets = [
            # gcc would otherwise follow the sandbox's links, and name its files by this machine's paths.
            _flags(_COMPILE + _LINK, ["-no-canonical-prefixes"]),
            _flags(_COMPILE, ["-fno-canonical-system-headers", "-fstack-protector", "-Wall", "-fno-omit-frame-pointer"]),
            _flags(_COMPILE, ["-Wno-builtin-macro-redefined"] + ['-D__{}__="redacted"'.format(name) for name in ["DATE", "TIME", "TIMESTAMP"]]),
            _flags(_COMPILE, ["-g"], "dbg"),
            _flags(_COMPILE, ["-O2", "-D_FORTIFY_SOURCE=1", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"], "opt"),
            _flags(_CXX, ["-std=c++17"]),
            # As with Bazel's own toolchain, a library in `deps` is loaded even if nothing calls it.
            _flags(_LINK, ["-Wl,--no-as-needed", "-Wl,-z,relro,-z,now"]),
            # GNU ld would look for what a shared library itself needs, which Bazel does not give to a link.
            _flags(["c++-link-executable"], ["-Wl,--allow-shlib-undefined"]),
        ]),
        feature(name = "default_link_libs", enabled = True, flag_sets = [_flags(_LINK, ["-Wl,--push-state,--as-needed", "-lstdc++", "-lm", "-Wl,--pop-state"])]),
        # nvcc gets this environment, and loads libgcc_s.
        feature(name = "own_libgcc", enabled = True, env_sets = [env_set(["c++-compile"], [env_entry("LD_LIBRARY_PATH", root + "/lib")])]),
        feature(name = "shared_libstdcxx", flag_sets = [_flags(_LINK, ["-L{}/shared".format(root)])]),
        feature(name = "treat_warnings_as_errors", flag_sets = [_flags(_COMPILE, ["-Werror"]), _flags(_LINK, ["-Wl,--fatal-warnings"])]),
    ]

def _gcc_config(ctx):
    root, triple = ctx.label.workspace_root + "/gcc", ctx.attr.triple
    return cc.cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        abi_libc_version = "glibc",
        abi_version = "gcc",
        builtin_sysroot = "{}/{}/sysroot".format(root, triple),
        compiler = "gcc",
        cxx_builtin_include_directories = ["{}/lib/gcc/{}/{}".format(root, triple, ctx.attr.version), "%sysroot%/usr/include"],
        features = _features(root),
        host_system_name = "linux",
        target_cpu = "k8" if triple.startswith("x86_64") else "aarch64",
        target_libc = "glibc",
        target_system_name = triple,
        tool_paths = [tool_path(name, "gcc/bin/{}-{}".format(triple, name)) for name in _TOOLS],
        toolchain_identifier = "cudapin-gcc-{}-{}".format(ctx.attr.version, triple),
    )

gcc_config = rule(
    _gcc_config,
    doc = "The configuration of the gcc in this repository.",
    attrs = {
        "triple": attr.string(mandatory = True, doc = "What starts the names of its programs."),
        "version": attr.string(mandatory = True, doc = "Its version."),
    },
)
