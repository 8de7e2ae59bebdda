"""Writes BUILD, .bzl and shell text. Every value is quoted, so text stays text."""

def shell_word(word):
    """A word that the shell takes as it is."""
    return "'" + word.replace("'", "'\\''") + "'"

def load_statement(file, *symbols):
    """A `load` of symbols from a file, given as a `Label` or a string."""
    return "load({})\n".format(", ".join([repr(word) for word in [str(file)] + list(symbols)]))

def call(function, **arguments):
    """A call with keyword arguments."""
    return "\n{}(\n{})\n".format(function, "".join(["    {} = {},\n".format(key, repr(value)) for key, value in arguments.items()]))

def write_build_file(ctx, package, loads, calls):
    """Writes a package whose targets are public.

    Args:
      ctx: The repository context.
      package: The package's folder, or "" for the root.
      loads: Results of `load_statement`.
      calls: Results of `call`.
    """
    text = "".join(loads + [call("package", default_visibility = ["//visibility:public"])] + calls)
    ctx.file((package or ".") + "/BUILD.bazel", text, executable = False)
