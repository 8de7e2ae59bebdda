"""Test placeholder for Bazel 9."""

def _init(compilation_context = None, linking_context = None):
    return {
        "compilation_context": compilation_context or struct(headers = depset(), system_includes = depset()),
        "linking_context": linking_context or struct(linker_inputs = depset()),
    }

CcInfo, _ = provider("What a program needs of a library.", fields = ["compilation_context", "linking_context"], init = _init)
