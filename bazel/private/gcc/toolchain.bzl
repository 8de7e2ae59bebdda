"""The `cc_toolchain` of a fetched gcc or clang, and the files that each kind of action needs."""

load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load(":config.bzl", "toolchain_config")
load(":scripts.bzl", "LINK_ONLY", "NO_DWP")

_BINUTILS = ["ar", "nm", "objcopy", "objdump", "strip"]

def _group(name, patterns, exclude = []):
    native.filegroup(name = name, srcs = native.glob(patterns, exclude = exclude))
    return ":" + name

def _gcc(triple, own, headers, libraries):
    tools = {name: "gcc/bin/{}-{}".format(triple, name) for name in _BINUTILS + ["cpp", "gcc", "gcov", "ld"]} | {"dwp": NO_DWP}

    def programs(names):
        # binutils load this library.
        return [tools[name] for name in names] + [folder + "/libzstd.so.1" for folder in ["gcc/lib", "gcc/{}/lib".format(triple)]]

    driver = [own + "/*specs", "gcc/libexec/**", "gcc/{}/bin/as".format(triple)]
    return struct(
        binutils = _group("binutils", programs(_BINUTILS) + ["gcc/lib/bfd-plugins/*"]),
        compiler = _group("compiler", programs(["gcc", "cpp"]) + driver + headers + [own + "/include*/**"], exclude = ["gcc/libexec/**/lto1"]),
        coverage = _group("coverage", programs(["gcov"])),
        dwp = _group("dwp", [NO_DWP]),
        linker = _group("linker", programs(["ar", "gcc"]) + driver + libraries + ["gcc/{}/bin/ld*".format(triple)], exclude = ["gcc/libexec/**/cc1*"]),
        module_map = None,
        replaced_tools = {},
        tools = tools,
    )

def _clang(major, own, headers, libraries):
    llvm = lambda name: "clang/bin/llvm-{}-{}".format(name, major)
    tools = {name: llvm(name) for name in _BINUTILS + ["dwp"]} | {"llvm-" + name: llvm(name) for name in ["cov", "profdata"]}
    tools |= {"cpp": "clang/bin/clang-" + major, "gcc": "clang/bin/clang-" + major, "gcov": llvm("cov"), "ld": "clang/bin/ld.lld"}

    def programs(names):
        return [tools[name] for name in names] + ["clang/lib/*.so*"]

    _module_map(name = "system_modules", headers = _group("headers", [own + "/include/c++/**", "clang/lib/clang/*/include/**"] + headers, exclude = ["**/*.so*", "**/*.modulemap"]))

    # clang recognises gcc's folder by crtbegin.o.
    others = [own + "/crtbegin.o", "clang/lib/clang/*/include/**", "clang/lib/clang/*/share/*"]
    return struct(
        binutils = _group("binutils", programs(_BINUTILS)),
        compiler = _group("compiler", programs(["gcc"]) + headers + [own + "/include/c++/**"] + others),
        coverage = _group("coverage", programs(["llvm-cov", "llvm-profdata"])),
        dwp = _group("dwp", programs(["dwp"])),
        linker = _group("linker", programs(["ar", "gcc", "ld"]) + libraries),
        module_map = ":system_modules",
        # For LLVM's own format, Bazel 7 runs `gcov` to merge the counts.
        replaced_tools = select({Label(":uses_llvm_coverage"): {"gcov": tools["llvm-profdata"]}, "//conditions:default": {}}),
        tools = tools,
    )

def _module_map_impl(ctx):
    file = ctx.actions.declare_file(ctx.label.name + ".modulemap")
    line = '  textual header "{}%s"'.format("../" * file.path.count("/"))
    lines = ctx.actions.args().set_param_file_format("multiline").add('module "crosstool" [system] {')
    ctx.actions.write(file, lines.add_all(ctx.files.headers, format_each = line).add("}"))
    return [DefaultInfo(files = depset([file]))]

_module_map = rule(
    _module_map_impl,
    doc = "Tells `layering_check` which headers every target may include.",
    attrs = {"headers": attr.label(doc = "The toolchain's headers.")},
)

def _with_runtimes(files, runtimes):
    """The `select` has to be on the toolchain itself, since Bazel configures its files as tools, without the build's features."""
    if not runtimes:
        return files
    native.filegroup(name = files[1:] + "_with_runtimes", srcs = [files, runtimes], tags = ["manual"])
    return select({Label(":uses_runtimes"): files + "_with_runtimes", "//conditions:default": files})

def pinned_toolchain(name, triple, gcc, clang, runtimes):
    """Declares the toolchain, in the package that holds the folders `gcc` and `clang`.

    Args:
      name: The name of the `cc_toolchain`.
      triple: What starts the names of gcc's programs, such as `x86_64-conda-linux-gnu`.
      gcc: gcc's version.
      clang: clang's version, or "" if gcc is the compiler.
      runtimes: The label of clang's libraries for the sanitizers, which only a build that uses them depends on.
    """
    own, sysroot = "gcc/lib/gcc/{}/{}".format(triple, gcc), "gcc/{}/sysroot".format(triple)
    headers = ["gcc/lib/libgcc_s.so.1", sysroot + "/usr/include/**"]
    libraries = ["gcc/lib/*", "gcc/shared/*", own + "/*", sysroot + "/lib*/*", sysroot + "/usr/lib*/*", LINK_ONLY + "/*"]
    parts = _clang(clang.partition(".")[0], own, headers, libraries) if clang else _gcc(triple, own, headers, libraries)
    runtimes = runtimes if clang else None
    native.filegroup(name = "all_files", srcs = [parts.binutils, parts.compiler, parts.coverage, parts.dwp, parts.linker])
    native.filegroup(name = "nothing")
    toolchain_config(
        name = name + ".config",
        clang = clang,
        gcc = gcc,
        replaced_tools = parts.replaced_tools,
        runtimes = select({Label(":uses_runtimes"): runtimes or ":nothing", "//conditions:default": ":nothing"}),
        tools = parts.tools,
        triple = triple,
    )
    cc_toolchain(
        name = name,
        all_files = _with_runtimes(":all_files", runtimes),
        ar_files = parts.binutils,
        as_files = parts.compiler,
        compiler_files = parts.compiler,
        coverage_files = parts.coverage,
        dwp_files = parts.dwp,
        dynamic_runtime_lib = _group("shared_runtime", [own + "/libgcc_s.so.1", own + "/libstdc++.so.6"]),
        linker_files = _with_runtimes(parts.linker, runtimes),
        module_map = parts.module_map,
        objcopy_files = parts.binutils,
        static_runtime_lib = ":nothing",
        strip_files = parts.binutils,
        supports_header_parsing = True,
        supports_param_files = True,
        toolchain_config = name + ".config",
    )
