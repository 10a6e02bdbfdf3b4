"""Lay a report out as sections of notes and tables, and write those as HTML or as text."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairorth._audit import wording
from fairorth._audit.audited import renamed
from fairorth._audit.verdicts import worst_first
from fairorth._audit.wording import counted, number, percent, span, without_advice
from fairorth._utils.messages import at_least

if TYPE_CHECKING:
    from fairorth._audit.report import AuditReport

_WIDTH = 100  # of the text
_MOST_RANKED = 15  # rows of a table that has the worst first
_MOST_METRIC_ROWS = 100
_SHOWN_ELSEWHERE = ("title", "date", "data_source", "purpose", "conclusion", "proof", "adjustment")

# How each column is shown. Any other is a number under its own name, with the limits that it has.
_LABELS = ("group", "against", "reference", "class", "stratum", "probe", "result")
_COUNTS = ("rows", "count", "with_outcome", "gained", "lost", "shortfall", "positives")
_SHARES = ("selection_rate", "explained_share", "changed", "noise_share", "outcome_known")
_WITH_A_BAR = ("impact_ratio", "leakage")
_HEADINGS = {
    "standardized_mean_difference": "Score gap",
    "impact_ratio_low": "At least",
    "changed": "Decisions changed",
    "chance": "Noise level",
    "reference": "Against",
    "count": "Rows",
    "rows_a": "Rows",
    "rows_b": "Their rows",
    "positives": "Rows",
    "lowest_true_positive_rate": "Least recognised",
    "lowest_selection_rate": "Least selected",
    "true_positive_rate_gap_rms": "True positive rate gap, root mean square over the classes",
    "selection_rate_unadjusted": "Selected without it",
    "selection_rate_adjusted": "Selected with it",
    "z_T": "The fair transformer's output",
    "z_S": "What it sets aside",
    "z_T and bypass": "Its output, with the columns that bypass it",
}
_RATES = ["group", "rows", "selection_rate", "impact_ratio"]
_ERRORS = ["true_positive_rate", "false_positive_rate", "wrongly_flagged", "wrongly_cleared"]


@dataclass(frozen=True)
class Cell:
    """Text, or a figure with its interval and perhaps a bar on a scale from 0 to 1."""

    text: str
    style: str = ""  # its class in HTML
    interval: str = ""
    bar: list[float] | None = None  # value, low, high
    mark: float | None = None  # a line across the bar

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class Section:
    """A heading, a note on how to read it, and a list or a table."""

    title: str
    note: str = ""
    table: pd.DataFrame | None = None  # of cells, by each row's heading and its own label
    bullets: list[str] = field(default_factory=list)
    style: str = ""  # "folded", "signature" for the line to sign, or else its class in HTML

    @property
    def is_empty(self) -> bool:
        return not (self.note or self.bullets) and self.table is None


@cache
def _template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader  # kept out of `import fairorth`

    loader, is_html = PackageLoader("fairorth._audit", "."), ".html" in name
    return Environment(loader=loader, autoescape=is_html, trim_blocks=is_html).get_template(name)


def as_html(report: "AuditReport", *, standalone: bool, conclusion: str | None = None) -> str:
    return _template("report.html.jinja").render(
        title=report.settings["title"],
        facts=_facts(report.settings),
        purpose=report.settings["purpose"],
        rulings=[one._replace(grounds=without_advice(one.grounds)) for one in report._rulings],
        sections=_sections(report, conclusion),
        standalone=standalone,
    )


def as_text(report: "AuditReport") -> str:
    settings = report.settings
    facts = "\n".join(f"{name}: {fact}" for name, fact in _facts(settings).items())
    opening = [
        Section(settings["title"], facts),
        Section("Purpose", settings["purpose"]),
        Section("Verdicts", bullets=[without_advice(str(one)) for one in report._rulings]),
    ]
    filled = (one for one in [*opening, *_sections(report)] if not one.is_empty)
    return "\n\n".join("\n".join(_lines(section)) for section in filled)


def _lines(section: Section) -> Iterator[str]:
    for paragraph in [section.title.upper(), *section.note.splitlines()]:
        yield textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)
    for item in section.bullets:
        yield textwrap.fill(f"- {item}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    if section.table is not None:
        for heading, rows in section.table.groupby(level=0, sort=False):
            yield "\n" + _table_as_text(rows.droplevel(0).rename_axis(index=None, columns=heading))


def _table_as_text(cells: pd.DataFrame) -> str:
    """Put the intervals beside their figures, or if that is too wide, under them."""
    texts = cells.map(str)
    is_too_wide = len(texts.to_string().splitlines()[0]) > _WIDTH
    intervals = cells.map(lambda cell: cell.interval).set_axis([""] * len(cells))
    if is_too_wide and intervals.to_numpy().any():
        both = pd.concat([cells.map(lambda cell: cell.text), intervals])
        texts = both.iloc[np.arange(len(both)).reshape(2, -1).T.ravel()]
    return texts.to_string(line_width=_WIDTH)


def _facts(settings: dict[str, Any]) -> dict[str, str]:
    source = settings["data_source"] or "not named"
    facts = {"Date": settings["date"], "Data": source, "Size": wording.the_rows(settings)}
    if settings["model"]:
        digest = settings["digest"] or "none, since the model cannot be saved"
        facts |= {"Model": settings["model"], "Digest of the fitted model": digest}
    libraries = (f"{name} {version}" for name, version in settings["versions"].items())
    return facts | {"Libraries": ", ".join(libraries)}


def _sections(report: "AuditReport", conclusion: str | None = None) -> Iterator[Section]:
    """Yield all that follows the verdicts. What is empty is not shown."""
    settings, impact, changes = report.settings, report.impact, report.adjustment
    limits = {"most_ranked": _MOST_RANKED, "most_metric_rows": _MOST_METRIC_ROWS}
    facts = vars(wording) | limits | {"report": report, "settings": settings}
    notes = _template("notes.jinja").make_module(facts)

    def note_on(title: str) -> str:
        return " ".join(getattr(notes, title.lower().replace(" ", "_")).split())

    if changes is not None:
        changes = changes[changes["attribute"] != settings["intersection"]]
        changes = _cells(changes, list(changes.columns.drop("attribute")))
    if settings["adjustment"]:
        yield Section("Adjustment", note_on("Adjustment"), changes, style="plain")
    warnings = [*map(without_advice, report.warnings)]
    yield Section("Needs attention", bullets=warnings, style="attention")
    remarks = (
        text for text in report.summary[len(report._rulings) :] if text != settings["adjustment"]
    )
    yield Section("Findings", bullets=[*map(without_advice, remarks)])
    yield Section(
        "Conclusion", settings["conclusion"] if conclusion is None else conclusion, style="authored"
    )
    yield Section("", style="signature")

    tiny = []  # the intersections that are folded away
    if impact is not None:
        is_tiny = (impact["small"] | impact["excluded"]) & (impact["verdict"] != "fails")
        is_tiny &= impact["attribute"] == settings["intersection"]
        tiny = [(settings["intersection"], str(group)) for group in impact["group"][is_tiny]]

    for title, table in _tables(report):
        is_tiny = table.index.isin(tiny)
        yield Section(title, note_on(title), table[~is_tiny])
        if is_tiny.any():
            title = counted(is_tiny.sum(), "small intersection")
            yield Section(title, table=table[is_tiny], style="folded")
    if settings["estimator"] is not None and report.certificate is None:
        yield Section("Certificate", without_advice(f"None applies. {report.why_no_certificate}"))
    shown = {name: v for name, v in settings.items() if name not in _SHOWN_ELSEWHERE}
    bullets = [f"{name}: {value}" for name, value in shown.items() if value is not None]
    yield Section("What is needed to repeat this audit", bullets=bullets, style="folded")


def _tables(report: "AuditReport") -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the title and the cells of each table, in the order in which a reviewer needs them."""
    settings, impact, line = report.settings, report.impact, report.settings["min_ratio"]
    if impact is not None:
        columns = [*_RATES, "standardized_mean_difference", "verdict"]
        yield "Selection rates", _cells(impact.assign(mark=line), columns)
    if report.proof is not None and report.alternatives is not None:
        ratios = ["impact_ratio", "impact_ratio_low"]
        proof = report.proof.assign(impact_ratio_high=np.nan)
        yield "Proof", _cells(proof, ["group", "reference", "stratum", "rows", *ratios])
        tried = report.alternatives
        tried = tried.assign(
            candidate=[name or "unadjusted" for name in tried.index],
            result=np.select([tried.chosen, tried.passed], ["chosen", "proven"], "unproven"),
        )
        quality = ["precision", "outcome_known", "expected_precision", "auc"]
        yield "Alternatives", _cells(tried, ["candidate", "changed", *quality, *ratios, "result"])
    if impact is not None and report.by_stratum is not None:
        columns = ["group", "against", "overall_ratio", "explained_share", "shortfall"]
        columns += ["mean_difference", "adjusted_mean_difference"]
        yield "Within the strata", _cells(impact[~impact["excluded"]], columns)
        compared = report.by_stratum[~report.by_stratum["alone"]].assign(mark=line)
        worst = worst_first(compared).drop_duplicates(["attribute", "stratum"])
        worst = worst.groupby("attribute").head(_MOST_RANKED).sort_index()
        yield "Stratum by stratum", _cells(worst, ["stratum", *_RATES, "verdict"])
    if report.estimates is not None:
        estimates = report.estimates.assign(attribute=report.estimates["estimator"].map(_heading))
        yield "Estimates", _cells(estimates, ["group", "selection_rate"])
    if report.by_period is not None:
        worst = worst_first(report.by_period).drop_duplicates(["attribute", "period"]).sort_index()
        yield "Period by period", _cells(worst.assign(mark=line), ["period", *_RATES, "verdict"])
    if report.by_class is not None:
        columns = ["class", "positives", "true_positive_rate_gap", "lowest_true_positive_rate"]
        columns += ["selection_rate_gap", "lowest_selection_rate"]
        yield "Class by class", _cells(report.by_class, columns)
    if report.price is not None and report.price_by_group is not None:
        price = report.price.assign(measure=report.price.index.map(_heading))
        yield "Price of fairness", _cells(price, ["measure", "baseline", "model", "change"])
        columns = list(report.price_by_group.columns.drop("attribute"))
        yield "Who gains and who loses", _cells(report.price_by_group, columns)
    if report.by_group is not None and report.gaps is not None:
        by_group = report.by_group.set_index("attribute").loc[settings["attributes"]].reset_index()
        by_group = wording.by_what_happened(by_group, settings)
        size = "with_outcome" if wording.coverage(settings) else "count"
        for title, metrics in [
            ("Error rates", [*_ERRORS, "accuracy", "precision"]),
            ("Predictions", ["mean_prediction", "mean_error", "mean_absolute_error"]),
            ("Ranking and calibration", ["auc", "calibration_gap", "calibration_error"]),
        ]:
            if by_group.columns.isin(metrics).any():
                yield title, _cells(by_group, ["group", size, *metrics])
        if len(report.gaps):
            gaps = report.gaps.assign(measure=report.gaps.index.map(_heading))
            yield "Largest gaps", _cells(gaps, ["measure", "value"])
    if settings["metrics"] and report.metric_frame is not None:
        yield "Your metrics", _cells_of_metrics(report.metric_frame.by_group)
    if report.leakage is not None and report.proxies is not None:
        probes = report.leakage.rename_axis(["attribute", "probe"]).reset_index()
        probes[["attribute", "probe"]] = probes[["attribute", "probe"]].map(_heading)
        probes["mark"] = probes["chance"]
        yield "Leakage", _cells(probes, ["probe", "leakage", "chance", "auc"])
        yield "Proxies", _cells(report.proxies[:_MOST_RANKED], ["column", "leakage"])
    if report.certificate is not None:
        pairs = report.certificate.by_pair
        pairs = pairs if len(pairs) <= _MOST_RANKED else report.certificate.by_attribute
        rows, names = pairs.to_dict("records"), settings["group_names"]
        pairs = pairs.assign(
            group=[renamed(row["group_a"], row.get("attribute"), names) for row in rows],
            against=[renamed(row["group_b"], row.get("attribute"), names) for row in rows],
        )
        columns = ["group", "against", "class", "rows_a", "rows_b", "observed", "bound"]
        yield "Certificate", _cells(pairs, [*columns, "noise_share"])


