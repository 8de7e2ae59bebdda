"""`@cudapin_cc//:defs.bzl`: the C++ providers, wherever this Bazel and this rules_cc keep them.

A `load` of a missing file or symbol cannot be caught, so a repository rule looks first.
"""

load("//bazel/private:text.bzl", "load_statement")

# Built into Bazel 7 and 8. Bazel 9 has them only in rules_cc.
_BUILT_IN_FILES = {
    "CcInfo": "cc/common:cc_info.bzl",
    "CcSharedLibraryHintInfo": "cc/common:cc_shared_library_hint_info.bzl",
    "cc_common": "cc/common:cc_common.bzl",
}

def _cc_symbols_repository(ctx):
    rules_cc = ctx.path(Label("@rules_cc//cc:defs.bzl")).dirname.dirname
    loads, fields = [], []
    for symbol, file in (_BUILT_IN_FILES | {"FeatureInfo": "cc:cc_toolchain_config_lib.bzl"}).items():
        # `repo_metadata` came with Bazel 8.3, whose rules_cc has all these files.
        is_built_in = symbol in _BUILT_IN_FILES and not hasattr(ctx, "repo_metadata")
        is_loaded = not is_built_in and rules_cc.get_child(file.replace(":", "/")).exists
        if is_loaded:
            loads.append(load_statement("@rules_cc//" + file, symbol))
        fields.append("{} = {}".format(symbol, symbol if is_built_in or is_loaded else None))
    ctx.file("defs.bzl", "".join(loads) + "\ncc = struct({})\n".format(", ".join(fields)), executable = False)
    ctx.file("BUILD.bazel", "", executable = False)

cc_symbols_repository = repository_rule(_cc_symbols_repository, doc = "A struct `cc` of C++ symbols, with None for one that does not exist.")
