"""The actions that run nvcc."""

load("@cudapin_cc//:defs.bzl", "cc")

_COMPILE_ACTION = "c++-compile"

# The headers of CUDA 13 need C++17, and Bazel 7's own toolchain asks for C++14.
_OLD_STANDARDS = ["98", "03", "0x", "11", "1y", "14", "1z"]
_DRAFT_STANDARDS = {"2a": "20", "2b": "23"}

def _host_option(flag):
    """nvcc splits this option's value at commas, removes one level of escapes, and hands the rest to a shell."""
    if [c for c in flag.elems() if not c.isalnum() and c not in "-_=./:+~@"]:
        flag = "'" + flag.replace("'", "'\\''") + "'"
        for special in ["\\", ",", '"']:
            flag = flag.replace(special, "\\" + special)
    return "-Xcompiler=" + flag

def _standard(host_flags, copts):
    """nvcc parses the source itself, so it has to be told the C++ standard that the host's flags name."""
    if [flag for flag in copts if flag.startswith(("-std", "--std"))]:
        return []
    years = ["17"] + [flag.rpartition("+")[2] for flag in host_flags if flag.startswith("-std=") and "++" in flag]
    return ["-std=c++" + ("17" if years[-1] in _OLD_STANDARDS else _DRAFT_STANDARDS.get(years[-1], years[-1]))]

def nvcc_command(ctx, cuda_toolchain, cc_toolchain, features, context, use_pic, copts, host_copts):
    """What all of one target's nvcc actions have in common.

    Args:
      ctx: The rule context.
      cuda_toolchain: The toolchain of //bazel:toolchain_type.
      cc_toolchain: The C++ toolchain, which gives the host compiler and its flags.
      features: Its feature configuration.
      context: The compilation context, which gives headers, search paths and defines.
      use_pic: Whether to compile position-independent code.
      copts: Options for nvcc.
      host_copts: Options for the host compiler.

    Returns:
      A value for `run_nvcc`.
    """
    variables = cc.cc_common.create_compile_variables(
        cc_toolchain = cc_toolchain,
        feature_configuration = features,
        include_directories = context.includes,
        preprocessor_defines = context.defines,
        quote_include_directories = context.quote_includes,
        system_include_directories = depset(transitive = [context.system_includes, getattr(context, "external_includes", depset())]),
        use_pic = use_pic,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + host_copts,
    )
    action = {"action_name": _COMPILE_ACTION, "feature_configuration": features}

    # nvcc preprocesses device code with the host compiler too, so these flags reach both sides.
    host_flags = cc.cc_common.get_memory_inefficient_command_line(variables = variables, **action)
    flags = ["-ccbin", cc.cc_common.get_tool_for_action(**action), "--objdir-as-tempdir"] + _standard(host_flags, copts)
    flags += [_host_option(flag) for flag in host_flags if flag != "-c" and not flag.startswith("-std=")]
    flags += ["-g", "-G"] if ctx.var["COMPILATION_MODE"] == "dbg" else []
    return struct(
        env = cc.cc_common.get_environment_variables(variables = variables, **action),
        flags = flags + copts,
        inputs = depset(transitive = [cuda_toolchain.files, cc_toolchain.all_files, context.headers]),
        nvcc = cuda_toolchain.nvcc,
    )

def run_nvcc(ctx, command, mnemonic, message, flags, sources, output, other_inputs = []):
    """Adds an action that turns `sources` into the object file `output`.

    Args:
      ctx: The rule context.
      command: The result of `nvcc_command`.
      mnemonic: The action's kind.
      message: What Bazel shows while it runs.
      flags: Options for this action alone.
      sources: The files on the command line.
      output: The object file.
      other_inputs: Files that the sources include.
    """
    ctx.actions.run(
        arguments = [ctx.actions.args().add_all(command.flags + flags).add_all(sources).add("-o", output)],
        env = command.env,
        executable = command.nvcc,
        inputs = depset(sources + other_inputs, transitive = [command.inputs]),
        mnemonic = mnemonic,
        outputs = [output],
        progress_message = message,
        toolchain = Label("//bazel:toolchain_type"),
        # The host compiler finds the assembler on PATH, as it does in C++ actions.
        use_default_shell_env = True,
    )
