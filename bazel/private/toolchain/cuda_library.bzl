"""The rules behind `cuda_library` and `cuda_objects`. macros.bzl declares them, with the targets that they read."""

load("@cudapin_cc//:defs.bzl", "cc")
load("//bazel/private:flags.bzl", "FlagInfo")
load(":actions.bzl", "CUDA_TOOLCHAIN", "object_file")
load(":archs.bzl", "names_lto")
load(":clang.bzl", "check_clang")
load(":compile.bzl", "compile_source", "declared_headers")
load(":compile_commands.bzl", "CudaSourcesInfo")
load(":device_link.bzl", "OwnCodeInfo", "code_below_aspect", "device_link", "libraries_below", "link_symbol")
load(":lto.bzl", "libnvvm_for")
load(":twin.bzl", "HEADER_EXTENSIONS", "LINK_SOURCE", "SOURCE_EXTENSIONS", "UNSUPPORTED_FEATURES", "twin_commands")

_CC_TOOLCHAIN = Label("@bazel_tools//tools/cpp:toolchain_type")

# rules_cuda gives `linkopts` to nvcc. The host's linker would take some of these for options of its own.
_DEVICE_LINK_OPTIONS = ("-Xnvlink", "--nvlink-options", "-Xptxas", "-dlto", "--dlink-time-opt", "-gencode", "--generate-code")

_ObjectsInfo = provider(
    "What a `cuda_objects` target leaves to the library above it.",
    fields = {
        "linker_inputs": "Those of its dependencies, without its own archive.",
        "units": "A result of `_compile` for it, and for each `cuda_objects` target below it.",
    },
)

def _dependencies(ctx):
    deps = ctx.attr.deps + ctx.attr.implementation_deps + [ctx.attr._runtime]
    return [dep for dep in deps if cc.CcInfo in dep and dep.label != ctx.attr.interface.label]

def _prepare(ctx):
    """Returns what the target's actions have in common."""
    for dep in _dependencies(ctx):
        if OutputGroupInfo in dep and hasattr(dep[OutputGroupInfo], "rdc_objects") and not hasattr(dep[OutputGroupInfo], "lib"):
            fail("cudapin: {} is rules_cuda's cuda_objects; load that rule from @cudapin//bazel:defs.bzl too".format(dep.label), attr = "deps")
    for file in ctx.files.srcs:
        if file.is_directory and file.extension not in HEADER_EXTENSIONS:
            fail("cudapin: {} is a folder; name each source, or move a folder of headers to hdrs".format(file.short_path), attr = "srcs")
    cuda, cc_toolchain = ctx.toolchains[CUDA_TOOLCHAIN], ctx.toolchains[_CC_TOOLCHAIN].cc
    features = cc.cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = cc_toolchain,
        requested_features = [feature for feature in ctx.features if feature not in UNSUPPORTED_FEATURES],
        unsupported_features = ctx.disabled_features + UNSUPPORTED_FEATURES,
    )
    sources = [file for file in ctx.files.srcs if file.extension in SOURCE_EXTENSIONS]
    use_pic, commands = twin_commands(ctx.attr.twin, sources + [ctx.file._link_source], ctx.attr._host_copts[FlagInfo].value)
    archs = ";".join(ctx.attr.archs) or ctx.attr._archs[FlagInfo].value.strip() or ",".join(cuda.archs)
    headers = [file for file in ctx.files.srcs if file.extension not in SOURCE_EXTENSIONS]
    variables = cc.cc_common.create_compile_variables(cc_toolchain = cc_toolchain, feature_configuration = features)
    uses_clang = ctx.attr._compiler[FlagInfo].value == "clang"
    if uses_clang:
        check_clang(cc_toolchain)
    inputs = depset(headers + ctx.files.additional_compiler_inputs + [ctx.file._object_symbol], transitive = [ctx.attr.twin[cc.CcInfo].compilation_context.headers])
    return struct(
        archs = archs,
        cc_toolchain = cc_toolchain,
        commands = commands,
        copts = ctx.attr._copts[FlagInfo].value,
        ctx = ctx,
        cuda = cuda,
        declared = declared_headers(ctx, cc_toolchain, cuda, depset(transitive = [inputs, commands[ctx.file._link_source].inputs])),
        env = cc.cc_common.get_environment_variables(action_name = "c++-compile", feature_configuration = features, variables = variables),
        features = features,
        headers = headers,
        inputs = inputs,
        sources = sources,
        use_pic = use_pic,
        uses_clang = uses_clang,
        uses_lto = names_lto(archs),
    )

