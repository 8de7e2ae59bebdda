"""Serves a build with the selection in the project file, which the command reads by itself.

scikit-build-core calls `dynamic_metadata` for the wheel's requirements. Run as a program, this module prints the
manifest, which `cudapin audit` needs. With `--out` it fetches the tree instead, as `include(Cudapin)` in CMake asks.
"""

import argparse
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._command import run
from ._errors import Error, RequestError
from ._results import Manifest


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, list[str]]:
    """Adds NVIDIA's wheels to the project's dependencies."""
    if settings:
        raise RequestError(f"the provider takes no {', '.join(settings)}", "put the selection in [tool.cudapin]")
    return {"dependencies": _for_build("resolve").requirements}


def _for_build(command: str, *arguments: str) -> Manifest:
    # These parts are enough to compile and link. The libraries come from NVIDIA's wheels when the result is installed.
    defaults = ["--default-parts=headers,tools,stubs", f"--default-python={sys.executable}"]
    # What a shell has set for other builds must not reach this wheel's requirements.
    unset = {name: "" for name in os.environ if name.startswith("TF_") or name == "CUDAPIN_NO_PROJECT"}
    manifest = Manifest(run(command, [*defaults, *arguments], unset))
    _refuse_other_cuda_than_runs(manifest)
    return manifest


def _refuse_other_cuda_than_runs(manifest: Manifest) -> None:
    """Under `cudapin run`, the variables lead to that command's tree, so the build would mix the two."""
    if tree := os.environ.get("CUDAPIN_TREE"):
        of_run, own = json.loads(Path(tree, "manifest.json").read_bytes())["cuda"], manifest.json["cuda"]
        if of_run != own:
            raise RequestError(
                f"`cudapin run` has CUDA {of_run}, but the project file selects {own}",
                "this project fetches its own toolkit; build it without `cudapin run`, or name one with --toolkit",
            )


def _main() -> None:
    parser = argparse.ArgumentParser("python -m cudapin.project", description="Print the manifest of [tool.cudapin].")
    parser.add_argument("--out", metavar="DIR", help="fetch the tree into this folder instead")
    out = parser.parse_args().out
    try:
        if out:
            _for_build("fetch", f"--out={out}", "--no-bazel-files")
        else:
            print(json.dumps(_for_build("resolve").json, indent=2))
    except Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _main()
