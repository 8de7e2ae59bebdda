"""`cuda_requirements` and `cuda_audit_test`. Both follow the toolkit that the wheel is built with."""

load("//bazel/private:flags.bzl", "FlagInfo")
load("//bazel/private:tables.bzl", "COMPONENTS")
load("//bazel/private:text.bzl", "shell_word")
load("//bazel/private/facade:routes.bzl", "route_type")
load("//bazel/private/toolchain:archs.bzl", "gencode_flags")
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
    doc = "A file for `py_wheel`'s `requires_file`, with one requirement on each line. It is empty where there is no CUDA.",
    attrs = {
        "components": attr.string_list(mandatory = True, doc = "What the wheel links, such as `nccl`. What those need is added."),
        "_facts": _FACTS,
    },
)

def _gpu_options(ctx):
    """Names the GPUs of the test or of the flag. With neither, the audit takes the toolkit's from the manifest."""
    archs = ";".join(ctx.attr.archs) or ctx.attr._archs[FlagInfo].value.strip()
    codes = [flag.rpartition("code=")[2] for flag in gencode_flags(archs, is_link = True)]
    gpus = ",".join([code for code in codes if code.startswith("sm_")])
    if not gpus:
        # Architectures that ask only for PTX still replace the toolkit's.
        return ["--any-gpu"] if archs else []
    return ["--compute-capabilities=" + gpus]

def _audit(ctx):
    wheels = [file for file in ctx.files.wheel if file.extension == "whl"]
    if not wheels:
        fail("cudapin: {} gives no .whl file".format(ctx.attr.wheel.label), attr = "wheel")

    # `with_toolkit` says which toolkit the wheel was built with.
    manifest = (ctx.attr.wheel if WheelFactsInfo in ctx.attr.wheel else ctx.attr._facts)[WheelFactsInfo].manifest
    binary = ctx.exec_groups["test"].toolchains[route_type("cudapin")].targets[0][DefaultInfo].files.to_list()[0]
    words = ["./" + binary.short_path, "audit"] + ["./" + wheel.short_path for wheel in wheels] + ["--manifest", manifest.short_path]
    words += ["--preloaded=" + name for name in ctx.attr.preloaded] + ["--provided-by=" + name for name in ctx.attr.provided_by]
    words += _gpu_options(ctx) + ["--files=" + pattern for pattern in ctx.attr.files]
    words += ["--min-driver=" + ctx.attr.min_driver] if ctx.attr.min_driver else []
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, '#!/bin/sh\nexec {} "$@"\n'.format(" ".join([shell_word(word) for word in words])), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(wheels + [manifest, binary]))]

_cuda_audit_test = rule(
    _audit,
    test = True,
    attrs = {
        "archs": attr.string_list(),
        "files": attr.string_list(),
        "min_driver": attr.string(),
        "preloaded": attr.string_list(),
        "provided_by": attr.string_list(),
        "wheel": attr.label(allow_files = True, mandatory = True),
        "_archs": attr.label(default = "//bazel:archs"),
        "_facts": _FACTS,
    },
    # The binary is for the machine that runs the test, whatever the wheel is for.
    exec_groups = {"test": exec_group(toolchains = [route_type("cudapin")])},
)

def cuda_audit_test(name, wheel, preloaded = [], provided_by = [], archs = [], min_driver = "", files = [], size = "small", target_compatible_with = [], **common):
    """Runs `cudapin audit` on a wheel, with the manifest of the toolkit that built it.

    It also fails if a file with kernels has no machine code for one of the GPUs that the build compiles for.

    Args:
      name: The test's name.
      wheel: A target that gives a .whl file, or a `with_toolkit` around one.
      preloaded: Components that the package loads before its own extensions.
      provided_by: Requirements, such as `torch`, that bring and load NVIDIA's libraries.
      archs: The GPUs to check, if the wheel's targets have `archs` of their own. The default is that of `cuda_library`:
        those of `--@cudapin//bazel:archs`, or else the toolkit's compute capabilities.
      min_driver: The oldest driver that the wheel must run on, such as `535`.
      files: Patterns for the only files of the wheel to judge, such as `*/_native.so`.
      size: As for any test.
      target_compatible_with: As for any rule. Where there is no CUDA, the test is always incompatible.
      **common: Attributes that every test has, such as `tags`.
    """
    _cuda_audit_test(
        name = name,
        archs = archs,
        files = files,
        min_driver = min_driver,
        preloaded = preloaded,
        provided_by = provided_by,
        size = size,
        target_compatible_with = target_compatible_with + requires_cuda(),
        wheel = wheel,
        **common
    )
