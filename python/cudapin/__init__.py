"""Pinned, verified CUDA, cuDNN, NCCL and NVSHMEM. Each function runs the `cudapin` command of this package."""

from ._api import Selection, fetch, locate, products, resolve
from ._command import find_executable
from ._errors import (
    ArchiveError,
    AuditError,
    CudapinWarning,
    DownloadError,
    Error,
    IntegrityError,
    LockError,
    NotFoundError,
    OperatingSystemError,
    RequestError,
    TreeError,
)
from ._results import Component, Library, Manifest, Tree

__all__ = [
    "ArchiveError",
    "AuditError",
    "Component",
    "CudapinWarning",
    "DownloadError",
    "Error",
    "IntegrityError",
    "Library",
    "LockError",
    "Manifest",
    "NotFoundError",
    "OperatingSystemError",
    "RequestError",
    "Selection",
    "Tree",
    "TreeError",
    "fetch",
    "find_executable",
    "locate",
    "products",
    "resolve",
]
