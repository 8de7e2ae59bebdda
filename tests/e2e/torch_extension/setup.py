"""A PyTorch extension as people write them. Nothing in it knows of cudapin."""

import os

from setuptools import setup
from torch import __version__ as torch_version
from torch import cuda
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

# As in pytorch3d and torchvision, the kernels are left out unless there is a GPU or they are forced.
has_kernels = cuda.is_available() or os.getenv("FORCE_CUDA") == "1"
extension = CUDAExtension("_scaled", ["operators.cpp", "kernel.cu"], extra_compile_args={"cxx": ["-g0"]})

setup(
    name="scaled",
    version="1.0",
    py_modules=["scaled"],
    ext_modules=[extension] if has_kernels else [],
    install_requires=[f"torch=={torch_version.split('+')[0]}"],
    cmdclass={"build_ext": BuildExtension},
)
