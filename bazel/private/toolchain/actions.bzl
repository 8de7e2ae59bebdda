"""What the actions of nvcc and of clang have in common: their outputs, command lines and environment."""

CUDA_TOOLCHAIN = Label("//bazel:toolchain_type")

# The headers of CUDA 13 need C++17, and Bazel 7's own toolchain asks for C++14.
_OLD_STANDARDS = ["98", "03", "0x", "11", "1y", "14", "1z"]
_DRAFT_STANDARDS = {"2a": "20", "2b": "23", "2c": "26"}

_OUTPUTS = "bazel-out/"

def object_file(build, name):
    """Declares an object file of the target."""
    return build.ctx.actions.declare_file("_objs/{}/{}{}.o".format(build.ctx.label.name, name, ".pic" if build.use_pic else ""))

def is_standard(flag):
    """Whether the option chooses the language's standard."""
    return flag.startswith(("-std=", "--std="))

def cxx_standard(flags):
    """The last C++ standard that these options name, such as `20`, but at least 17."""
    year = (["17"] + [flag.rpartition("+")[2] for flag in flags if is_standard(flag) and "++" in flag])[-1]
    return "17" if year in _OLD_STANDARDS else _DRAFT_STANDARDS.get(year, year)

def without_lto(flags):
    """Each object has a symbol of one name for its device code, which the host compiler's LTO would merge."""
    return flags + (["-fno-lto"] if [flag for flag in flags if flag.startswith("-flto")] else [])

def symbol_for(prefix, text):
    """A C identifier that is as unique as the text."""
    return "{}_{}_{}".format(prefix, "".join([c if c.isalnum() else "_" for c in text.elems()]), hash(text) & 0x7fffffff)

def in_configuration(word, name):
    """Puts this name in the place of the configuration's, in every path of a generated file that the word holds."""
    pieces = word.split(_OUTPUTS)
    return _OUTPUTS.join(pieces[:1] + [name + piece[piece.find("/"):] if "/" in piece else piece for piece in pieces[1:]])

def _mapped(item):
    # With path mapping, `path` differs here from what it was in the analysis. Bazel does not map text, so we do.
    if item.output.path == item.analysed_path:
        return item.words
    return [in_configuration(word, item.output.path.split("/")[1]) for word in item.words]

def _mapped_and_escaped(item):
    return [_escaped(word) for word in _mapped(item)]

def _escaped(word):
    """As gcc and clang read a file of options."""
    for special in ["\\", " ", "\t", "\n", "'", '"']:
        word = word.replace(special, "\\" + special)
    return word

def arguments(build, output, words, file_option = None):
    """Makes a part of a command line, whose paths follow Bazel's path mapping.

    Args:
      build: What the target's actions have in common.
      output: An output of the action.
      words: Text.
      file_option: If given, the words go into a file for gcc or clang, and this stands for them, with `%s` for its path.

    Returns:
      An `Args`.
    """
    args = build.ctx.actions.args()
    args.add_all([struct(analysed_path = output.path, output = output, words = words)], map_each = _mapped_and_escaped if file_option else _mapped)
    return args.set_param_file_format("multiline").use_param_file(file_option, use_always = True) if file_option else args

def action_settings(build, command):
    """The arguments of `run` and `run_shell` that every action shares."""
    return {
        # As in C++ actions, this keeps the sandbox's path out of debug information and of the names of coverage files.
        "env": build.env | {"PWD": "/proc/self/cwd"},
        # A program writes its counts beside the path that its object had, where Bazel would not look for a mapped one.
        "execution_requirements": {} if command.has_coverage else {"supports-path-mapping": ""},
        "toolchain": CUDA_TOOLCHAIN,
        "use_default_shell_env": True,
    }
