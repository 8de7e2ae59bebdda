"""GPU architectures, as nvcc's options."""

def _number(item, prefixes, text):
    prefix, _, number = item.partition("_")
    digits = number[:-1] if number.endswith(("a", "f")) else number
    if prefix not in prefixes or not digits.isdigit() or len(digits) not in [2, 3]:
        fail("cudapin: {} in {} is not an architecture; write, for example, sm_80,sm_90a,compute_120".format(repr(item), repr(text)))
    return number

def gencode_flags(text):
    """Translates a list of architectures.

    `sm_80` is machine code, and `compute_90` is machine code and PTX, as in HERMETIC_CUDA_COMPUTE_CAPABILITIES.
    A group with a colon is read as rules_cuda reads it: `compute_80:sm_80,sm_86;compute_90:compute_90`.

    Args:
      text: The architectures, separated by commas or semicolons.

    Returns:
      Options for nvcc.
    """
    pairs = []
    for group in text.lower().replace(" ", "").split(";"):
        virtual, _, items = group.rpartition(":")
        for item in [item for item in items.split(",") if item]:
            number = _number(item, ["compute", "sm"], text)
            if virtual:
                pairs.append((_number(virtual, ["compute"], text), item))
            else:
                pairs += [(number, "sm_" + number), (number, item)]
    return ["-gencode=arch=compute_{},code={}".format(*pair) for pair in {pair: None for pair in pairs}]
