"""Lay a page out as HTML or as text."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import pandas as pd

from fairorth._audit.verdicts import Ruling
from fairorth._audit.wording import counted, number, span

_LINE = 100
_NARROWEST = 8


@dataclass(frozen=True)
class Cell:
    """Text, or a figure with its interval and perhaps a bar on a scale from 0 to 1."""

    text: str
    numeric: bool = False
    interval: str = ""
    bar: tuple[float, float, float] | None = None  # value, low, high
    mark: float | None = None  # a reference line across the bar
    verdict: str = ""


@dataclass(frozen=True)
class Section:
    """A heading, a note on how to read it, and a table. A row of one cell heads those below."""

    title: str
    note: str
    header: list[str] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)
    lead: str = ""  # its finding
    bullets: list[str] = field(default_factory=list)
    folded: str = ""  # if the page folds the table away, the line that opens it

    @property
    def body(self) -> list[list[Cell]]:
        return [row for row in self.rows if len(row) > 1]


def words(name: Any) -> str:
    return "AUC" if name == "auc" else str(name).replace("_", " ").capitalize()


def plain(value: float, write: Callable[[float], str] = number) -> Cell:
    return Cell(write(value), numeric=True)


def count(value: int) -> Cell:
    return Cell(f"{value:,}", numeric=True)


def figure(
    value: float,
    low: float,
    high: float,
    bar: bool = False,
    mark: float | None = None,
    write: Callable[[float], str] = number,
) -> Cell:
    drawn = (min(value, 1), min(low, 1), min(high, 1)) if bar and pd.notna(low) else None
    return Cell(write(value), True, span(low, high, write), drawn, mark)


def limits(row: Any, name: str) -> tuple[float, float, float]:
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


def by_attribute(table: pd.DataFrame, cells: Callable[[Any], list[Cell]]) -> Iterator[list[Cell]]:
    """Yield the cells of each row, under a heading for each attribute."""
    for name, part in table.groupby("attribute", sort=False):
        unknown = part["unknown_rows"].iloc[0] if "unknown_rows" in part else 0
        is_told = unknown and "period" not in part
        yield [Cell(f"{name} (unknown in {counted(unknown)})" if is_told else str(name))]
        yield from map(cells, part.to_dict("records"))


@dataclass(frozen=True)
class Page:
    """A report from top to bottom."""

    title: str
    facts: dict[str, str]
    purpose: str | None
    conclusion: str | None
    findings: list[Ruling]
    warnings: list[str]
    sections: list[Section]


def html(page: Page, *, standalone: bool) -> str:
    from jinja2 import Environment, PackageLoader  # kept out of `import fairorth`

    environment = Environment(
        loader=PackageLoader("fairorth._audit", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.jinja").render(vars(page), standalone=standalone)


def text(page: Page) -> str:
    facts = ". ".join(f"{name}: {fact}" for name, fact in page.facts.items())
    blocks = [_wrapped([page.title.upper(), f"{facts}."])]
    if page.purpose:
        blocks.append(_wrapped(["PURPOSE", *page.purpose.splitlines()]))
    if page.findings:
        blocks.append(_bullets(list(map(str, page.findings)), "*"))
    if page.warnings:
        blocks.append("NEEDS ATTENTION\n" + _bullets(page.warnings, "!"))
    if page.conclusion:
        blocks.append(_wrapped(["CONCLUSION", *page.conclusion.splitlines()]))
    for section in page.sections:
        heading = _wrapped([(section.title or section.folded).upper(), section.lead, section.note])
        lines = [heading, _bullets(section.bullets, "-"), *_table(section)]
        blocks.append("\n".join(filter(None, lines)))
    return "\n\n".join(blocks)


def _wrapped(paragraphs: list[str], indent: str = "") -> str:
    wrapper = textwrap.TextWrapper(_LINE, subsequent_indent=indent, break_on_hyphens=False)
    return "\n".join(wrapper.fill(text) for text in paragraphs if text)


def _bullets(items: list[str], sign: str) -> str:
    return _wrapped([f"{sign} {item}" for item in items], indent="  ")


def _cell(cell: Cell) -> str:
    unbreakable = cell.interval.replace(" ", "\xa0")
    return f"{cell.text} ({unbreakable})" if cell.interval else cell.text


def _least_width(cell: Cell) -> int:
    """A figure may wrap before its interval, but never within it."""
    return max(_NARROWEST, len(cell.interval) + 2, len(cell.text) if cell.numeric else 0)


def _table(section: Section) -> Iterator[str]:
    """Yield aligned lines, wrapping the widest columns until the table fits."""
    if not section.rows:
        return
    texts = [[_cell(cell) for cell in row] for row in section.body]
    widths = [max(map(len, column)) for column in zip(section.header, *texts, strict=True)]
    least = [max(map(_least_width, column)) for column in zip(*section.body, strict=True)]
    longest_words = [
        max(map(len, " ".join(column).split(" ")))
        for column in zip(section.header, *texts, strict=True)
    ]
    for floors in (list(map(max, least, longest_words)), least):  # words are broken last
        while sum(widths) + 2 * len(widths) > _LINE:
            roomy = [i for i, width in enumerate(widths) if width > floors[i]]
            if not roomy:
                break
            widths[max(roomy, key=lambda i: widths[i] - 2 * floors[i])] -= 1
    rule = ["-" * width for width in widths]
    for row in [section.header, rule, *([_cell(cell) for cell in row] for row in section.rows)]:
        if len(row) == 1:
            yield _wrapped([f"{row[0]}:"])
            continue
        for line in zip_longest(*map(textwrap.wrap, row, widths), fillvalue=""):
            yield "  " + "  ".join(map(str.ljust, line, widths)).replace("\xa0", " ").rstrip()
