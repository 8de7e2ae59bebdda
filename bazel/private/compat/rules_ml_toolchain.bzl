"""What rules_ml_toolchain's C++ toolchains need beyond labels. src/emit/bazel/link.rs selects on its flags."""

load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")

_FEATURE = """
cuda_nvcc_feature(
    name = "feature",
    bin = "//nvcc:bin/nvcc",
    enabled = True,
    version = CUDA_VERSION or "0.0",
)
"""

def write_feature_package(ctx, is_enabled):
    """Writes the plan's package behind `@cuda_nvcc//:feature`, which tells those toolchains where the compiler's root is.

    Args:
      ctx: The context of a plan repository.
      is_enabled: Whether the user has asked to serve rules_ml_toolchain.
    """
    if is_enabled:
        loads = [
            load_statement("@rules_ml_toolchain//cc/cuda/features:cuda_nvcc_feature.bzl", "cuda_nvcc_feature"),
            load_statement("//:version.bzl", "CUDA_VERSION"),
        ]
        write_build_file(ctx, "rules_ml_toolchain", loads, [_FEATURE])
    else:
        reason = "this feature is for rules_ml_toolchain's toolchains; set rules_ml_toolchain = True"
        loads = [load_statement(Label("//bazel/private/facade:missing.bzl"), "unavailable_file")]
        write_build_file(ctx, "rules_ml_toolchain", loads, [call("unavailable_file", name = "feature", reason = reason)])

def needs_compiler_in_place(ctx):
    """Whether its older, non-hermetic toolchain is in use. That one runs `bin/nvcc` by its path inside `@cuda_nvcc`."""
    return ctx.getenv("USE_HERMETIC_CC_TOOLCHAIN", "1").strip() not in ["", "1"]
