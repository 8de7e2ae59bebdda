"""A folder in which one release at a time is fetched and used."""

import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

CUDAPIN = os.environ["CUDAPIN_TOOL"]
# Wheels and unpacked parts are kept for the next release until they pass this size.
MAX_KEPT_BYTES = 3_000_000_000
DEBRIS = re.compile(r"\.dist-info/|__init__\.py$|/\.metadata/")


class Failed(Exception):
    """Something that a user would try does not work, and cudapin did not say so."""


def cudapin_json(*arguments: str) -> Any:
    command = [CUDAPIN, *arguments, "--json", "--offline"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failed(done.stderr.strip())
    return json.loads(done.stdout)


def wheels_of(entry: Any) -> list[Any]:
    files = [entry["archive"], *entry.get("other_archives", [])]
    return [file for file in files if file["filename"].endswith(".whl")]


class Workbench:
    def __init__(self, folder: Path) -> None:
        self.wheels = folder / "wheels"
        self.cache = folder / "cache"
        self.work = folder / "work"
        self.tree = self.work / "tree"
        self.notes: list[str] = []
        self.unplaced: list[str] = []

    def clear(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        if sum(path.stat().st_size for path in self.wheels.glob("*")) > MAX_KEPT_BYTES:
            shutil.rmtree(self.wheels)
            shutil.rmtree(self.cache, ignore_errors=True)
        self.work.mkdir()
        self.wheels.mkdir(exist_ok=True)
        self.notes, self.unplaced = [], []

    def fetch(self, *selection: str) -> Any:
        """Writes the tree from wheels and conda packages, notes each warning, and returns the manifest."""
        selection = (*selection, "--from", "wheels,conda")
        for component in cudapin_json("resolve", *selection)["components"]:
            for file in wheels_of(component):
                self.download(file["filename"], file["sha256"])
        places: list[str | Path] = ["--source", self.wheels, "--source", "conda", "--cache-dir", self.cache]
        log = self.run(CUDAPIN, "fetch", *selection, *places, "--link-mode", "hardlink", "--out", self.tree)
        self.notes += re.findall(r"^warning: (.*)", log, re.MULTILINE)
        return json.loads((self.tree / "manifest.json").read_text())

    def download(self, filename: str, sha256: str) -> None:
        if not (self.wheels / filename).exists():
            project, version, *_, tags = filename.removesuffix(".whl").split("-")
            platforms = [f"--platform={tag}" for tag in tags.split(".")]
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", *platforms]
            # The hash makes pip choose between two files of one version.
            self.write("wheel.txt", f"{project}=={version} --hash=sha256:{sha256}")
            self.run(*pip, "--no-cache-dir", "--dest", self.wheels, "-r", "wheel.txt")

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(
            command,
            cwd=self.work,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if done.returncode:
            lines = done.stdout.strip().splitlines()
            errors = [line for line in lines if "error" in line.lower()]
            raise Failed(" ".join(errors[:2] or lines[-2:]))
        return done.stdout

    def shell(self, script: str) -> str:
        """Runs a script with the settings that `cudapin env` gives."""
        settings = 'eval "$("$CUDAPIN_TOOL" env tree)"'
        return self.run("bash", "-ec", f"{settings}; {script}")

    def write(self, name: str, text: str) -> None:
        (self.work / name).write_text(text)

    def note_unplaced(self, entry: Any) -> None:
        """Notes the files of a component's wheel whose content is nowhere in the tree."""
        inventory = json.loads((self.tree / ".cudapin-inventory.json").read_text())
        placed = {file.get("sha256") for file in inventory["files"].values()}
        folders = set()
        for path, digest, _ in csv.reader(self.metadata(entry, "RECORD")):
            raw = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "==")
            if raw.hex() not in placed and not DEBRIS.search(path):
                folders.add("/".join(path.split("/")[2:4]))
        self.unplaced += [f"{entry['name']}: {folder}" for folder in sorted(folders)]

    def metadata(self, entry: Any, name: str) -> list[str]:
        with zipfile.ZipFile(self.wheels / wheels_of(entry)[0]["filename"]) as wheel:
            (member,) = (m for m in wheel.namelist() if m.endswith(f"-info/{name}"))
            return wheel.read(member).decode().splitlines()