def _compile(build, kinds):
    """Compiles the sources as `whole` programs for the device, as `relocatable` code, or in both ways."""
    objects, notes = {"relocatable": [], "whole": []}, {"relocatable": [], "whole": []}
    for kind in kinds:
        for index, source in enumerate(build.sources):
            # Each object has a folder of its own, since two sources may share a name and nvcc keeps its temporary files there.
            output = object_file(build, "{}{}/{}".format(kind[0], index, source.basename.rpartition(".")[0]))
            objects[kind].append(output)
            notes[kind].extend(compile_source(build, source, output, kind == "relocatable"))
    libnvvm = [file for file in build.ctx.files._libnvvm if file.basename.startswith("libnvvm.so")]
    return struct(
        label = build.ctx.label,
        libnvvm = libnvvm[0] if libnvvm else None,
        notes = struct(relocatable = tuple(notes["relocatable"]), whole = tuple(notes["whole"])),
        relocatable = tuple(objects["relocatable"]),
        whole = tuple(objects["whole"]),
    )

def _static_library(build, archive):
    return cc.cc_common.create_library_to_link(actions = build.ctx.actions, cc_toolchain = build.cc_toolchain, feature_configuration = build.features, static_library = archive)

def _archive(build, name, objects, alwayslink = False):
    """Returns a library to link, and its files."""
    ctx = build.ctx
    if not objects:
        archive = ctx.actions.declare_file("lib{}.a".format(name))
        ctx.actions.write(archive, "!<arch>\n")
        return _static_library(build, archive), [archive]
    _, outputs = cc.cc_common.create_linking_context_from_compilation_outputs(
        actions = ctx.actions,
        alwayslink = alwayslink,
        cc_toolchain = build.cc_toolchain,
        compilation_outputs = cc.cc_common.create_compilation_outputs(objects = depset(objects), pic_objects = depset(objects if build.use_pic else [])),
        disallow_dynamic_library = True,
        feature_configuration = build.features,
        name = name,
    )
    library = outputs.library_to_link
    return library, [file for file in [library.static_library, library.pic_static_library] if file]

def _linker_inputs_below(ctx):
    inputs = [dep[_ObjectsInfo].linker_inputs if _ObjectsInfo in dep else dep[cc.CcInfo].linking_context.linker_inputs for dep in _dependencies(ctx)]
    return depset(transitive = inputs, order = "topological")

def _units_below(ctx):
    return depset(transitive = [dep[_ObjectsInfo].units for dep in _dependencies(ctx) if _ObjectsInfo in dep])

def _own_linker_input(ctx, libraries, flags = []):
    """Holds the libraries together with `linkopts`, since `cc_shared_library` ignores options that come alone."""
    interface = ctx.attr.interface
    expanded = [each for each in interface[cc.CcInfo].linking_context.linker_inputs.to_list() if each.owner == interface.label]
    linkopts = [flag for each in expanded for flag in each.user_link_flags]
    for option in [option for option in linkopts if option.startswith(_DEVICE_LINK_OPTIONS)]:
        fail("cudapin: {} is an option of nvcc; move it to device_linkopts".format(option), attr = "linkopts")
    return cc.cc_common.create_linker_input(
        additional_inputs = depset([file for each in expanded for file in each.additional_inputs]),
        libraries = depset(libraries),
        owner = ctx.label,
        user_link_flags = linkopts + flags,
    )

def _providers(build, files, notes, own_inputs, inputs_below):
    ctx, interface = build.ctx, build.ctx.attr.interface
    linker_inputs = depset(own_inputs, transitive = [inputs_below], order = "topological")

    # Public headers may include private ones.
    private = cc.CcInfo(compilation_context = cc.cc_common.create_compilation_context(headers = depset(build.headers)))
    exported = cc.cc_common.merge_cc_infos(direct_cc_infos = [interface[cc.CcInfo]], cc_infos = [private]) if build.headers else interface[cc.CcInfo]
    return [
        DefaultInfo(files = depset(files), runfiles = interface[DefaultInfo].default_runfiles),
        cc.CcInfo(compilation_context = exported.compilation_context, linking_context = cc.cc_common.create_linking_context(linker_inputs = linker_inputs)),
        cc.CcSharedLibraryHintInfo(attributes = ["interface"], owners = [ctx.label]),
        CudaSourcesInfo(commands = {source: build.commands[source] for source in build.sources}, copts = build.copts, cuda = build.cuda, inputs = build.inputs),
        coverage_common.instrumented_files_info(ctx, dependency_attributes = ["interface"], metadata_files = list(notes), source_attributes = ["srcs"]),
    ]

