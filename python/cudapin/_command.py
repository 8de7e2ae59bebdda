"""Runs the executable, and turns its JSON into values, warnings and exceptions."""

import functools
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._errors import BY_KIND, CudapinWarning, Error, NotFoundError


@functools.cache
def find_executable() -> Path:
    """The `cudapin` executable that was installed with this package. PATH is not searched."""
    site = Path(__file__).parent.parent
    distributions = importlib.metadata.distributions(name="cudapin", path=[str(site)])
    recorded = [site / file for found in distributions for file in found.files or [] if file.name == "cudapin"]
    # `pip install --target` puts it in `bin`, but records the path that it would have in an environment.
    for path in [site / "bin" / "cudapin", *recorded]:
        if path.is_file():
            return path.resolve()
    raise NotFoundError(f"the cudapin package in {site} lacks its executable", "install the package again")


def run(command: str, arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Returns the JSON that the command prints. What it says of waits and retries goes to standard error at once."""
    words = [str(find_executable()), command, "--json", *arguments]
    failure = None
    warned = []
    # The result goes to a file, so that the command cannot block on it while standard error is being read.
    with tempfile.TemporaryFile() as result:
        with subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=result,
            stderr=subprocess.PIPE,
            env={**os.environ, **(environment or {}), "CUDAPIN_FRONT_END": "python"},
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                for line in process.stderr or []:
                    report = _json_object(line)
                    if "kind" in report:
                        failure = report
                    elif "warning" in report:
                        warned.append(report["warning"])
                    else:
                        print(line, end="", file=sys.stderr)
            except BaseException:
                process.kill()
                raise
        for warning in warned:
            warnings.warn(warning, CudapinWarning, stacklevel=3)
        if failure:
            raise BY_KIND.get(failure["kind"], Error)(failure["message"], failure["hint"])
        if process.returncode:
            raise Error(f"`cudapin {command}` ended with status {process.returncode}")
        result.seek(0)
        value: dict[str, Any] = json.load(result)
        return value


def _json_object(line: str) -> dict[str, Any]:
    """Warnings and the failure are JSON objects. Any other line is a note for people, and gives an empty one."""
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
