"""libnvvm, which nvlink loads for link-time optimisation. It is fetched only if an architecture asks for that."""

load("//bazel/private:flags.bzl", "FlagInfo")
load("//bazel/private/facade:forward.bzl", "forwarding_rule")
load(":archs.bzl", "names_lto")

_libnvvm = forwarding_rule("libnvvm")

def _flag_names_lto_impl(ctx):
    return [config_common.FeatureFlagInfo(value = str(names_lto(ctx.attr._archs[FlagInfo].value)))]

_flag_names_lto = rule(_flag_names_lto_impl, attrs = {"_archs": attr.label(default = "//bazel:archs")})

def _for_execution_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.src))]

_for_execution = rule(_for_execution_impl, attrs = {"src": attr.label(cfg = "exec", doc = "Files to take for the execution platform.")})

# buildifier: disable=unnamed-macro
def libnvvm_targets():
    """Declares the targets that `libnvvm_for` chooses from."""
    _libnvvm(name = "libnvvm_files", tags = ["manual"])
    _for_execution(name = "libnvvm", src = ":libnvvm_files", tags = ["manual"])
    _flag_names_lto(name = "flag_names_lto")
    native.config_setting(name = "uses_lto", flag_values = {":flag_names_lto": "True"})
    native.filegroup(name = "libnvvm_for_flag", srcs = select({":uses_lto": [":libnvvm"], "//conditions:default": []}))

def libnvvm_for(archs):
    """The default of a rule's `_libnvvm`, from its attribute `archs`."""
    if not archs:
        return Label(":libnvvm_for_flag")
    return Label(":libnvvm") if names_lto(",".join(archs)) else None