def _cuda_library(ctx):
    build = _prepare(ctx)
    below = libraries_below(ctx.attr.deps + ctx.attr.implementation_deps)
    archived = {label: None for library in below for label in library.targets}
    adopted = [unit for unit in _units_below(ctx).to_list() if unit.label not in archived]
    is_relocatable = ctx.attr.rdc or build.uses_lto or any([unit.libnvvm for unit in adopted])
    kind = "relocatable" if is_relocatable else "whole"
    units = [_compile(build, [kind])] + adopted
    objects = [file for unit in units for file in getattr(unit, kind)]
    notes = [file for unit in units for file in getattr(unit.notes, kind)]
    own = OwnCodeInfo(
        libnvvm = ([unit.libnvvm for unit in units if unit.libnvvm and unit.relocatable] + [None])[0],
        relocatable = tuple(objects if is_relocatable else []),
        targets = tuple([unit.label for unit in units]),
    )
    inputs_below = _linker_inputs_below(ctx)
    relocatable_below = [library for library in below if library.relocatable]
    has_link = is_relocatable and (objects or relocatable_below)
    if not objects and not has_link:
        return _providers(build, [], [], [_own_linker_input(ctx, [])], inputs_below) + [own]

    library, archives = _archive(build, ctx.label.name, objects, ctx.attr.alwayslink)
    if not has_link:
        return _providers(build, archives, notes, [_own_linker_input(ctx, [library])], inputs_below) + [own]

    # The link refers to all the objects, and GNU ld does not go back to an earlier archive, so this one repeats them.
    linked = device_link(build, [own] + relocatable_below, inputs_below)
    link_library, link_archives = _archive(build, ctx.label.name + ".device", [linked] + objects)

    # A library that joins others must supply the link even if the program calls only those.
    joins = not objects or len(relocatable_below) > 1
    own_inputs = [
        _own_linker_input(ctx, [library], ["-Wl,--undefined=" + link_symbol(ctx.label)] if joins else []),
        # `cc_shared_library` links the first library on each path whole. With another owner, the link is never that one.
        cc.cc_common.create_linker_input(owner = ctx.attr.interface.label, libraries = depset([link_library, _static_library(build, build.cuda.device_runtime)])),
    ]
    return _providers(build, archives + link_archives, notes, own_inputs, inputs_below) + [own]

def _cuda_objects(ctx):
    build = _prepare(ctx)

    # Only the kind that some library takes is ever built.
    unit = _compile(build, ["relocatable", "whole"])
    info = _ObjectsInfo(linker_inputs = _linker_inputs_below(ctx), units = depset([unit], transitive = [_units_below(ctx)]))

    # A C++ rule cannot take the objects, so to it this is a library without relocatable code.
    libraries = [_archive(build, ctx.label.name, unit.whole)[0]] if unit.whole else []
    inputs_below = depset(transitive = [dep[cc.CcInfo].linking_context.linker_inputs for dep in _dependencies(ctx)], order = "topological")
    return _providers(build, unit.relocatable, unit.notes.whole, [_own_linker_input(ctx, libraries)], inputs_below) + [info]

_ATTRS = {
    "additional_compiler_inputs": attr.label_list(allow_files = True),
    "archs": attr.string_list(),
    "deps": attr.label_list(allow_files = True, aspects = [code_below_aspect]),
    "implementation_deps": attr.label_list(aspects = [code_below_aspect]),
    "interface": attr.label(doc = "A `cc_library` with all that dependents see: headers, defines, link options, data and `deps`."),
    # `--compile_one_dependency` looks only at attributes with this flag.
    "srcs": attr.label_list(allow_files = ["." + extension for extension in SOURCE_EXTENSIONS + HEADER_EXTENSIONS], flags = ["DIRECT_COMPILE_TIME_INPUT"]),
    "twin": attr.label(doc = "See twin.bzl."),
    "_archs": attr.label(default = "//bazel:archs"),
    "_check_headers": attr.label(allow_single_file = True, default = ":header_check"),
    "_compiler": attr.label(default = "//bazel:compiler"),
    "_copts": attr.label(default = "//bazel:copts"),
    "_host_copts": attr.label(default = "//bazel:host_copts"),
    "_libnvvm": attr.label(default = libnvvm_for),
    "_link_source": attr.label(allow_single_file = True, default = LINK_SOURCE),
    "_object_symbol": attr.label(allow_single_file = True, default = ":object_symbol"),
    "_runtime": attr.label(default = "//bazel:runtime"),
}

# `exec_properties` can name the groups of the C++ rules. `cuda_test` hands its own to its library.
_EXEC_GROUPS = {"cpp_link": exec_group(toolchains = [_CC_TOOLCHAIN]), "test": exec_group()}

cuda_library = rule(
    _cuda_library,
    attrs = _ATTRS | {"alwayslink": attr.bool(), "rdc": attr.bool()},
    exec_groups = _EXEC_GROUPS,
    fragments = ["cpp"],
    provides = [cc.CcInfo],
    toolchains = [_CC_TOOLCHAIN, CUDA_TOOLCHAIN],
)

cuda_objects = rule(
    _cuda_objects,
    attrs = _ATTRS,
    exec_groups = _EXEC_GROUPS,
    fragments = ["cpp"],
    provides = [cc.CcInfo],
    toolchains = [_CC_TOOLCHAIN, CUDA_TOOLCHAIN],
)
