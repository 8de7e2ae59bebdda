"""`@cudapin_<component>_<part>`: the files of one part. Only these repositories download libraries and compilers."""

load(":plan.bzl", "WITH_MANIFESTS")
load(":protocol.bzl", "reproducible", "run_tool")

# Stands for a part in the name of the compiler's root: one tree with the compiler and all that it finds relative to itself.
ROOT = "root"

def _plan_file(ctx, repository, name):
    path = ctx.path(Label("@@{}//:plans/{}.json".format(repository, name)))  # buildifier: disable=canonical-repository
    ctx.watch(path)
    return path, (json.decode(ctx.read(path)) if path.exists else None)

def write_part(ctx, plan_repository, name, patches):
    """Fills the repository with a part's files and their BUILD file.

    Args:
      ctx: The repository context.
      plan_repository: The canonical name of the variant's plan.
      name: `<component>_<part>`.
      patches: The component that each patch is for, by the patch's label.

    Returns:
      Whether this toolkit has such a part. If not, nothing is written.
    """
    path, plan = _plan_file(ctx, plan_repository, name)
    if plan and plan["needs_manifest"]:
        path, plan = _plan_file(ctx, plan_repository + WITH_MANIFESTS, name)
    if not plan:
        return False
    patches = [patch for patch, component in patches.items() if component in plan["headers_of"]]
    ctx.report_progress(plan["progress"])
    run_tool(ctx, ["files", path, "--link-mode", "auto"] + (["--unshared"] if patches else []))
    if patches:
        ctx.execute(["chmod", "-R", "u+w", "."])
    for patch in patches:
        ctx.patch(patch, strip = 1)
    return True

def _part_repository(ctx):
    # No target refers to a part that the toolkit lacks, but `bazel fetch --all` and `bazel vendor` pass by.
    if not write_part(ctx, ctx.attr.plan.repo_name, ctx.attr.part, ctx.attr.patches):
        ctx.file("BUILD.bazel", "", executable = False)
    return reproducible(ctx)

part_repository = repository_rule(
    _part_repository,
    doc = "The files of one part of one component.",
    attrs = {
        "part": attr.string(mandatory = True, doc = "`<component>_<part>`."),
        "patches": attr.label_keyed_string_dict(doc = "Each patch for headers, and the component that it is for."),
        "plan": attr.label(mandatory = True, doc = "Any file of the variant's plan."),
    },
)
