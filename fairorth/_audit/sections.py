"""The tables of a report, in the order in which a reviewer needs them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from fairorth._audit import wording
from fairorth._audit.audited import are_tiny
from fairorth._audit.evidence import (
    OF_SCORES,
    SENSITIVE_CODE,
    TARGET_CODE,
    Evidence,
    metrics_in,
)
from fairorth._audit.figures import counted, percent, the_line
from fairorth._audit.findings import Finding
from fairorth._audit.render import (
    Cell,
    Page,
    Section,
    by_attribute,
    count,
    figure,
    limits,
    plain,
    words,
)

_MAX_ROWS = 15  # of ranked tables
_PAIR = {"attribute": "Attribute", "group_a": "Group", "group_b": "Against", "class": "Class"}
_IN_THE_HEADING = ("title", "date", "data_source")


def sections(evidence: Evidence, leads: dict[str, str]) -> Iterator[Section]:
    settings = evidence.settings
    if evidence.impact is not None:
        yield replace(_impact(evidence.impact, settings), lead=leads.get("impact", ""))
    if evidence.by_period is not None:
        yield _periods(evidence.by_period, settings["min_ratio"])
    if evidence.price is not None and evidence.price_by_group is not None:
        yield _price(evidence.price, settings)
        yield _price_by_group(evidence.price_by_group)
    if evidence.by_group is not None and evidence.gaps is not None:
        yield from _by_group(evidence.by_group, settings)
        yield _gaps(evidence.gaps, evidence.by_group["attribute"].iloc[0], settings["min_ratio"])
    if evidence.leakage is not None and evidence.proxies is not None:
        yield replace(_leakage(evidence.leakage), lead=leads.get("leakage", ""))
        yield replace(_proxies(evidence.proxies), lead=leads.get("proxies", ""))
    if settings["estimator"] is not None:
        yield replace(_certificate(evidence), lead=leads.get("certificate", ""))
    yield _settings(settings)


def _rate_and_ratio(row: Any, min_ratio: float) -> list[Cell]:
    ratio = figure(*limits(row, "impact_ratio"), bar=True, mark=min_ratio)
    if row["reference"] and ratio.bar:
        ratio = replace(ratio, interval="reference")
    rate = figure(*limits(row, "selection_rate"), write=percent)
    return [Cell(str(row["group"])), count(row["rows"]), rate, ratio]


def _verdict(row: Any) -> Cell:
    return Cell("left out") if row["excluded"] else Cell(row["verdict"], verdict=row["verdict"])


def _impact(table: pd.DataFrame, settings: dict[str, Any]) -> Section:
    scored = [name for name in table if name == "standardized_mean_difference"]
    min_ratio = settings["min_ratio"]

    def cells(row: Any) -> list[Cell]:
        return [*_rate_and_ratio(row, min_ratio), *(plain(row[n]) for n in scored), _verdict(row)]

    def heading(row: Any) -> str:
        unknown = f" (unknown in {counted(row['unknown_rows'])})"
        return row["attribute"] + unknown * bool(row["unknown_rows"])

    reference = "the highest rate" if settings["reference_group"] is None else "the reference's"
    note = (
        f"The impact ratio is a group's selection rate over {reference}. A group meets or fails "
        f"{the_line(min_ratio)} only if its whole range does; the ranges allow for the number of "
        "comparisons."
    )
    if settings["min_share"]:
        note += f" Groups under {100 * settings['min_share']:g}% of the data get no ratio."
    if scored:
        note += " The score gap is the standardised mean difference from the reference."
    header = ["Group", "Rows", "Selection rate", "Impact ratio", *["Score gap"] * len(scored)]
    rows = list(by_attribute(table, cells, heading))
    return Section("Selection rates", note, [*header, "Verdict"], rows)


def _periods(table: pd.DataFrame, min_ratio: float) -> Section:
    keys = ["attribute", "period"]
    tiny = table.groupby(keys)["effective_rows"].transform(are_tiny)
    failing = table["verdict"] == "fails"
    priorities = {
        "passing": ~failing,
        "set_aside": tiny | table["excluded"],
        "reference": table["reference"],
        "meeting": table["verdict"] == "meets",
    }
    ranked = table.assign(**priorities).sort_values([*priorities, "impact_ratio"])
    worst = ranked.drop_duplicates(keys).sort_index()
    rows = by_attribute(
        worst, lambda row: [Cell(row["period"]), *_rate_and_ratio(row, min_ratio), _verdict(row)]
    )
    note = (
        "The group that fares worst in each period, with no tiny group as the reference. Periods "
        "too small to judge alone are pooled. The ranges allow for the number of periods too."
    )
    header = ["Period", "Group", "Rows", "Selection rate", "Impact ratio", "Verdict"]
    return Section("Period by period", note, header, list(rows))


def _price(table: pd.DataFrame, settings: dict[str, Any]) -> Section:
    rows = [
        [Cell(words(name)), *map(plain, row[["baseline", "model"]]), figure(*limits(row, "change"))]
        for name, row in table.iterrows()
    ]
    selection = wording.selection(settings["baseline_cutoff"], settings["pos_label"])
    note = f"Both on the same rows. For the baseline, selected means {selection}"
    return Section("Price of fairness", note, ["Measure", "Baseline", "This model", "Change"], rows)


def _price_by_group(table: pd.DataFrame) -> Section:
    metrics = [name.removesuffix("_model") for name in table if name.endswith("_model")]

    def cells(row: Any) -> list[Cell]:
        def both(name: str) -> Cell:
            write = (percent,) if name == "selection_rate" else ()
            ends = (plain(row[f"{name}_{end}"], *write).text for end in ("baseline", "model"))
            return Cell(" → ".join(ends), numeric=True)

        counts = (count(row[name]) for name in ("rows", "gained", "lost"))
        return [Cell(str(row["group"])), *counts, *map(both, metrics)]

    note = (
        "From the baseline to this model. Gained counts the rows that only this model selects, and "
        "lost those that only the baseline does."
    )
    header = ["Group", "Rows", "Gained", "Lost", *map(words, metrics)]
    return Section("Who gains and who loses", note, header, list(by_attribute(table, cells)))


def _by_group(table: pd.DataFrame, settings: dict[str, Any]) -> Iterator[Section]:
    is_finest = table["attribute"] == table["attribute"].iloc[0]
    table = pd.concat([table[~is_finest], table[is_finest]])

    def section(title: str, note: str, metrics: list[str], bare: list[str]) -> Section:
        def cells(row: Any) -> list[Cell]:
            figures = [*(figure(*limits(row, n)) for n in metrics), *(plain(row[n]) for n in bare)]
            return [Cell(str(row["group"])), count(row["count"]), *figures]

        header = ["Group", "Rows", *map(words, metrics + bare)]
        return Section(title, note, header, list(by_attribute(table, cells)))

    metrics = [name for name in metrics_in(table) if name not in ("selection_rate", *OF_SCORES)]
    if "positives" in table:
        note = (
            f"The true positive rate is the share selected of those whose outcome was "
            f"{settings['pos_label']!r}; the false positive rate is that of the others."
        )
        yield section("Error rates", note, metrics, [])
    elif metrics:
        note = "An error is the prediction minus the true value." * (len(metrics) > 1)
        yield section("Predictions", note, metrics, [])
    if "auc" in table:
        note = (
            "AUC is how well the scores rank a group's members, from 0.5 (a coin toss) to 1. The "
            "calibration gap is their mean predicted chance minus their real rate. The error is "
            "the mean size of that gap over deciles, which noise inflates in small groups."
        )
        if not settings["scores_are_probabilities"]:
            note += " These scores are not chances, so each stands for its real rate in all rows."
        yield section("Ranking and calibration", note, list(OF_SCORES), ["calibration_error"])


def _gaps(table: pd.DataFrame, attribute: str, min_ratio: float) -> Section:
    rates = "demographic_parity_ratio" in table.index
    rows = [
        [Cell(words(name)), figure(value, low, high, rates, min_ratio if "ratio" in name else None)]
        for name, value, low, high in table.itertuples()
    ]
    note = (
        f"Each figure is for the worst pair of groups of {attribute}, however small, and its range "
        "allows for that choice."
    )
    if rates:
        note += " Differences are best at 0, and the ratio at 1."
    return Section("Largest gaps", note, ["Measure", "Value"], rows)


def _leakage(table: pd.DataFrame) -> Section:
    rows = [
        [
            Cell(representation),
            Cell(words(probe)),
            figure(row["leakage"], row["low"], row["high"], True, row["chance"]),
            plain(row["chance"]) if row["chance"] < 1 else Cell("too few rows", numeric=True),
            plain(row["auc"]),
        ]
        for (representation, probe), row in table.iterrows()
    ]
    note = (
        "Leakage is the largest gap in selection rate between two groups that a fresh model, the "
        "probe, could produce. Where there is none, a probe rarely finds more than the noise "
        "level, and its AUC is near 0.5. The raw features exclude the attribute's own columns."
    )
    if TARGET_CODE in table.index:
        note += " z_T is the fair transformer's output, which later steps get to see."
    if SENSITIVE_CODE in table.index:
        note += " z_S is the part that it sets aside, which is meant to hold the group."
    header = ["Representation", "Probe", "Leakage", "Noise level", "AUC"]
    return Section("Leakage", note, header, rows)


def _proxies(table: pd.DataFrame) -> Section:
    rows = [
        [Cell(str(row["column"])), figure(row["leakage"], row["low"], row["high"], True)]
        for row in table[:_MAX_ROWS].to_dict("records")
    ]
    note = "The leakage of each input column alone. Columns can reveal more together."
    if len(table) > _MAX_ROWS:
        note += f" The first {_MAX_ROWS} of {len(table):,} are shown."
    return Section("Proxies", note, ["Column", "Leakage"], rows)


def _certificate(evidence: Evidence) -> Section:
    if (certificate := evidence.certificate) is None:
        return Section("Certificate", f"None applies. {evidence.why_no_certificate}")
    pairs = certificate.by_pair
    shown = pairs if len(pairs) <= _MAX_ROWS else certificate.by_attribute
    names = [name for name in _PAIR if name in pairs]
    rows = [
        [
            *(Cell(str(pair[name])) for name in names),
            Cell(f"{pair['rows_a']:,} / {pair['rows_b']:,}", numeric=True),
            plain(pair["observed"]),
            plain(pair["bound"]),
            Cell(f"{pair['noise_share']:.0%}", numeric=True),
        ]
        for pair in shown.to_dict("records")
    ]
    note = (
        f"An upper bound on the gap for {certificate.covers}. It "
        "speaks of the groups as labelled; estimated groups can understate the gap. It assumes "
        "that these rows are a random sample of the people whom the model will meet, and were not "
        "used to choose it. It implies neither the four-fifths ratio nor fairness to individuals."
    )
    if len(shown) < len(pairs):
        note += f" Of {len(pairs):,} pairs, the worst of the sizeable groups are shown."
    header = [*map(_PAIR.get, names, names), "Rows", "Observed", "Bound", "Noise"]
    return Section("Certificate", note, header, rows)


def _settings(settings: dict[str, Any]) -> Section:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name}={item!r}" for name, item in value.items())
        return str(value)

    rows = [
        [Cell(name), Cell(show(value))]
        for name, value in settings.items()
        if value is not None and name not in _IN_THE_HEADING
    ]
    return Section("Settings", "What is needed to repeat this audit.", ["Setting", "Value"], rows)


def page_of(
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
