"""A PyTorch extension as people write them. Nothing in it knows of cudapin."""

from setuptools import setup
from torch import __version__ as torch_version
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="scaled",
    version="1.0",
    py_modules=["scaled"],
    ext_modules=[CUDAExtension("_scaled", ["operators.cpp", "kernel.cu"], extra_compile_args={"cxx": ["-g0"]})],
    install_requires=[f"torch=={torch_version.split('+')[0]}"],
    cmdclass={"build_ext": BuildExtension},
)
