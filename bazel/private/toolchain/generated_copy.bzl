"""A copy of a file of this module, for actions to read.

Bazel 7's sandbox hides /tmp, and with it the source files of a local module that lies there.
"""

def _generated_copy_impl(ctx):
    copy = ctx.actions.declare_file(ctx.label.name + ".copy." + ctx.file.src.extension)
    ctx.actions.expand_template(template = ctx.file.src, output = copy, is_executable = True)
    return [DefaultInfo(files = depset([copy]))]

generated_copy = rule(
    _generated_copy_impl,
    attrs = {"src": attr.label(allow_single_file = True, mandatory = True, doc = "The file.")},
    doc = "Copies a text file into the output tree.",
)
