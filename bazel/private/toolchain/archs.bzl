"""GPU architectures, as nvcc's options."""

def _number(item, prefixes, text):
    prefix, _, number = item.partition("_")
    digits = number[:-1] if number.endswith(("a", "f")) else number
    if prefix not in prefixes or not digits.isdigit() or len(digits) not in [2, 3]:
        fail("cudapin: {} in {} is not an architecture; write, for example, sm_80,sm_90a,compute_120".format(repr(item), repr(text)))
    return number

def names_lto(text):
    """Whether a list of architectures asks for link-time optimisation."""
    return "lto_" in text.lower()

def gencode_flags(text, is_link = False):
    """Translates a list of architectures.

    `sm_80` is machine code, and `compute_90` is machine code and PTX, as in HERMETIC_CUDA_COMPUTE_CAPABILITIES.
    `lto_80` is code that the device link optimises, and turns into machine code.
    A group with a colon is read as rules_cuda reads it: `compute_80:sm_80,sm_86;compute_90:compute_90`.

    Args:
      text: The architectures, separated by commas or semicolons.
      is_link: Whether the options are for the device link.

    Returns:
      Options for nvcc.
    """
    pairs = []
    for group in text.lower().replace(" ", "").split(";"):
        virtual, _, items = group.rpartition(":")
        for item in [item for item in items.split(",") if item]:
            number = _number(item, ["compute", "lto", "sm"], text)
            if not virtual and item.startswith("compute_"):
                pairs.append((number, "sm_" + number))
            pairs.append((_number(virtual, ["compute"], text) if virtual else number, item.replace("lto_", "sm_") if is_link else item))
    return ["-gencode=arch=compute_{},code={}".format(*pair) for pair in {pair: None for pair in pairs}]
