"""Prints docs/bazel-reference.md, from the docstrings and attributes of the Bazel module.

Usage: python3 tools/bazel_reference.py >docs/bazel-reference.md

Starlark has Python's syntax, so the public files are read with `ast`. Only the globals that they export are evaluated.
"""

import ast
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

ROOT = Path(__file__).resolve().parent.parent

INTRODUCTION = """\
# Bazel reference

<!-- Written by tools/bazel_reference.py from the files under bazel/. Do not edit. -->

This page lists the module's rules, macros and tags. [The Bazel page](bazel.md) explains the set-up, and has the labels
and flags of NVIDIA's libraries."""

SECTIONS = {
    "bazel/defs.bzl": "Rules and macros for BUILD files",
    "bazel/extensions.bzl": "Tags for MODULE.bazel",
    "bazel/repositories.bzl": "Macros for WORKSPACE",
}

# The default of each type of attribute that has none of its own.
EMPTY = {"bool": False, "int": 0, "label": None, "string": ""}


@dataclass
class Parameter:
    name: str
    default: str
    doc: str


@dataclass
class Entry:
    doc: str
    parameters: list[Parameter]


def literal(value: object) -> str:
    return f"`{value}`" if value is None or isinstance(value, bool) else f"`{json.dumps(value)}`"


class Attributes:
    """Stands for Bazel's `attr`."""

    def __getattr__(self, kind: str) -> Callable[..., tuple[str, str]]:
        def describe(doc: str = "", mandatory: bool = False, **options: Any) -> tuple[str, str]:
            empty: object = {} if kind.endswith("dict") else [] if kind.endswith("list") else EMPTY[kind]
            default = options.get("default", empty)
            return "required" if mandatory else "" if isinstance(default, MagicMock) else literal(default), doc

        return describe


def tag_class(attrs: dict[str, tuple[str, str]], doc: str = "") -> Entry:
    return Entry(doc, [Parameter(name, *facts) for name, facts in attrs.items() if not name.startswith("_")])


def rule(_implementation: object, attrs: dict[str, tuple[str, str]], doc: str = "", **_options: Any) -> Entry:
    return tag_class({"name": ("required", "The target's name.")} | attrs, doc)


BUILT_IN = {
    "attr": Attributes(),
    "json": SimpleNamespace(decode=json.loads),
    "module_extension": lambda _implementation, tag_classes, **_options: tag_classes,
    "rule": rule,
    "tag_class": tag_class,
}


class Globals(dict[str, Any]):
    """The globals of one .bzl file, each evaluated when it is first asked for. A function is its syntax tree."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.statements = ast.parse(path.read_text(), path).body

    def __missing__(self, name: str) -> Any:
        for statement in self.statements:
            match statement:
                case ast.FunctionDef() if statement.name == name:
                    return SimpleNamespace(definition=statement, globals=self)
                case ast.Assign(targets=[ast.Name(id=target)]) if target == name:
                    return eval(ast.unparse(statement.value), self)
                case ast.Expr(ast.Call(ast.Name(id="load"), [label, *plain], renamed)):
                    symbols = {ast.literal_eval(word): word for word in plain} | {k.arg: k.value for k in renamed}
                    if name in symbols:
                        return self.load(ast.literal_eval(label), ast.literal_eval(symbols[name]))
        # Transitions, providers and the like say nothing that the page shows.
        return BUILT_IN.get(name, MagicMock())

    def load(self, label: str, symbol: str) -> Any:
        if label.startswith("@"):
            return MagicMock()
        package, _, file = label.partition(":")
        return read((ROOT / package[2:] if package else self.path.parent) / file)[symbol]

    def exported(self) -> list[str]:
        return [ast.unparse(each.targets[0]) for each in self.statements if isinstance(each, ast.Assign)]


@cache
def read(path: Path) -> Globals:
    return Globals(path)


def macro(function: SimpleNamespace) -> Entry:
    definition: ast.FunctionDef = function.definition
    doc, _, rest = (ast.get_docstring(definition) or "").partition("\nArgs:\n")
    listed, _, result = rest.partition("\nReturns:\n")
    rows = [row.split(":", 1) for row in re.split(r"\n(?=\S)", textwrap.dedent(listed).strip()) if row]
    docs = {name: " ".join(text.split()) for name, text in rows}
    doc = doc.strip() + (f"\n\nReturns: {' '.join(result.split())}" if result else "")

    # A macro that only passes its arguments on has those of the function that it names.
    if passed_on := re.fullmatch(r"Those of `(\w+)`\.", " ".join(docs.values())):
        return Entry(doc, macro(function.globals[passed_on[1]]).parameters)
    signature = definition.args
    defaults: list[ast.expr | None] = [None] * (len(signature.args) - len(signature.defaults))
    defaults += [*signature.defaults, *signature.kw_defaults]
    parameters = [
        Parameter(each.arg, literal(ast.literal_eval(default)) if default else "required", docs.get(each.arg, ""))
        for each, default in zip(signature.args + signature.kwonlyargs, defaults, strict=True)
    ]
    return Entry(doc, parameters + [Parameter(name, "", text) for name, text in docs.items() if name.startswith("*")])


def entries(file: Globals) -> Iterator[tuple[str, Entry]]:
    for name in file.exported():
        match file[name]:
            case Entry() as entry:
                yield name, entry
            case dict() as tags:
                yield from ((f"{name}.{tag}", entry) for tag, entry in tags.items())
            case function:
                yield name, macro(function)


def markdown(name: str, entry: Entry) -> str:
    for what, doc in [(name, entry.doc)] + [(f"{each.name} of {name}", each.doc) for each in entry.parameters]:
        if not doc:
            raise SystemExit(f"error: {what} has no documentation")
    rows = [f"| `{each.name}` | {each.default} | {each.doc} |" for each in entry.parameters]
    table = "\n".join(["| Argument | Default | Meaning |", "|---|---|---|", *rows])
    return "\n\n".join([f"### {name}", entry.doc] + ([table] if rows else []))


def page() -> Iterator[str]:
    yield INTRODUCTION
    for path, title in SECTIONS.items():
        yield f"## {title}\n\nThese come from `@cudapin//{path.replace('/', ':')}`."
        yield from (markdown(name, entry) for name, entry in entries(read(ROOT / path)))


if __name__ == "__main__":
    print("\n\n".join(page()))
