"""A generated folder, whose files are unknown while Bazel analyses."""

def _folder(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run_shell(command = "touch {}/kernel.cu".format(folder.path), outputs = [folder])
    return [DefaultInfo(files = depset([folder]))]

folder = rule(_folder)
