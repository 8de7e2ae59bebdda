"""`cuda_library`: compiles CUDA sources with nvcc, for C++ rules to link."""

load("@cudapin_cc//:defs.bzl", "cc")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel/private:flags.bzl", "FlagInfo")
load(":archs.bzl", "gencode_flags")
load(":nvcc.bzl", "nvcc_command", "run_nvcc")

_CC_TOOLCHAIN = Label("@bazel_tools//tools/cpp:toolchain_type")
_CUDA_TOOLCHAIN = Label("//bazel:toolchain_type")

_SOURCES = ["c", "cc", "cpp", "cu", "cxx"]
_HEADERS = ["cuh", "h", "hh", "hpp", "hxx", "inc", "inl"]

# These need outputs or module maps that only Bazel's own compile actions have.
_UNSUPPORTED_FEATURES = ["header_modules", "layering_check", "module_maps", "parse_headers", "per_object_debug_info", "thin_lto", "use_header_modules"]

_DeviceCodeInfo = provider(
    "Relocatable device code, for the libraries above to link with their own.",
    fields = {
        "objects": "Every object file that holds some.",
        "optional_objects": "Those of them that are not linked whole through `alwayslink`.",
    },
)

def _archive(build, name, objects, alwayslink = False):
    """Returns a static library's linking context and files."""
    objects = depset(objects)
    context, outputs = cc.cc_common.create_linking_context_from_compilation_outputs(
        actions = build.ctx.actions,
        alwayslink = alwayslink,
        cc_toolchain = build.cc_toolchain,
        compilation_outputs = cc.cc_common.create_compilation_outputs(**{"pic_objects" if build.use_pic else "objects": objects}),
        disallow_dynamic_library = True,
        feature_configuration = build.features,
        name = name,
    )
    library = outputs.library_to_link
    return struct(context = context, file = library.pic_static_library or library.static_library)

def _object_file(build, name):
    return build.ctx.actions.declare_file("_objs/{}/{}{}.o".format(build.ctx.label.name, name, ".pic" if build.use_pic else ""))

def _compile(build):
    ctx = build.ctx
    headers = [file for file in ctx.files.srcs if file.extension not in _SOURCES]
    objects = []
    for index, source in enumerate([file for file in ctx.files.srcs if file.extension in _SOURCES]):
        # Each source has a folder of its own, since two may share a name and nvcc keeps its temporary files there.
        objects.append(_object_file(build, "{}/{}".format(index, source.basename.rpartition(".")[0])))
        flags = ["-x", "cu", "-dc" if ctx.attr.rdc else "-c"]
        run_nvcc(ctx, build.command, "CudaCompile", "Compiling " + source.short_path, flags, [source], objects[-1], headers)
    return objects

def _device_link(build, objects, interface):
    """Returns an object file with the device code of `objects`, and of the prebuilt archives that they call."""
    libraries = [library for each in interface.linking_context.linker_inputs.to_list() for library in each.libraries]
    archives = [library.static_library or library.pic_static_library for library in libraries]
    runtime = build.ctx.toolchains[_CUDA_TOOLCHAIN].device_runtime
    prebuilt = [file for file in archives if file and file.is_source and file.basename != runtime.basename]
    output = _object_file(build, "device_link")
    run_nvcc(build.ctx, build.command, "CudaDeviceLink", "Linking the device code of %{label}", ["-dlink", "-L" + runtime.dirname], objects + prebuilt, output, [runtime])
    return output

def _device_runtime(build):
    ctx = build.ctx
    library = cc.cc_common.create_library_to_link(
        actions = ctx.actions,
        cc_toolchain = build.cc_toolchain,
        feature_configuration = build.features,
        static_library = ctx.toolchains[_CUDA_TOOLCHAIN].device_runtime,
    )
    return cc.cc_common.create_linking_context(linker_inputs = depset([cc.cc_common.create_linker_input(owner = ctx.label, libraries = depset([library]))]))

def _prepare(ctx):
    cuda_toolchain, cc_toolchain = ctx.toolchains[_CUDA_TOOLCHAIN], ctx.toolchains[_CC_TOOLCHAIN].cc
    features = cc.cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = cc_toolchain,
        requested_features = [feature for feature in ctx.features if feature not in _UNSUPPORTED_FEATURES],
        unsupported_features = ctx.disabled_features + _UNSUPPORTED_FEATURES,
    )

    # Position-independent code serves programs and shared libraries alike, so each source is compiled once.
    use_pic = cc_toolchain.needs_pic_for_dynamic_libraries(feature_configuration = features)
    targets = [ctx.attr.interface] + ctx.attr.local + cuda_toolchain.headers
    context = cc.cc_common.merge_compilation_contexts(compilation_contexts = [target[cc.CcInfo].compilation_context for target in targets])
    archs = ";".join(ctx.attr.archs) or ctx.attr._archs[FlagInfo].value.strip() or ",".join(cuda_toolchain.archs)
    command = nvcc_command(ctx, cuda_toolchain, cc_toolchain, features, context, use_pic, gencode_flags(archs) + ctx.attr.copts, ctx.attr.host_copts)
    return struct(ctx = ctx, cc_toolchain = cc_toolchain, command = command, features = features, use_pic = use_pic)

