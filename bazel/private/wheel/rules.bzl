"""`cuda_requirements` and `cuda_audit_test`. Both follow the toolkit that the wheel is built with."""

load("//bazel/private:tables.bzl", "COMPONENTS")
load("//bazel/private:text.bzl", "shell_word")
load("//bazel/private/toolchain:macros.bzl", "requires_cuda")
load(":toolkit.bzl", "WheelFactsInfo")

_FACTS = attr.label(default = ":facts")

def _cuda_requirements(ctx):
    known = ctx.attr._facts[WheelFactsInfo].requirements
    for name in ctx.attr.components:
        if name not in COMPONENTS:
            fail("cudapin: there is no component {}; use one of {}".format(repr(name), ", ".join(known or COMPONENTS)), attr = "components")
        if known and name not in known:
            cure = "give its product a version, or use one of " + ", ".join(known)
            fail("cudapin: in this toolkit, no wheel has shared libraries of {}; {}".format(name, cure), attr = "components")
    lines = {line + "\n": None for name in ctx.attr.components for line in known.get(name, [])}
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.write(output, "".join(sorted(lines)))
    return [DefaultInfo(files = depset([output]))]

cuda_requirements = rule(
    _cuda_requirements,
    doc = "A file for `py_wheel`'s `requires_file`, with one requirement on each line. It is empty with no CUDA version.",
    attrs = {
        "components": attr.string_list(mandatory = True, doc = "What the wheel links, such as `nccl`. What those need is added."),
        "_facts": _FACTS,
    },
)

def _audit(ctx):
    wheels = [file for file in ctx.files.wheel if file.extension == "whl"]
    if not wheels:
        fail("cudapin: {} gives no .whl file".format(ctx.attr.wheel.label), attr = "wheel")

    # `with_toolkit` says which toolkit the wheel was built with.
    manifest = (ctx.attr.wheel if WheelFactsInfo in ctx.attr.wheel else ctx.attr._facts)[WheelFactsInfo].manifest
    words = ["./" + ctx.file._binary.short_path, "audit"] + ["./" + wheel.short_path for wheel in wheels] + ["--manifest", manifest.short_path]
    words += ["--preloaded=" + name for name in ctx.attr.preloaded] + ["--provided-by=" + name for name in ctx.attr.provided_by]
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, '#!/bin/sh\nexec {} "$@"\n'.format(" ".join([shell_word(word) for word in words])), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(wheels + [manifest, ctx.file._binary]))]

_cuda_audit_test = rule(
    _audit,
    test = True,
    attrs = {
        "preloaded": attr.string_list(),
        "provided_by": attr.string_list(),
        "wheel": attr.label(allow_files = True, mandatory = True),
        "_binary": attr.label(allow_single_file = True, default = "@cudapin_tool//:cudapin"),
        "_facts": _FACTS,
    },
)

def cuda_audit_test(name, wheel, preloaded = [], provided_by = [], size = "small", target_compatible_with = [], **common):
    """Runs `cudapin audit` on a wheel, with the manifest of the toolkit that built it.

    Args:
      name: The test's name.
      wheel: A target that gives a .whl file, or a `with_toolkit` around one.
      preloaded: Components that the package loads before its own extensions.
      provided_by: Requirements, such as `torch`, that bring and load NVIDIA's libraries.
      size: As for any test.
      target_compatible_with: As for any rule. With no CUDA version, the test is always incompatible.
      **common: Attributes that every test has, such as `tags`.
    """
    _cuda_audit_test(
        name = name,
        preloaded = preloaded,
        provided_by = provided_by,
        size = size,
        target_compatible_with = target_compatible_with + requires_cuda(),
        wheel = wheel,
        **common
    )
