"""The scripts that a pinned toolchain has in Bazel, beside the files that it has in a tree."""

# A folder of linker scripts, and the program that stands in for gcc's dwp.
LINK_ONLY = "link_only"
NO_DWP = "no_dwp"

_NO_DWP_SCRIPT = """\
#!/bin/sh
echo 'cudapin: error: the pinned gcc has no dwp, so it cannot pack the .dwo files of --fission
hint: a debugger reads them as they are; for a .dwp file, set clang = "auto" in cudapin.configure' >&2
exit 1
"""

def _shorten_linker_scripts(ctx):
    """Makes glibc's scripts name files without a folder. Through a sandbox's link, ld would take `/lib64` for the machine's."""
    for folder in ctx.path("gcc").readdir(watch = "no"):
        for name in ["libc.so", "libm.a", "libm.so", "libpthread.so"]:
            path = folder.get_child("sysroot/usr/lib64", name)
            text = ctx.read(path, watch = "no") if path.exists else ""
            if text.startswith("/* GNU ld script"):
                ctx.delete(path)
                words = [word.rpartition("/")[2] if word.startswith(("/lib", "/usr/")) else word for word in text.split(" ")]
                ctx.file(path, " ".join(words), executable = False)

def write_scripts(ctx):
    """Writes them into the repository that holds the folder `gcc`.

    Args:
      ctx: The repository context.
    """
    _shorten_linker_scripts(ctx)
    ctx.file(NO_DWP, _NO_DWP_SCRIPT)

    # Bazel also links a test with the runtime in its runfiles. These lead the linker to what every other link takes.
    for file, option in {"libgcc_s.so.1": "-lgcc_s", "libstdc++.so.6": "-lstdc++"}.items():
        ctx.file(LINK_ONLY + "/" + file, "INPUT({})\n".format(option), executable = False)
