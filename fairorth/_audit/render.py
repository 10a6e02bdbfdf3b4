"""Render an audit as HTML or as text."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from jinja2 import Environment, PackageLoader

from fairorth._audit.evidence import Evidence
from fairorth._audit.sections import Cell, Section, sections

_LINE = 100
_NARROWEST = 10


def html(evidence: Evidence, summary: list[str], warnings: list[str], *, standalone: bool) -> str:
    environment = Environment(
        loader=PackageLoader("fairorth._audit", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.jinja").render(
        summary=summary, warnings=warnings, sections=sections(evidence), standalone=standalone
    )


def text(evidence: Evidence, summary: list[str], warnings: list[str]) -> str:
    blocks = ["FAIRNESS AUDIT\n" + _bullets(summary, "-")]
    if warnings:
        blocks.append("NEEDS ATTENTION\n" + _bullets(warnings, "!"))
    for section in sections(evidence):
        heading = [section.title.upper(), textwrap.fill(section.note, _LINE)]
        blocks.append("\n".join([*heading, *_table(section)]))
    return "\n\n".join(blocks)


def _bullets(items: list[str], sign: str) -> str:
    return "\n".join(
        textwrap.fill(f"{sign} {item}", _LINE, subsequent_indent="  ") for item in items
    )


def _cell(cell: Cell) -> str:
    unbreakable = cell.interval.replace(" ", "\xa0")
    return f"{cell.text} ({unbreakable})" if cell.interval else cell.text


def _table(section: Section) -> Iterator[str]:
    """Yield aligned lines, wrapping the widest columns until the table fits."""
    if not section.rows:
        return
    body = [[_cell(cell) for cell in row] for row in section.rows]
    widths = [max(map(len, column)) for column in zip(section.header, *body, strict=True)]
    # A figure may wrap before its interval, but never within it.
    least = [
        max(
            _NARROWEST,
            *(max(len(cell.interval) + 2, len(cell.text) * cell.numeric) for cell in column),
        )
        for column in zip(*section.rows, strict=True)
    ]
    while sum(widths) + 2 * len(widths) > _LINE:
        if not (roomy := [i for i, width in enumerate(widths) if width > least[i]]):
            break
        widths[max(roomy, key=lambda i: widths[i] - 2 * least[i])] -= 1
    for row in [section.header, ["-" * width for width in widths], *body]:
        wrapped = map(textwrap.wrap, row, widths)
        for line in zip_longest(*wrapped, fillvalue=""):
            yield "  " + "  ".join(map(str.ljust, line, widths)).replace("\xa0", " ").rstrip()
