"""Chooses the releases, runs the trial of each, and prints one row for each."""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .trials import LIBRARY_PROGRAMS, has_compiler, try_clang, try_library, try_toolkit
from .workbench import Failed, Workbench, cudapin_json

TABLES = "third_party/nvidia"
# Versions between the oldest and the newest that are known to differ from their neighbours.
NOTABLE = {"cudnn": ["9.21.0.82"], "nvshmem": ["3.3.24", "3.7.2", "3.8.0"]}

# The CUDA release, and perhaps a product or clang with its version.
Case = tuple[str, str, str]


def table(name: str, revision: str | None = None) -> list[dict[str, str]]:
    path = f"{TABLES}/{name}.tsv"
    if revision:
        text = subprocess.check_output(["git", "show", f"{revision}:{path}"], text=True)
    else:
        text = Path(path).read_text()
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))


def cases(new_since: str | None) -> Iterator[Case]:
    """All that the sweep covers, or only what the catalog has gained since a revision."""
    releases = [row["version"] for row in cudapin_json("list", "cuda")["cuda"]]
    wheels = {row["filename"] for row in table("wheels")}
    if new_since:
        wheels -= {row["filename"] for row in table("wheels", new_since)}
        old = {row["cuda"] for row in table("releases", new_since)}
        fresh = {row["cuda"] for row in table("releases")} - old
        toolkits = [cuda for cuda in releases if cuda in fresh]
    else:
        toolkits = [cuda for cuda in releases if not cuda.startswith("11.")]
    yield from ((cuda, "", "") for cuda in toolkits)
    last_of_each_minor = {cuda.rsplit(".", 1)[0]: cuda for cuda in toolkits if has_compiler(cuda)}
    yield from ((cuda, "clang", "auto") for cuda in last_of_each_minor.values())

    newest = {cuda.split(".")[0]: cuda for cuda in releases}
    for product in LIBRARY_PROGRAMS:
        listed = [row["version"] for row in cudapin_json("list", product)[product]]
        for major, cuda in newest.items():
            versions = [
                version
                for version in listed
                if any(f"{product}_cu{major}-{version}-" in name and "x86_64" in name for name in wheels)
            ]
            chosen = {*versions[:1], *versions[-1:], *NOTABLE.get(product, [])}
            for version in versions:
                if new_since or version in chosen:
                    yield cuda, product, version


def main() -> int:
    parser = argparse.ArgumentParser("tools/sweep", description=__doc__)
    parser.add_argument("words", nargs="*", help="only rows whose name holds one")
    parser.add_argument("--new-since", metavar="REVISION", help="only what is new")
    arguments = parser.parse_args()
    print("| Release | Result | Notes | Files that reach no part |\n|---|---|---|---|")
    failures = 0
    with tempfile.TemporaryDirectory(prefix="cudapin-sweep-") as folder:
        bench = Workbench(Path(folder))
        for cuda, product, version in cases(arguments.new_since):
            name = f"{product} {version} on cuda {cuda}" if product else f"cuda {cuda}"
            if arguments.words and not any(word in name for word in arguments.words):
                continue
            bench.clear()
            try:
                if product == "clang":
                    result = try_clang(bench, cuda)
                elif product:
                    result = try_library(bench, cuda, product, version)
                else:
                    result = try_toolkit(bench, cuda)
            except Failed as failure:
                failures += 1
                result = f"**FAILS**: {failure}"
            cells = [name, result, "; ".join(bench.notes), ", ".join(bench.unplaced)]
            print(f"| {' | '.join(cells)} |".replace("\n", " "), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
