"""The small rules that facades are made of."""

def _flag(_ctx):
    return []

_bool_flag = rule(_flag, build_setting = config.bool(flag = True))

def switch(name, default, setting):
    """A boolean flag, and a `config_setting` that holds when it is true.

    Args:
      name: The flag.
      default: Its value unless the command line gives one.
      setting: The name of the `config_setting`.
    """
    _bool_flag(name = name, build_setting_default = default)
    native.config_setting(name = setting, flag_values = {":" + name: "True"})

def _forwarded_file(ctx):
    output = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = output, target_file = ctx.file.src)
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

forwarded_file = rule(
    _forwarded_file,
    doc = "A part's file under the facade's name, which is where programs look in their runfiles.",
    attrs = {"src": attr.label(allow_single_file = True, mandatory = True, doc = "The file.")},
)

def _unavailable(ctx):
    output = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.run_shell(
        outputs = [output],
        command = 'echo "$1" >&2; exit 1',
        arguments = ["cudapin: " + ctx.attr.reason],
        mnemonic = "CudaUnavailable",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

unavailable_file = rule(
    _unavailable,
    doc = "A file that loads and analyses like any other, and says why when it is built.",
    attrs = {"reason": attr.string(mandatory = True, doc = "The cause and the way out.")},
)
