"""`locate`, `fetch` and `resolve`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from ._command import run
from ._errors import RequestError
from ._results import Library, Manifest, Tree, library_from_json

if TYPE_CHECKING:
    from typing_extensions import Unpack

StrPath = str | os.PathLike[str]


class Selection(TypedDict, total=False):
    """The keyword arguments of `fetch` and `resolve`. Each is the flag of that name, and beats its variable."""

    cuda: str | None
    cudnn: str | None
    nccl: str | None
    nvshmem: str | None
    cutensor: str | None
    cusparselt: str | None
    cudss: str | None
    nvcomp: str | None
    cuda_umd: str | None
    compute_capabilities: str | None
    platform: str | None
    components: Sequence[str]
    no_deps: bool
    parts: Sequence[str]
    from_: str | None
    overrides: Sequence[str]
    bazelrc: StrPath | None
    configs: Sequence[str]
    lock: StrPath | None
    locked: bool
    sources: Sequence[StrPath]
    cache_dir: StrPath | None
    read_only_caches: Sequence[StrPath]
    offline: bool


# The flags that are given once for each item of a list.
_SINGULAR = {
    "components": "component",
    "configs": "config",
    "overrides": "override",
    "read_only_caches": "read_only_cache",
    "sources": "source",
}


def locate(component: str = "nccl", *, min_version: str | None = None, python: StrPath | None = None) -> Library:
    """Finds an installed library without loading it, first among the wheels that this interpreter can import.

    Raises `NotFoundError` if there is no copy, or if the one that wins is older than `min_version`.
    """
    # The program may have changed its own search path, so the search is given the present one.
    search_path = {} if python else {"PYTHONPATH": os.pathsep.join(str(folder) for folder in sys.path if folder)}
    flags = _flags({"python": python or sys.executable or None, "min_version": min_version})
    return library_from_json(run("locate", [*flags, "--", component], search_path))


def fetch(
    out: StrPath, *, no_bazel_files: bool = False, link_mode: str | None = None, **selection: Unpack[Selection]
) -> Tree:
    """Downloads and verifies the selection, and writes it as a tree to the folder `out`."""
    flags = _flags({"out": out, "no_bazel_files": no_bazel_files, "link_mode": link_mode, **selection})
    return Tree(run("fetch", flags), Path(out).absolute())


def resolve(**selection: Unpack[Selection]) -> Manifest:
    """Returns the manifest that `fetch` would write, as far as it is known without downloading an archive."""
    return Manifest(run("resolve", _flags(selection)))


def _flags(arguments: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in arguments.items():
        flag = "--" + _SINGULAR.get(name, name).rstrip("_").replace("_", "-")
        if isinstance(value, float):
            # As a number, 12.10 would silently become 12.1.
            raise RequestError(f"{name} is the number {value}", "write a version as text, in quotes")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            words += [f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}" for item in items]
    return words
