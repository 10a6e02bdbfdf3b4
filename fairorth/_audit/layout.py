"""The parts that a report is laid out in, once for both HTML and text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fairorth._audit.figures import number, span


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


def by_attribute(
    table: pd.DataFrame,
    cells: Callable[[Any], list[Cell]],
    heading: Callable[[Any], str] = lambda row: row["attribute"],
) -> Iterator[list[Cell]]:
    """Yield the cells of each row, under a heading for each attribute."""
    for _, part in table.groupby("attribute", sort=False):
        records = part.to_dict("records")
        yield [Cell(heading(records[0]))]
        yield from map(cells, records)