def _cells(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Write those of the `columns` that a table has. The first labels the rows."""
    label, *names = (name for name in columns if name in table)
    rows = table.to_dict("records")
    index = [[str(row.get(name, "")) for row in rows] for name in ("attribute", label)]
    return pd.DataFrame(
        [[_cell(row, name) for name in names] for row in rows],
        index=pd.MultiIndex.from_arrays(index, names=[None, _heading(label)]),
        columns=list(map(_heading, names)),
    )


def _cell(row: dict[str, Any], name: str) -> Cell:
    value = row[name]
    if name == "verdict":
        return Cell("left out") if row["excluded"] else Cell(value, f"verdict {value}")
    if name in _LABELS or name.startswith("lowest_"):
        return Cell("" if pd.isna(value) else str(value))
    prefix = "" if name in ("value", "leakage") else f"{name}_"
    low, high = (row.get(prefix + end, np.nan) for end in ("low", "high"))
    write = _format_of(name)
    interval, bar = span(low, high, write), None
    if interval and name in _WITH_A_BAR:
        bar = np.clip([value, low, high], 0, 1).tolist()
    if interval and name == "impact_ratio" and row["reference"] and value == 1:
        interval = "reference"
    return Cell(write(value), "numeric", interval, bar, row.get("mark"))


def _format_of(name: str) -> Callable[[float], str]:
    if name.startswith(_COUNTS):
        return lambda count: "n/a" if np.isnan(count) else f"{count:z,.0f}"
    if name.startswith(_SHARES):
        return percent
    return at_least if name == "impact_ratio_low" else number


def _cells_of_metrics(by_group: pd.DataFrame) -> pd.DataFrame:
    """Write the user's metrics under their own names. A metric need not return a number."""
    shown = by_group.dropna(how="all")[:_MOST_METRIC_ROWS]
    labels = [" & ".join(map(str, key)) for key in shown.index.to_frame().to_numpy(dtype=object)]
    headings = [" & ".join(shown.index.names)] * len(shown)
    cells = shown.map(lambda v: Cell(number(v) if isinstance(v, float) else str(v), "numeric"))
    return cells.set_axis(pd.MultiIndex.from_arrays([headings, labels], names=[None, "Group"]))


def _heading(name: str) -> str:
    return _HEADINGS.get(name) or re.sub("^Auc", "AUC", name.replace("_", " ").capitalize())
