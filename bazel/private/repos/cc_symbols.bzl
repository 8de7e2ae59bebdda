"""`@cudapin_cc//:defs.bzl`: the C++ providers, wherever this Bazel and this rules_cc keep them."""

load("//bazel/private:text.bzl", "load_statement")

# Built into Bazel 7 and 8. Bazel 9 has them only in rules_cc.
_BUILT_IN_FILES = {
    "CcInfo": "cc/common:cc_info.bzl",
    "CcSharedLibraryHintInfo": "cc/common:cc_shared_library_hint_info.bzl",
    "cc_common": "cc/common:cc_common.bzl",
}

def _cc_symbols_repository(ctx):
    features = {"FeatureInfo": "cc:cc_toolchain_config_lib.bzl"}

    # `repo_metadata` came with Bazel 8.3, whose rules_cc has all these files.
    files = features | (_BUILT_IN_FILES if hasattr(ctx, "repo_metadata") else {})
    loads = [load_statement("@rules_cc//" + file, symbol) for symbol, file in files.items()]
    fields = ["{0} = {0}".format(symbol) for symbol in features | _BUILT_IN_FILES]
    ctx.file("defs.bzl", "".join(loads) + "\ncc = struct({})\n".format(", ".join(fields)), executable = False)
    ctx.file("BUILD.bazel", "", executable = False)

cc_symbols_repository = repository_rule(_cc_symbols_repository, doc = "A struct `cc` of C++ symbols.")
