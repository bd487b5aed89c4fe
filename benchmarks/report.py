"""Results, and their form in Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

START, END = "<!-- results start -->", "<!-- results end -->"


@dataclass(frozen=True)
class Target:
    measure: str
    goal: str
    measured: str
    is_met: bool


@dataclass(frozen=True)
class Section:
    targets: Sequence[Target]
    text: str = ""
    """Its tables and notes."""
    data: Any = field(default_factory=dict)
    """The figures behind them, for the JSON file."""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def markdown(preface: str, sections: Mapping[str, Section]) -> str:
    targets = [target for section in sections.values() for target in section.targets]
    rows = [(t.measure, t.goal, t.measured, "yes" if t.is_met else "**no**") for t in targets]
    details = (f"### {name.capitalize()}\n\n{s.text}" for name, s in sections.items() if s.text)
    return "\n\n".join([preface, table(("Measure", "Target", "Measured", "Met"), rows), *details])


def with_results(page: str, results: str) -> str:
    """The page with `results` between its markers."""
    page, count = re.subn(f"(?s){START}.*{END}", lambda _: f"{START}\n{results}\n{END}", page)
    if not count:
        raise ValueError(f"The page lacks {START} and {END}.")
    return page
