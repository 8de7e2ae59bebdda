"""Writes the version, and the compiler's path as the real rule works it out."""

def _cuda_nvcc_feature(ctx):
    output = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(output, "{} {}/{}".format(ctx.attr.version, ctx.attr.bin.label.workspace_root, ctx.attr.bin.label.name))
    return [DefaultInfo(files = depset([output]))]

cuda_nvcc_feature = rule(
    _cuda_nvcc_feature,
    attrs = {"bin": attr.label(allow_single_file = True), "enabled": attr.bool(), "version": attr.string()},
)
