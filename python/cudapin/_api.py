"""`locate`, `fetch`, `resolve` and `products`."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ._command import run
from ._errors import RequestError
from ._results import Library, Manifest, Tree, library_from_json

StrPath = str | os.PathLike[str]
Setting = StrPath | Iterable[StrPath] | bool | None
Selection = dict[str, Setting]
"""The keyword arguments of `fetch` and `resolve`. Each is the flag of that name, and beats its variable."""

# The flags whose keyword is a plural.
_SINGULAR = {
    "components": "component",
    "configs": "config",
    "overrides": "override",
    "read_only_caches": "read_only_cache",
    "sources": "source",
}
# The flags that take a list as one word, since its order matters or a later flag would replace an earlier one.
_JOINED = {"compute_capabilities", "from_"}
# The switches that a variable or the project file may have turned on, and that `False` turns off.
_NEGATABLE = {"locked", "offline"}


def products() -> list[str]:
    """The keywords that take a version, such as `cuda` and `nccl`."""
    return list(run("list", ["--no-project", "--no-locked"]))


def locate(component: str = "nccl", *, min_version: str | None = None, python: StrPath | None = None) -> Library:
    """Finds an installed library without loading it, first among the wheels that this interpreter can import.

    Raises `NotFoundError` if there is no copy, or if the one that wins is older than `min_version`.
    """
    # The program may have changed its own search path, so the search is given the present one.
    search_path = {} if python else {"PYTHONPATH": os.pathsep.join(str(folder) for folder in sys.path if folder)}
    flags = _flags({"python": python or sys.executable or None, "min_version": min_version})
    return library_from_json(run("locate", [*flags, "--", component], search_path))


def fetch(out: StrPath, **selection: Setting) -> Tree:
    """Downloads and verifies the selection, and writes it as a tree to the folder `out`."""
    return Tree(run("fetch", _flags({"out": out, **selection})), Path(out).absolute())


def resolve(**selection: Setting) -> Manifest:
    """Returns the manifest that `fetch` would write, as far as it is known without downloading an archive."""
    return Manifest(run("resolve", _flags(selection)))


def _flags(arguments: Mapping[str, Setting]) -> list[str]:
    words = []
    for name, value in arguments.items():
        flag = _SINGULAR.get(name, name).rstrip("_").replace("_", "-")
        if value is None or value is False:
            words += [f"--no-{flag}"] if value is False and name in _NEGATABLE else []
        elif value is True:
            words.append(f"--{flag}={sys.executable}" if name == "python" else f"--{flag}")
        else:
            items = _texts(name, value)
            words += [f"--{flag}={item}" for item in ([",".join(items)] if name in _JOINED and items else items)]
    return words


def _texts(name: str, value: object) -> list[str]:
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    # With no flag at all, the command would take its defaults: every component, or sources on the internet.
    if not items and name in {"components", "parts", "sources"}:
        raise RequestError(f"{name} is an empty list", "name at least one, or leave it out to get the default")
    for item in items:
        if isinstance(item, float):
            # As a number, 12.10 would silently become 12.1.
            raise RequestError(f"{name} is the number {item}", "write a version as text, in quotes")
    return [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]
