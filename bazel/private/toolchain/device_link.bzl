"""Device linking. Each `rdc` library links its own device code with all that is below it.

A program must take exactly one such link for each object file. So the result is an archive that nothing links whole: the
linker meets the topmost library's archive first, and then has no use for those below.
"""

load(":nvcc.bzl", "link_device_code")
load(":toolchain.bzl", "link_compiler", "wrapped")

OwnCodeInfo = provider(
    "What one `cuda_library` has archived.",
    fields = {
        "libnvvm": "That library, if the objects are for link-time optimisation.",
        "relocatable": "The object files whose device code has to be linked.",
        "targets": "The labels that its objects come from: its own, and those of `cuda_objects`.",
    },
)

_CodeBelowInfo = provider("Every `OwnCodeInfo` of a target and its dependencies.", fields = ["libraries"])

def _code_below(target, ctx):
    below = []
    for name in ["deps", "implementation_deps", "actual"]:
        value = getattr(ctx.rule.attr, name, [])
        below += [dep[_CodeBelowInfo].libraries for dep in (value if type(value) == "list" else []) if type(dep) == "Target" and _CodeBelowInfo in dep]
    return [_CodeBelowInfo(libraries = depset([target[OwnCodeInfo]] if OwnCodeInfo in target else [], transitive = below))]

code_below_aspect = aspect(
    _code_below,
    doc = "Finds CUDA libraries, also below C++ libraries.",
    attr_aspects = ["actual", "deps", "implementation_deps"],
)

def libraries_below(deps):
    """The `OwnCodeInfo` of every CUDA library below these targets, to which the aspect has been applied."""
    return depset(transitive = [dep[_CodeBelowInfo].libraries for dep in deps if _CodeBelowInfo in dep]).to_list()

def link_symbol(label):
    """A symbol that every device link with this target's code defines. If two meet, the linker's error says what to do."""
    name = "".join([c if c.isalnum() else "_" for c in (label.package + "/" + label.name).elems()])
    return "device_code_of_{}_may_be_linked_only_once__depend_on_one_rdc_cuda_library_that_has_all_its_users_in_deps_{}".format(name, hash(str(label)) & 0x7fffffff)

def _prebuilt_archives(build, linker_inputs):
    """Those that may hold device code for ours to call, as NVSHMEM's does."""
    archives = [library.static_library or library.pic_static_library for each in linker_inputs.to_list() for library in each.libraries]
    return depset([file for file in archives if file and file.is_source and file.basename != build.cuda.device_runtime.basename]).to_list()

def device_link(build, libraries, linker_inputs):
    """Links device code.

    Args:
      build: What the target's actions have in common.
      libraries: The `OwnCodeInfo` of the target, and of the `rdc` libraries below it.
      linker_inputs: Those of its dependencies.

    Returns:
      An object file.
    """
    ctx = build.ctx
    header = ctx.actions.declare_file("_objs/{}/device_link.h".format(ctx.label.name))
    labels = {label: None for library in libraries for label in library.targets}
    ctx.actions.write(header, "".join(['extern "C" {{ __attribute__((visibility("hidden"))) char {}; }}\n'.format(link_symbol(label)) for label in labels]))

    compiler = build.cuda.nvcc
    libnvvm = [library.libnvvm for library in libraries if library.libnvvm]
    if libnvvm:
        compiler = link_compiler(ctx, "_objs/{}/nvcc".format(ctx.label.name), compiler | {"nvvm/lib64/libnvvm.so": libnvvm[0]} | wrapped(compiler, "nvlink", build.cuda.reproducibly))
    objects = depset([file for library in libraries for file in library.relocatable]).to_list()
    return link_device_code(build, compiler, objects + _prebuilt_archives(build, linker_inputs), header, is_lto = bool(libnvvm))
