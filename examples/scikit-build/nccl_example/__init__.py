"""Loads the native library, which finds NCCL by its rpath."""

from ctypes import CDLL
from importlib.resources import files


def nccl_version() -> str:
    number = CDLL(str(files(__name__) / "libnative.so")).linked_nccl_version()
    major, rest = divmod(number, 10000)
    minor, patch = divmod(rest, 100)
    return f"{major}.{minor}.{patch}"
