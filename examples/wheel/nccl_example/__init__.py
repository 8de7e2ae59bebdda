"""Reports the NCCL and the cuBLAS that the native library has loaded."""

import ctypes
from pathlib import Path

_native = ctypes.CDLL(str(Path(__file__).with_name("libnative.so")))


def nccl_version() -> str:
    code: int = _native.nccl_version_code()
    return f"{code // 10000}.{code // 100 % 100}.{code % 100}"


def cublas_major() -> int:
    major: int = _native.cublas_major()
    return major
