"""GPU architectures, as options of nvcc and of clang."""

def _number(item, prefixes, text):
    prefix, _, number = item.partition("_")
    digits = number[:-1] if number.endswith(("a", "f")) else number
    if prefix not in prefixes or not digits.isdigit() or len(digits) not in [2, 3]:
        fail("cudapin: {} in {} is not an architecture; write, for example, sm_80,sm_90a,compute_120".format(repr(item), repr(text)))
    return number

def names_lto(text):
    """Whether a list of architectures asks for link-time optimisation."""
    return "lto_" in text.lower()

def _pairs(text):
    """Reads a list of architectures.

    `sm_80` is machine code, and `compute_90` is machine code and PTX, as in HERMETIC_CUDA_COMPUTE_CAPABILITIES.
    `lto_80` is code that the device link optimises, and turns into machine code.
    A group with a colon is read as rules_cuda reads it: `compute_80:sm_80,sm_86;compute_90:compute_90`.

    Args:
      text: The architectures, separated by commas or semicolons.

    Returns:
      For each piece of code to embed, the number of the architecture that the source is compiled for, and its name.
    """
    pairs = []
    for group in text.lower().replace(" ", "").split(";"):
        virtual, _, items = group.rpartition(":")
        for item in [item for item in items.split(",") if item]:
            number = _number(item, ["compute", "lto", "sm"], text)
            if not virtual and item.startswith("compute_"):
                pairs.append((number, "sm_" + number))
            pairs.append((_number(virtual, ["compute"], text) if virtual else number, item))
    return pairs

def gencode_flags(text, is_link = False):
    """nvcc's options for a list of architectures, in a compilation or with `is_link` in the device link."""
    flags = ["-gencode=arch=compute_{},code={}".format(number, code.replace("lto_", "sm_") if is_link else code) for number, code in _pairs(text)]
    return depset(flags).to_list()

def offload_flags(text):
    """clang's options for a list of architectures.

    Args:
      text: The architectures.

    Returns:
      The options.
    """
    flags = ["--no-cuda-include-ptx=all"]
    for number, code in _pairs(text):
        if code.startswith("lto_"):
            fail("cudapin: only nvcc writes code for {}; write sm_{}, or leave out --@cudapin//bazel:compiler=clang".format(code, number))
        if not code.endswith("_" + number):
            fail("cudapin: clang cannot make {} from compute_{}; name each architecture alone, as in sm_80,sm_86".format(code, number))
        flags += ["--offload-arch=sm_" + number] + (["--cuda-include-ptx=sm_" + number] if code.startswith("compute_") else [])
    return depset(flags).to_list()
