"""The `cc_toolchain` of a fetched gcc, and the files that each kind of action needs."""

load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load(":config.bzl", "gcc_config")

def gcc_toolchain(name, triple, version):
    """Declares the toolchain, in the package that holds the folder `gcc`.

    Args:
      name: The name of the `cc_toolchain`.
      triple: What starts the names of the programs, such as `x86_64-conda-linux-gnu`.
      version: gcc's version.
    """
    own, sysroot = "gcc/lib/gcc/{}/{}".format(triple, version), "gcc/{}/sysroot".format(triple)

    def group(group_name, programs, patterns = [], exclude = []):
        # binutils load this library.
        patterns = ["gcc/bin/{}-{}".format(triple, program) for program in programs] + [folder + "/libzstd.so.1" for folder in ["gcc/lib", "gcc/{}/lib".format(triple)]] + patterns
        native.filegroup(name = group_name, srcs = native.glob(patterns, exclude = exclude))
        return ":" + group_name

    driver = [own + "/*specs", "gcc/libexec/**", "gcc/{}/bin/as".format(triple)]
    compiler = group("compiler", ["gcc", "cpp"], driver + ["gcc/lib/libgcc_s.so.1", own + "/include*/**", sysroot + "/usr/include/**"])
    libraries = ["gcc/lib/*", "gcc/shared/*", own + "/*", sysroot + "/lib*/*", sysroot + "/usr/lib*/*"]
    linker = group("linker", ["ar", "gcc"], driver + libraries + ["gcc/{}/bin/ld*".format(triple)], exclude = ["gcc/libexec/**/cc1*"])
    binutils = group("binutils", ["ar", "nm", "objcopy", "objdump", "strip"], ["gcc/lib/bfd-plugins/*"])
    gcov = group("gcov", ["gcov"])
    native.filegroup(name = "all_files", srcs = [binutils, compiler, gcov, linker])
    native.filegroup(name = "nothing")

    gcc_config(name = name + ".config", triple = triple, version = version)
    cc_toolchain(
        name = name,
        all_files = ":all_files",
        ar_files = binutils,
        as_files = compiler,
        compiler_files = compiler,
        coverage_files = gcov,
        dwp_files = ":nothing",
        linker_files = linker,
        objcopy_files = binutils,
        strip_files = binutils,
        supports_param_files = True,
        toolchain_config = name + ".config",
    )
