"""What the functions return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Library:
    """An installed copy of a library."""

    path: Path
    """The file to give to `ctypes.CDLL` or `dlopen`."""
    version: str | None
    cuda_major: int | None
    headers: Path | None
    reason: str
    """Why its folder was searched."""
    shadowed: tuple["Library", ...]
    """The copies that come later in the search."""


@dataclass(frozen=True)
class Component:
    """One entry of a manifest."""

    name: str
    version: str | None
    parts: tuple[str, ...]
    requirement: str | None
    """What a wheel that is built with it should require, such as `nvidia-nccl-cu13>=2.28.9`."""
    rpath: str | None
    """The folder below `site-packages` in which NVIDIA's wheel installs its libraries."""


@dataclass(frozen=True)
class Manifest:
    """What a selection comes to."""

    json: Mapping[str, Any] = field(repr=False)
    """The whole manifest, as `manifest.json` holds it."""

    def __getitem__(self, key: str) -> Any:
        """A field of `json`, such as `manifest["nccl"]` for NCCL's version."""
        return self.json[key]

    @property
    def components(self) -> dict[str, Component]:
        """The components, by name."""
        return {
            entry["name"]: Component(
                entry["name"], entry["version"], tuple(entry["parts"]), entry["requirement"], entry["rpath"]
            )
            for entry in self.json["components"]
        }

    @property
    def requirements(self) -> list[str]:
        """What a wheel needs at run time: the requirements of the components that have shared libraries."""
        return [entry.requirement for entry in self.components.values() if entry.rpath and entry.requirement]


@dataclass(frozen=True)
class Tree(Manifest):
    """A fetched tree, and its manifest."""

    path: Path


def library_from_json(found: Mapping[str, Any]) -> Library:
    return Library(
        path=Path(found["path"]),
        version=found["version"],
        cuda_major=found["cuda_major"],
        headers=Path(found["headers"]) if found["headers"] else None,
        reason=found["reason"],
        shadowed=tuple(library_from_json(other) for other in found.get("shadowed", [])),
    )
