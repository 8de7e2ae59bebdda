"""Test placeholder for Bazel 9."""

def _create_linker_input(owner, libraries = depset(), user_link_flags = [], additional_inputs = depset()):
    return struct(
        additional_inputs = tuple(additional_inputs.to_list()),
        libraries = tuple(libraries.to_list()),
        owner = owner,
        user_link_flags = tuple(user_link_flags),
    )

def _create_linking_context(linker_inputs):
    return struct(linker_inputs = linker_inputs)

cc_common = struct(create_linker_input = _create_linker_input, create_linking_context = _create_linking_context)
