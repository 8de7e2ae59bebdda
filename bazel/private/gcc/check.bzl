"""Notices that a compiler is pinned, but that Bazel has chosen the machine's compiler. A module cannot put its toolchains first."""

load("@cudapin_cc//:defs.bzl", "cc")

_CC_TOOLCHAIN = Label("@bazel_tools//tools/cpp:toolchain_type")

# What Bazel and rules_cc call the toolchain that they find on the machine.
_DETECTED = "local"

def _is_in_use(ctx):
    if ctx.toolchains[_CC_TOOLCHAIN].cc.toolchain_id == _DETECTED:
        cause = "a compiler is pinned, but the machine's own C++ toolchain is registered before it"

        # A running server does not notice that only the order of the dependencies has changed.
        cure = 'in MODULE.bazel, move bazel_dep(name = "cudapin") above rules_cc and every other dependency that registers one, then run `bazel shutdown`'
        fail("\n\ncudapin: error: {}\nhint: {}\n".format(cause, cure))
    return [cc.CcInfo()]

is_in_use = rule(_is_in_use, doc = "An empty library. With a pinned compiler, all of NVIDIA's depend on it.", toolchains = [_CC_TOOLCHAIN])
