"""A CUDA library's twin is a `cc_library` with the same sources and attributes, which is analysed but never built.

Its command lines are Bazel's own answer to how each source is compiled: with the toolchain's flags, `--copt`,
`--per_file_copt`, the search paths, and every option expanded and split. The real commands are made from them.
"""

SOURCE_EXTENSIONS = ["c", "c++", "cc", "cpp", "cu", "cxx"]
HEADER_EXTENSIONS = ["cuh", "h", "h++", "hh", "hpp", "hxx", "inc", "inl", "ipp", "tcc"]

# Stands for the source that nvcc compiles in a device link.
LINK_SOURCE = Label(":device_link.cc")

# These need files that only Bazel's own compile actions have.
UNSUPPORTED_FEATURES = [
    "compiler_param_file",
    "header_modules",
    "layering_check",
    "module_maps",
    "parse_headers",
    "per_object_debug_info",
    "serialized_diagnostics_file",
    "thin_lto",
    "use_header_modules",
]

# In the twin's `copts`, the options for each program follow a word with this start.
_SECTION = "-DCUDAPIN_OPTIONS_FOR="

def twin_copts(cuda, ptxas, device_link, host):
    """The `copts` that carry the options for these four through the twin."""
    return [_SECTION + "cuda"] + cuda + [_SECTION + "ptxas"] + ptxas + [_SECTION + "device_link"] + device_link + [_SECTION + "host"] + host

def _read_command(action, sources, host_copts):
    options = {"cuda": [], "device_link": [], "host": [], "ptxas": []}
    argv, section, source, is_value = action.argv, "host", None, False
    for before, word in zip(argv, argv[1:]):
        if word.startswith(_SECTION):
            section = word.removeprefix(_SECTION)
            options[section].extend(host_copts if section == "host" else [])
        elif section != "host":
            options[section].append(word)
        elif before == "-c" and word in sources:
            source = sources[word]
        elif is_value or word in ["-MF", "-o"]:
            is_value = not is_value
        elif word not in ["-c", "-MD"] and not word.startswith("-frandom-seed="):
            options["host"].append(word)
    has_coverage = any([file.extension == "gcno" for file in action.outputs.to_list()])
    return source, struct(compiler = argv[0], has_coverage = has_coverage, inputs = action.inputs, **options)

def twin_commands(twin, sources, host_copts):
    """Reads how the twin would be compiled.

    Args:
      twin: The `cc_library`.
      sources: Its sources.
      host_copts: Options that precede the target's own for the host compiler.

    Returns:
      Whether the code is position-independent, and for each source its host `compiler`, the `inputs` that this needs,
      whether it `has_coverage`, and the options for `host`, `cuda`, `ptxas` and `device_link`.
    """

    def making(suffix):
        return [
            action
            for action in twin.actions
            if action.mnemonic == "CppCompile" and any([file.path.endswith(suffix) for file in action.outputs.to_list()])
        ]

    # Position-independent code serves programs and shared libraries alike, so each source is compiled once.
    pic_actions = making(".pic.o")
    by_path = {file.path: file for file in sources}
    commands = dict([_read_command(action, by_path, host_copts) for action in pic_actions or making(".o")])
    for source in sources:
        if source not in commands:
            fail("cudapin: the C++ toolchain does not compile {} with `-c FILE`, as gcc and clang do".format(source.short_path))
    return bool(pic_actions), commands

def _twin_sources(ctx):
    return [DefaultInfo(files = depset([file for file in ctx.files.srcs if file.extension in SOURCE_EXTENSIONS]))]

twin_sources = rule(
    _twin_sources,
    doc = "Leaves out headers, since a `cc_library` refuses some of their names.",
    attrs = {"srcs": attr.label_list(allow_files = True, doc = "Sources and headers.")},
)
