"""Lay out an audit's tables once, for both HTML and text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairorth._audit.evidence import Evidence, metrics_in
from fairorth._audit.wording import FOUR_FIFTHS, number, span
from fairorth._evaluation.certificate import rounded_up

_MAX_ROWS = 15  # of ranked tables


@dataclass(frozen=True)
class Cell:
    """Text, or a figure with its interval and perhaps a bar on a scale from 0 to 1."""

    text: str
    numeric: bool = False
    interval: str = ""
    bar: tuple[float, float, float] | None = None  # value, low, high
    mark: float | None = None  # a reference line across the bar


@dataclass(frozen=True)
class Section:
    """A heading, a note on how to read it, and a table."""

    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]


def sections(evidence: Evidence) -> Iterator[Section]:
    yield _leakage(evidence.leakage)
    yield _certificate(evidence)
    if evidence.by_group is not None and evidence.gaps is not None:
        yield _by_group(evidence.by_group, evidence.settings["pos_label"])
        yield _gaps(evidence.gaps)
    if evidence.price is not None:
        yield _price(evidence.price)
    yield _proxies(evidence.proxies)
    yield _settings(evidence.settings)


def _words(name: Any) -> str:
    return str(name).replace("_", " ").capitalize()


def _plain(value: float) -> Cell:
    return Cell(number(value), numeric=True)


def _count(value: int) -> Cell:
    return Cell(f"{value:,}", numeric=True)


def _figure(value: float, low: float, high: float, bar: bool = False, mark: Any = None) -> Cell:
    drawn = (value, low, min(high, 1)) if bar and pd.notna(low) else None
    return Cell(number(value), True, span(low, high), drawn, mark)


def _leakage(table: pd.DataFrame) -> Section:
    rows = [
        [
            Cell(representation),
            Cell(_words(probe)),
            _figure(row["leakage"], row["low"], row["high"], True, row["chance"]),
            _plain(row["chance"]),
            _plain(row["auc"]),
        ]
        for (representation, probe), row in table.iterrows()
    ]
    note = (
        "Leakage is the largest gap in selection rate between two groups that a fresh model, the "
        "probe, could produce. Noise alone rarely exceeds the chance level; for AUC, chance is "
        "0.5. The raw features exclude the attribute's own columns."
    )
    if "z_S" in table.index:
        note += " Later models see z_T; z_S is meant to hold the group, and is not passed on."
    return Section("Leakage", note, ["Representation", "Probe", "Leakage", "Chance", "AUC"], rows)


def _certificate(evidence: Evidence) -> Section:
    if evidence.certificate is None:
        return Section("Certificate", f"None applies. {evidence.why_no_certificate}", [], [])
    pairs = evidence.certificate.by_pair
    half = _MAX_ROWS // 2
    shown = pairs if len(pairs) <= _MAX_ROWS else pd.concat([pairs[:half], pairs[-half:]])
    names = [name for name in ("group_a", "group_b", "class") if name in pairs]
    rows = [
        [
            *(Cell(str(pair[name])) for name in names),
            Cell(f"{pair['rows_a']:,} / {pair['rows_b']:,}", numeric=True),
            _plain(pair["observed"]),
            Cell(rounded_up(pair["bound"]), numeric=True),
            Cell(f"{pair['noise_share']:.0%}", numeric=True),
        ]
        for pair in shown.to_dict("records")
    ]
    note = (
        "An upper bound on the gap of every model that sees only z_T. It assumes that these rows "
        "are a random sample of the people whom the model will meet, and were not used to choose "
        "it. It implies neither the four-fifths ratio nor fairness to individuals."
    )
    if len(shown) < len(pairs):
        note += f" The {half} highest and lowest of {len(pairs):,} bounds are shown."
    header = [*["Group", "Against", "Class"][: len(names)], "Rows", "Observed", "Bound", "Noise"]
    return Section("Certificate", note, header, rows)


def _by_group(table: pd.DataFrame, pos_label: Any) -> Section:
    metrics = metrics_in(table)
    labels = ["attribute", "group"] if table["attribute"].nunique() > 1 else ["group"]
    rows = [
        [
            *(Cell(str(row[label])) for label in labels),
            _count(row["count"]),
            *(
                _figure(
                    row[name], row[f"{name}_low"], row[f"{name}_high"], name == "selection_rate"
                )
                for name in metrics
            ),
        ]
        for row in table.to_dict("records")
    ]
    note = "An error is the prediction minus the true value."
    if pos_label is not None:
        note = f"A row counts as selected when the model predicts {pos_label!r}."
    title = f"Outcomes by {table['attribute'].iloc[0]}"
    return Section(title, note, [*map(_words, labels), "Rows", *map(_words, metrics)], rows)


def _gaps(table: pd.DataFrame) -> Section:
    rates = "demographic_parity_ratio" in table.index
    rows = [
        [
            Cell(_words(name)),
            _figure(value, low, high, rates, FOUR_FIFTHS if "ratio" in name else None),
        ]
        for name, value, low, high in table.itertuples()
    ]
    note = "Each figure is for the worst pair of groups, and its interval allows for that choice."
    if rates:
        note += " Differences are best at 0. The ratio is best at 1; the four-fifths line is 0.8."
    return Section("Gaps", note, ["Measure", "Value"], rows)


def _price(table: pd.DataFrame) -> Section:
    rows = [
        [
            Cell(_words(name)),
            _plain(row["baseline"]),
            _plain(row["model"]),
            _figure(row["change"], row["change_low"], row["change_high"]),
        ]
        for name, row in table.iterrows()
    ]
    header = ["Measure", "Baseline", "This model", "Change"]
    return Section("Price of fairness", "Both models on the same rows.", header, rows)


def _proxies(table: pd.DataFrame) -> Section:
    rows = [
        [Cell(str(row["column"])), _figure(row["leakage"], row["low"], row["high"], True)]
        for row in table[:_MAX_ROWS].to_dict("records")
    ]
    note = "The leakage of each input column alone. Columns can reveal more together."
    if len(table) > _MAX_ROWS:
        note += f" The first {_MAX_ROWS} of {len(table):,} are shown."
    return Section("Proxies", note, ["Column", "Leakage"], rows)


def _settings(settings: dict[str, Any]) -> Section:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name}={item!r}" for name, item in value.items())
        return str(value)

    rows = [
        [Cell(name), Cell(show(value))] for name, value in settings.items() if value is not None
    ]
    return Section("Settings", "What is needed to repeat this audit.", ["Setting", "Value"], rows)
