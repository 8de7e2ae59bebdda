"""Packs files as a package that has the name of the wheel.

Usage: build_wheel.py WHEEL REQUIREMENTS FILE...
"""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
    return f"{name},sha256={digest.rstrip(b'=').decode()},{len(content)}\n"


def build(wheel: Path, requirements: list[str], files: list[Path]) -> None:
    name, version, tag = wheel.stem.split("-", 2)
    info = f"{name}-{version}.dist-info"
    members = {f"{name}/{file.name}": file.read_bytes() for file in files}
    members[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    ).encode()
    members[f"{info}/WHEEL"] = (f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n").encode()
    record = "".join(record_line(*member) for member in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in members.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    wheel, requirements, *files = map(Path, sys.argv[1:])
    build(wheel, requirements.read_text().splitlines(), files)
