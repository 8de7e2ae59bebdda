"""A component's repositories: the facade, and one for each part that holds the files."""

load(":tool.bzl", "download", "reproducible", "run_tool")

_DOWNLOADS = ".downloads"

_FACADE = """\
load({macros}, "facade")
{load_feature}
package(default_visibility = ["//visibility:public"])

facade(
    component = {component},
    facts = json.decode({facts}),
    feature_rule = {feature_rule},
    rules_ml_toolchain = {rules_ml_toolchain},
)
"""

_LOAD_FEATURE = 'load("@rules_ml_toolchain//cc/cuda/features:cuda_nvcc_feature.bzl", "cuda_nvcc_feature")\n'

def _plan_path(ctx, component):
    path = ctx.path(Label("@cuda_manifest//:plans/{}.json".format(component)))
    ctx.watch(path)
    return path

def _facts(ctx):
    return json.decode(ctx.read(_plan_path(ctx, ctx.attr.component)))["facade"]

def _write_files(ctx, arguments, patches):
    # Bazel 9 refetches a repository when a file's ctime changes, which every new hard link does.
    link_mode = "copy" if hasattr(ctx, "repo_metadata") else "auto"
    arguments = ["files", _plan_path(ctx, ctx.attr.component), "--link-mode", link_mode] + arguments + (["--unshared"] if patches else [])

    # Declared by @cuda_manifest only: who downloads cannot change these files.
    downloader = ctx.os.environ.get("CUDAPIN_DOWNLOADER", "").strip(" \t\r\n\"'").lower()
    if downloader not in ["", "bazel", "cudapin"]:
        fail("cudapin: CUDAPIN_DOWNLOADER is {}; use bazel or cudapin".format(repr(downloader)))
    if downloader == "bazel":
        arguments += ["--downloads", ctx.path(_DOWNLOADS)]

    # It may ask for a manifest, then for the archives that this lists, and then writes.
    ctx.report_progress("Fetching " + ctx.attr.component)
    for _ in range(3):
        wanted = run_tool(ctx, arguments)
        if not wanted:
            break
        for file in wanted:
            if not file["urls"]:
                fail("cudapin: no source gives Bazel a URL for {}; name one in CUDAPIN_SOURCES, or unset CUDAPIN_DOWNLOADER".format(file["filename"]))
            download(ctx, file["urls"], _DOWNLOADS + "/" + file["filename"], file["sha256"])
    ctx.delete(_DOWNLOADS)
    if patches:
        ctx.execute(["chmod", "-R", "u+w", "."])
    for patch in patches:
        ctx.patch(patch, strip = 1)

def _part_repository(ctx):
    facts = _facts(ctx)
    problem = facts.get("unavailable", {}).get(ctx.attr.part)
    if problem:
        # Fails when it is used, not when `bazel fetch` or `bazel vendor` passes by.
        ctx.file("BUILD.bazel", "fail({})\n".format(repr("cudapin: " + problem)), executable = False)
    elif facts["row"] and ctx.attr.part in facts["row"]["parts"]:
        _write_files(ctx, ["--part", ctx.attr.part], ctx.attr.patches)
    else:
        ctx.file("BUILD.bazel", "", executable = False)
    return reproducible(ctx)

def _facade_repository(ctx):
    facts = _facts(ctx)
    if facts["row"] and facts["is_set"] and facts["row"]["toolkit_root"] and not facts["root_problem"]:
        patches = [patch for patch, component in ctx.attr.patches.items() if component in facts["root_components"]]
        _write_files(ctx, ["--lean"] if ctx.attr.rules_ml_toolchain else [], patches)
    has_feature = ctx.attr.rules_ml_toolchain and ctx.attr.component == "nvcc"
    build = _FACADE.format(
        macros = repr(str(Label("//bazel/private:facade.bzl"))),
        load_feature = _LOAD_FEATURE if has_feature else "",
        component = repr(ctx.attr.component),
        facts = repr(json.encode(facts)),
        feature_rule = "cuda_nvcc_feature" if has_feature else "None",
        rules_ml_toolchain = ctx.attr.rules_ml_toolchain,
    )
    ctx.file("BUILD.bazel", build, executable = False)
    ctx.file("version.bzl", '"""The suffix of the main library\'s file name."""\n\nVERSION = {}\n'.format(repr(facts.get("library_suffix", ""))), executable = False)
    ctx.file("version.txt", facts.get("library_suffix", ""), executable = False)
    return reproducible(ctx)

_COMPONENT = attr.string(mandatory = True, doc = "A key of the table of components.")

part_repository = repository_rule(
    _part_repository,
    doc = "The files of one part of one component.",
    attrs = {
        "component": _COMPONENT,
        "part": attr.string(mandatory = True, doc = "headers, tools, libs, static or stubs."),
        "patches": attr.label_list(doc = "Applied with -p1."),
    },
)

facade_repository = repository_rule(
    _facade_repository,
    doc = "A component's public labels. Only the compiler's holds files.",
    attrs = {
        "component": _COMPONENT,
        "patches": attr.label_keyed_string_dict(doc = "For the compiler's root: each patch, and the component that it is for."),
        "rules_ml_toolchain": attr.bool(doc = "Serve that project's toolchains, and select on its flags."),
    },
)
