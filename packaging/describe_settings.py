"""Writes the stubs of the keywords, and the tables of docs/commands.md, from the job layer's table.

./dev python packaging/describe_settings.py
"""

from __future__ import annotations

import itertools
from pathlib import Path

from quiltsim._library import core
from quiltsim._settings import LINKS, keywords_of

ROOT = Path(__file__).resolve().parent.parent
STUBS = ROOT / "python" / "quiltsim" / "_keywords.pyi"
MANUAL = ROOT / "docs" / "commands.md"
MARK = "<!-- packaging/describe_settings.py writes the rest of this page. -->\n"

COMMANDS = ("run", "train", "generate", "compile", "sweep", "calibrate", "traffic")

STUBS_HEAD = """# packaging/describe_settings.py writes this file.
# ruff: noqa: E501

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

from ._machine import Machine
from ._text import PathLike
"""
ANNOTATIONS = {
    "flag": "bool",
    "switch": 'bool | Literal["on", "off"]',
    "integer": "int",
    "number": "float",
    "mixed": "float | str | None",
    "text": "str",
    "machine": "Machine | PathLike",
    "read path": "PathLike",
    "written path": "PathLike",
}


def annotation(setting: core._Setting) -> str:
    if setting["type"] == "choice":
        value = "Literal[" + ", ".join(f'"{word}"' for word in setting["placeholder"].split("|"))
        value += "]"
    else:
        value = ANNOTATIONS[setting["type"]]
    if setting["keyword"] in ("labels", "prompt"):
        value += " | ArrayLike"
    shape = {"one": "{0}", "list": "{0} | Sequence[{0}]", "map": "Mapping[str, {0}]"}
    return shape[setting["arity"]].format(value).removesuffix(" | None") + " | None"


def stubs() -> str:
    text = STUBS_HEAD
    for name in (*COMMANDS, "validate"):
        text += f"\nclass {name.title()}(TypedDict, total=False):\n"
        for setting in keywords_of(*(LINKS if name == "validate" else [name])):
            text += f"    {setting['keyword']}: {annotation(setting)}\n"
    return text


def row(setting: core._Setting) -> str:
    flag = f"`--{setting['name']} {setting['placeholder']}".strip() + "`"
    cells = [
        f"`-{setting['letter']}`, {flag}" if setting["letter"] else flag,
        setting["help"] + ("" if setting["arity"] == "one" else "; repeatable"),
        setting["default"],
        ", ".join(setting["commands"]),
        f"`{setting['key']}`" if setting["in_studies"] else "",
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def manual() -> str:
    text = MANUAL.read_text().partition(MARK)[0] + MARK
    for topic, settings in itertools.groupby(core.settings(), lambda setting: setting["topic"]):
        text += f"\n## {topic}\n\n| Flag | Meaning | Default | Commands | Study key |\n"
        text += "|---|---|---|---|---|\n" + "".join(map(row, settings))
    return text


def files() -> dict[Path, str]:
    return {STUBS: stubs(), MANUAL: manual()}


if __name__ == "__main__":
    for path, content in files().items():
        part = path.with_suffix(".part")
        part.write_text(content)
        part.replace(path)
