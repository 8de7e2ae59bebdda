"""Command-line flags, without a dependency on Skylib."""

FlagInfo = provider("The value of a flag.", fields = ["value"])

def _flag(ctx):
    if ctx.attr.values and ctx.build_setting_value not in ctx.attr.values:
        fail("cudapin: --@cudapin//{}:{} is {}; use {}".format(ctx.label.package, ctx.label.name, repr(ctx.build_setting_value), " or ".join(ctx.attr.values)))
    return [FlagInfo(value = ctx.build_setting_value)]

_ATTRS = {
    "scope": attr.string(default = "universal", doc = "Tells Bazel 9 that the flag also holds for tools, as it does in Bazel 7."),
    "values": attr.string_list(doc = "The values that are allowed. Empty allows any."),
}

string_flag = rule(_flag, attrs = _ATTRS, build_setting = config.string(flag = True))
string_list_flag = rule(_flag, attrs = _ATTRS, build_setting = config.string_list(flag = True, repeatable = True))
_bool_flag = rule(_flag, attrs = _ATTRS, build_setting = config.bool(flag = True))

def switch(name, default, setting):
    """A boolean flag, and a setting that holds when it is true.

    Args:
      name: The flag.
      default: Its value unless the command line gives one.
      setting: The name of the `config_setting`.
    """
    _bool_flag(name = name, build_setting_default = default)
    native.config_setting(name = setting, flag_values = {":" + name: "True"})
