"""The public repositories: `@cuda_manifest`, and one for each component, such as `@cuda_nccl`."""

load("//bazel/private:tables.bzl", "COMPONENTS")
load("//bazel/private:text.bzl", "call", "load_statement", "write_build_file")
load("//bazel/private/compat:rules_ml_toolchain.bzl", "needs_compiler_in_place")
load("//bazel/private/repos:part.bzl", "ROOT", "write_part")
load("//bazel/private/repos:protocol.bzl", "reproducible")
load("//bazel/private/repos:variants.bzl", "DEFAULT_TOOLKIT", "load_time_plan")
load(":routes.bzl", "MANIFEST_ROUTES", "component_routes")

def _default_plan(ctx):
    """A file of the plan that is read at load time, when no other toolkit can be chosen yet."""
    return Label("@{}//:version.bzl".format(load_time_plan(ctx, DEFAULT_TOOLKIT)))

def _copy_from_plan(ctx, folder, files):
    for file in files:
        source = ctx.path(_default_plan(ctx)).dirname.get_child(folder, file)
        ctx.file(file, ctx.read(source, watch = "yes"), executable = False)

def _write_labels(ctx, routes, macro, **arguments):
    # Bazel takes a rule only from a global of a .bzl file.
    symbols = {route: route.replace("-", "_") for route in routes}
    rules = "".join(["{} = forwarding_rule({})\n".format(symbol, repr(route)) for route, symbol in symbols.items()])
    table = ", ".join(["{}: {}".format(repr(route), symbol) for route, symbol in symbols.items()])
    text = "{}\n{}\nRULES = {{{}}}\n".format(load_statement(Label(":forward.bzl"), "forwarding_rule"), rules, table)
    ctx.file("rules.bzl", text, executable = False)
    loads = [load_statement(Label(":labels.bzl"), macro), load_statement(":rules.bzl", "RULES")]
    write_build_file(ctx, "", loads, [call(macro, **arguments).replace("(\n", "(\n    rules = RULES,\n", 1)])

def _manifest_repository(ctx):
    _copy_from_plan(ctx, ".", ["manifest.json", "requirements.txt", "version.bzl"])
    _write_labels(ctx, MANIFEST_ROUTES, "manifest_labels")
    return reproducible(ctx)

manifest_repository = repository_rule(_manifest_repository, doc = "What the build is made from.")

def _facade_repository(ctx):
    component = ctx.attr.component
    holds_files = (
        COMPONENTS[component]["is_compiler"] and ctx.attr.rules_ml_toolchain and needs_compiler_in_place(ctx) and
        write_part(ctx, _default_plan(ctx).repo_name, component + "_" + ROOT, {})
    )
    _copy_from_plan(ctx, component, ["version.bzl", "version.txt"])
    _write_labels(ctx, component_routes(component), "component_labels", component = component, holds_files = holds_files)
    return reproducible(ctx)

facade_repository = repository_rule(
    _facade_repository,
    doc = "A component's public labels.",
    attrs = {
        "component": attr.string(mandatory = True, doc = "A key of `COMPONENTS`."),
        "rules_ml_toolchain": attr.bool(doc = "Serve that project's toolchains."),
    },
)
