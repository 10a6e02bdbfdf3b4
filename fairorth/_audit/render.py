"""Render an audit as HTML or as text."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from fairorth._audit import wording
from fairorth._audit.evidence import Evidence
from fairorth._audit.findings import Finding
from fairorth._audit.layout import Cell, Section
from fairorth._audit.sections import sections

_LINE = 100
_NARROWEST = 8


@dataclass(frozen=True)
class Page:
    """A report from top to bottom."""

    title: str
    facts: dict[str, str]
    findings: list[Finding]
    warnings: list[str]
    sections: list[Section]


def page(
    evidence: Evidence, findings: list[Finding], summary: list[str], warnings: list[str]
) -> Page:
    """Lead with the verdicts and their rates. Other sentences follow, or head their own table."""
    settings = evidence.settings
    leads = wording.leads(evidence) if findings else {}
    elsewhere = {*map(str, findings), *leads.values()}
    facts = {
        "Date": settings["date"],
        "Data": settings["data_source"] or "not named",
        "Size": wording.about_the_rows(settings),
    }
    remarks = [sentence for sentence in summary if sentence not in elsewhere]
    parts = list(sections(evidence, leads))
    title, place = ("Other findings", 1) if findings else ("Findings", 0)
    parts.insert(place, Section(title, "", bullets=remarks))
    return Page(settings["title"], facts, findings, warnings, parts)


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
    if page.findings:
        blocks.append(_bullets(list(map(str, page.findings)), "*"))
    if page.warnings:
        blocks.append("NEEDS ATTENTION\n" + _bullets(page.warnings, "!"))
    for section in page.sections:
        heading = _wrapped([section.title.upper(), section.lead, section.note])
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


def _table(section: Section) -> Iterator[str]:
    """Yield aligned lines, wrapping the widest columns until the table fits."""
    if not section.rows:
        return
    texts = [[_cell(cell) for cell in row] for row in section.body]
    widths = [max(map(len, column)) for column in zip(section.header, *texts, strict=True)]
    # A figure may wrap before its interval, but never within it.
    least = [
        max(
            _NARROWEST,
            *(max(len(cell.interval) + 2, len(cell.text) * cell.numeric) for cell in column),
        )
        for column in zip(*section.body, strict=True)
    ]
    while sum(widths) + 2 * len(widths) > _LINE:
        if not (roomy := [i for i, width in enumerate(widths) if width > least[i]]):
            break
        widths[max(roomy, key=lambda i: widths[i] - 2 * least[i])] -= 1
    rule = ["-" * width for width in widths]
    for row in [section.header, rule, *([_cell(cell) for cell in row] for row in section.rows)]:
        if len(row) == 1:
            yield _wrapped([f"{row[0]}:"])
            continue
        for line in zip_longest(*map(textwrap.wrap, row, widths), fillvalue=""):
            yield "  " + "  ".join(map(str.ljust, line, widths)).replace("\xa0", " ").rstrip()
