"""The options of the pinned gcc and clang. Bazel adds those that every toolchain for Linux has, such as `-I` and rpaths."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "env_entry", "env_set", "feature", "feature_set", "flag_group", "flag_set", "tool_path", "with_feature_set")
load("@cudapin_cc//:defs.bzl", "cc")
load(":features.bzl", "COMPILE", "CXX", "LINK", "LINK_AND_INDEX", "RUNTIMES_FEATURE", "flags", "optional_features", "refuse_lacking_checks")
load(":scripts.bzl", "LINK_ONLY")

_RPATHS = "runtime_library_search_directories"

def _in_mode(mode, actions, words):
    return flag_set(actions = actions, flag_groups = [flag_group(flags = words)], with_features = [with_feature_set([mode])])

def _gcc_flags():
    return struct(compile = ["-fno-canonical-system-headers"], libraries = [], link = [])

def _clang_flags(gcc_folder, root, runtimes):
    common = ["--no-default-config", "--gcc-install-dir=" + gcc_folder]

    # Without the libraries, the linker's error names the way to get them.
    resources = runtimes[0].path.rpartition("/lib/linux/")[0] if runtimes else "to_fetch_this_build_with_--features=" + RUNTIMES_FEATURE

    # gcc's `specs` drop unused sections and link these libraries too. GNU ld keeps a section that a `__start_` symbol names.
    link = ["-fuse-ld=lld", "-resource-dir=" + resources, "-L{}/gcc/lib".format(root), "-Wl,--gc-sections,-z,nostart-stop-gc"]
    return struct(compile = common, libraries = ["-lpthread", "-ldl", "-lrt", "-lutil"], link = common + link)

def _default_features(root, own):
    return [feature(name = name) for name in ["dbg", "dynamic_linking_mode", "fastbuild", "opt"]] + [
        # There is no `supports_dynamic_linker`. With it, each library of a test would have its own default resource of std::pmr.
        feature(name = "supports_pic", enabled = True),
        feature(name = "gcc_quoting_for_param_files", enabled = True),
        feature(name = "archive_param_file", enabled = True),
        # Bazel puts the feature of this name before its own, and so before the libraries and the user's options.
        feature(name = "default_compile_flags", enabled = True, flag_sets = [
            # The compiler would otherwise follow the sandbox's links, and name its files by this machine's paths.
            flags(COMPILE + LINK_AND_INDEX + ["lto-backend"], ["-no-canonical-prefixes"]),
            flags(COMPILE, own.compile + ["-fstack-protector", "-Wall", "-fno-omit-frame-pointer"]),
            flags(COMPILE, ["-Wno-builtin-macro-redefined"] + ['-D__{}__="redacted"'.format(name) for name in ["DATE", "TIME", "TIMESTAMP"]]),
            _in_mode("dbg", COMPILE, ["-g"]),
            _in_mode("opt", COMPILE, ["-D_FORTIFY_SOURCE=1", "-DNDEBUG"]),
            _in_mode("opt", COMPILE + ["lto-backend"], ["-O2", "-ffunction-sections", "-fdata-sections"]),
            flags(CXX, ["-std=c++17"]),
            flags(["c++-header-parsing"], ["-xc++-header", "-fsyntax-only"]),
            _in_mode("static_link_cpp_runtimes", LINK_AND_INDEX, ["-L{}/{}".format(root, LINK_ONLY)]),
            # As with Bazel's own toolchain, a library in `deps` is loaded even if nothing calls it.
            flags(LINK_AND_INDEX, own.link + ["-Wl,--no-as-needed", "-Wl,-z,relro,-z,now"]),
            flags(LINK_AND_INDEX, ["-Xlinker", "-rpath", "-Xlinker", "$ORIGIN/%{" + _RPATHS + "}"], expand_if_available = _RPATHS, iterate_over = _RPATHS),
            # GNU ld would look for what a shared library itself needs, which Bazel does not give to a link.
            flags(["c++-link-executable", "lto-index-for-executable"], ["-Wl,--allow-shlib-undefined"]),
        ]),
        feature(name = "default_link_libs", enabled = True, flag_sets = [
            flags(LINK_AND_INDEX, ["-Wl,--push-state,--as-needed", "-lstdc++", "-lm"] + own.libraries + ["-Wl,--pop-state"]),
        ]),
        # Despite its name, this gives a test the shared C++ runtime in its runfiles, so that a remote worker needs none.
        feature(name = "static_link_cpp_runtimes", enabled = True, requires = [feature_set(["dynamic_linking_mode"])]),
        # With that feature, Bazel's own versions of these two write rpaths that glibc cannot read, and link a second unwinder.
        feature(name = _RPATHS),
        feature(name = "static_libgcc"),
        # nvcc gets this environment, and loads libgcc_s.
        feature(name = "own_libgcc", enabled = True, env_sets = [env_set(["c++-compile"], [env_entry("LD_LIBRARY_PATH", root + "/gcc/lib")])]),
        feature(name = "shared_libstdcxx", flag_sets = [flags(LINK, ["-L{}/gcc/shared".format(root)])]),
    ]

def _toolchain_config(ctx):
    root, triple, clang = ctx.label.workspace_root, ctx.attr.triple, ctx.attr.clang
    compiler = "clang" if clang else "gcc"
    refuse_lacking_checks(compiler, ctx.features)
    gcc_folder = "{}/gcc/lib/gcc/{}/{}".format(root, triple, ctx.attr.gcc)
    own = _clang_flags(gcc_folder, root, ctx.files.runtimes) if clang else _gcc_flags()
    features = _default_features(root, own) + optional_features(compiler, bool(ctx.files.runtimes))
    return cc.cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        abi_libc_version = "glibc",
        abi_version = "gcc",
        builtin_sysroot = "{}/gcc/{}/sysroot".format(root, triple),
        compiler = compiler,
        cxx_builtin_include_directories = [gcc_folder, "%sysroot%/usr/include"] + ([root + "/clang/lib/clang"] if clang else []),
        features = features + ([feature(name = "supports_start_end_lib", enabled = True)] if clang else []),
        host_system_name = "linux",
        target_cpu = "k8" if triple.startswith("x86_64") else "aarch64",
        target_libc = "glibc",
        target_system_name = triple,
        tool_paths = [tool_path(name, path) for name, path in (ctx.attr.tools | ctx.attr.replaced_tools).items()],
        toolchain_identifier = "cudapin-{}-{}-{}".format(compiler, clang or ctx.attr.gcc, triple),
    )

toolchain_config = rule(
    _toolchain_config,
    doc = "The configuration of the compiler in this repository.",
    attrs = {
        "clang": attr.string(doc = "clang's version, if that is the compiler."),
        "gcc": attr.string(mandatory = True, doc = "gcc's version."),
        "replaced_tools": attr.string_dict(doc = "Those of `tools` that are other programs in this configuration."),
        "runtimes": attr.label(doc = "clang's libraries for the sanitizers, or no files."),
        "tools": attr.string_dict(mandatory = True, doc = "The path of each program, by Bazel's name for it."),
        "triple": attr.string(mandatory = True, doc = "What starts the names of gcc's programs."),
    },
)
