"""Runs the shell steps of a composite action as GitHub's runner would, and then one more step of the job.

usage: run_action.py ACTION_FOLDER LATER_STEP [INPUT=VALUE...]
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml  # type: ignore[import-untyped]


def assignments(lines: list[str], prefix: str = "") -> dict[str, str]:
    return {prefix + name: value for name, _, value in (line.partition("=") for line in lines)}


folder, later_step, *inputs = sys.argv[1:]
action = yaml.safe_load(Path(folder, "action.yml").read_text())
context = {f"inputs.{name}": details["default"] for name, details in action["inputs"].items()}
context.update(assignments(inputs, "inputs."))
temporary = Path("runner").absolute()
temporary.mkdir(exist_ok=True)
os.environ.update(RUNNER_TEMP=str(temporary), RUNNER_ARCH="X64", GITHUB_ACTION_PATH=folder)


def expand(text: str) -> str:
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], text)


def run(script: str, step_id: str, variables: dict[str, str]) -> None:
    files = {name: temporary / name for name in ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH"]}
    for file in files.values():
        file.write_text("")
    environment = {**os.environ, **variables, **{name: str(file) for name, file in files.items()}}
    if subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=environment, check=False).returncode:
        sys.exit(1)
    lines = {name: file.read_text().splitlines() for name, file in files.items()}
    # In a container job, the runner takes PATH from GITHUB_PATH alone.
    path = ":".join([*reversed(lines["GITHUB_PATH"]), os.environ["PATH"]])
    os.environ.update(assignments(lines["GITHUB_ENV"]), PATH=path)
    context.update(assignments(lines["GITHUB_OUTPUT"], f"steps.{step_id}.outputs."))


for step in action["runs"]["steps"]:
    if "run" in step:
        run(step["run"], step["id"], {name: expand(value) for name, value in step["env"].items()})
    else:
        print(step["uses"], *(f"{name}={expand(value)}" for name, value in step["with"].items()), flush=True)
run(later_step, "later", {"TREE": expand(action["outputs"]["path"]["value"])})
