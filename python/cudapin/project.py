"""Serves a build with the selection in the `[tool.cudapin]` table of the project's pyproject.toml.

scikit-build-core calls `dynamic_metadata` for the wheel's requirements. Run as a program, this module prints the
manifest, which `cudapin audit` needs. With `--out` it fetches the tree instead, as `include(Cudapin)` in CMake asks.
"""

import argparse
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._api import fetch, resolve
from ._errors import Error, RequestError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Enough to compile and link. The libraries come from NVIDIA's wheels when the result is installed.
BUILD_PARTS = ["headers", "tools", "stubs"]


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, list[str]]:
    """Adds NVIDIA's wheels to the project's dependencies."""
    if settings:
        raise RequestError(f"the provider takes no {', '.join(settings)}", "put the selection in [tool.cudapin]")
    return {"dependencies": resolve(**_read_selection()).requirements}


def _read_selection() -> dict[str, Any]:
    """Reads the table from the working folder, which is the project's top during a build."""
    path = Path("pyproject.toml").absolute()
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {}).get("cudapin")
    except (OSError, ValueError) as error:
        raise RequestError(f"cannot read {path}: {error}", "run this at the top of the project") from error
    if not isinstance(table, dict):
        raise RequestError(f"{path} has no [tool.cudapin] table", 'add one, with for example cuda = "13.0.2"')
    return {"parts": BUILD_PARTS} | {key.replace("-", "_"): value for key, value in table.items()}


def _main() -> None:
    parser = argparse.ArgumentParser("python -m cudapin.project", description="Print the manifest of [tool.cudapin].")
    parser.add_argument("--out", metavar="DIR", help="fetch the tree into this folder instead")
    out = parser.parse_args().out
    try:
        if out:
            fetch(out, no_bazel_files=True, **_read_selection())
        else:
            print(json.dumps(resolve(**_read_selection()).json, indent=2))
    except Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _main()