def _cuda_library_impl(ctx):
    build = _prepare(ctx)
    interface = ctx.attr.interface[cc.CcInfo]
    objects = _compile(build)
    below = [dep[_DeviceCodeInfo] for dep in ctx.attr.deps if _DeviceCodeInfo in dep]
    relocatable = objects if ctx.attr.rdc else []
    device_code = _DeviceCodeInfo(
        objects = depset(relocatable, transitive = [info.objects for info in below]),
        optional_objects = depset([] if ctx.attr.alwayslink else relocatable, transitive = [info.optional_objects for info in below]),
    )

    archives, runtime = [], []
    if objects and (ctx.attr.alwayslink or not ctx.attr.rdc):
        archives.append(_archive(build, ctx.label.name, objects, ctx.attr.alwayslink))
    if ctx.attr.rdc and device_code.objects:
        # This archive repeats the objects of the libraries below. The linker meets it first, and so takes all of them from
        # here, with the one device link that covers them all.
        linked = _device_link(build, device_code.objects.to_list(), interface)
        archives.append(_archive(build, ctx.label.name + ("_device" if archives else ""), device_code.optional_objects.to_list() + [linked]))
        runtime.append(_device_runtime(build))

    own = [each for context in [archive.context for archive in archives] + runtime for each in context.linker_inputs.to_list()]
    linker_inputs = depset(own, transitive = [interface.linking_context.linker_inputs], order = "topological")
    return [
        DefaultInfo(files = depset([archive.file for archive in archives]), runfiles = ctx.attr.interface[DefaultInfo].default_runfiles),
        cc.CcInfo(compilation_context = interface.compilation_context, linking_context = cc.cc_common.create_linking_context(linker_inputs = linker_inputs)),
        device_code,
    ]

_cuda_library = rule(
    _cuda_library_impl,
    attrs = {
        "alwayslink": attr.bool(),
        "archs": attr.string_list(),
        "copts": attr.string_list(),
        "deps": attr.label_list(),
        "host_copts": attr.string_list(),
        "interface": attr.label(doc = "A `cc_library` with all that dependents see: headers, defines, link options and `deps`."),
        "local": attr.label_list(doc = "A `cc_library` with the defines that only these sources see."),
        "rdc": attr.bool(),
        "srcs": attr.label_list(allow_files = ["." + extension for extension in _SOURCES + _HEADERS]),
        "_archs": attr.label(default = "//bazel:archs"),
    },
    fragments = ["cpp"],
    provides = [cc.CcInfo] if cc.CcInfo else [],
    toolchains = [_CC_TOOLCHAIN, _CUDA_TOOLCHAIN],
)

def cuda_library(
        name,
        srcs = [],
        hdrs = [],
        deps = [],
        copts = [],
        host_copts = [],
        defines = [],
        local_defines = [],
        includes = [],
        linkopts = [],
        alwayslink = False,
        archs = [],
        rdc = False,
        target_compatible_with = [],
        **common):
    """Compiles CUDA sources into a static library that C++ rules can depend on.

    Args:
      name: The target's name.
      srcs: Sources, which are all compiled as CUDA, and private headers.
      hdrs: Headers for these sources and for dependents.
      deps: C++ and CUDA libraries. The CUDA runtime is added.
      copts: Options for nvcc.
      host_copts: Options for the host compiler.
      defines: Macros for these sources and for dependents.
      local_defines: Macros for these sources alone.
      includes: Folders to search for headers, for these sources and for dependents.
      linkopts: Options for linking a program that depends on this library.
      alwayslink: Link every object file, even if nothing refers to it.
      archs: The GPUs to compile for, such as `["sm_80", "compute_90"]`. By default, `--@cudapin//bazel:archs`.
      rdc: Compile relocatable device code, and link it with that of the `cuda_library` targets below.
      target_compatible_with: As for any rule. With no CUDA version, the target is always incompatible.
      **common: Attributes that every rule has, such as `visibility`.
    """
    common["target_compatible_with"] = target_compatible_with + select({
        Label("@cudapin_selector//:lacks_cuda"): [Label("@platforms//:incompatible")],
        "//conditions:default": [],
    })

    # Real C++ rules take these attributes, so that they mean exactly what they mean in a `cc_library`.
    helper = common | {"tags": common.get("tags", []) + ["manual"], "visibility": ["//visibility:private"]}
    runtime = [Label("//bazel:runtime")]
    cc_library(name = name + ".interface", hdrs = hdrs, deps = deps + runtime, defines = defines, includes = includes, linkopts = linkopts, **helper)
    if local_defines:
        cc_library(name = name + ".local", defines = local_defines, **helper)
    _cuda_library(
        name = name,
        srcs = srcs,
        alwayslink = alwayslink,
        archs = [archs] if type(archs) == "string" else archs,
        copts = copts,
        host_copts = host_copts,
        interface = name + ".interface",
        local = [name + ".local"] if local_defines else [],
        rdc = rdc,
        deps = deps,
        **common
    )
