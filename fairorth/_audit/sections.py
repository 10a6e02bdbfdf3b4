"""The tables of a report, in the order in which a reviewer needs them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from fairorth._audit import wording
from fairorth._audit.evidence import OF_SCORES, SENSITIVE_CODE, TARGET_CODE, Evidence, metrics_in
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
from fairorth._audit.terms import renamed
from fairorth._audit.verdicts import Ruling, worst_first
from fairorth._audit.wording import counted, percent, the_line
from fairorth._utils.messages import at_least

_MAX_ROWS = 15  # of ranked tables
_PAIR = {"attribute": "Attribute", "group_a": "Group", "group_b": "Against", "class": "Class"}
_IN_THE_HEADING = ("title", "date", "data_source", "purpose", "conclusion", "proof")


def sections(evidence: Evidence, leads: dict[str, str]) -> Iterator[Section]:
    settings = evidence.settings
    tiny = set()
    if evidence.impact is not None:
        impact = evidence.impact
        is_tiny = (impact["small"] | impact["excluded"]) & (impact["verdict"] != "fails")
        is_tiny &= impact["attribute"] == settings["intersection"]
        tiny = set(impact[is_tiny].set_index(["attribute", "group"]).index)
        yield from _impact(impact, settings, leads.get("impact", ""), tiny)
    if evidence.proof is not None and evidence.alternatives is not None:
        yield from _proof(evidence.proof, evidence.alternatives, settings["proof"])
    if evidence.impact is not None and evidence.by_stratum is not None:
        yield from _controls(evidence.impact, settings["controls"], tiny)
        yield _strata(evidence.by_stratum, settings["min_ratio"])
    if evidence.estimates is not None:
        yield _estimates(evidence.estimates)
    if evidence.by_period is not None:
        yield _periods(evidence.by_period, settings["min_ratio"])
    if evidence.price is not None and evidence.price_by_group is not None:
        yield _price(evidence.price, settings)
        yield from _price_by_group(evidence.price_by_group, tiny)
    if evidence.by_group is not None and evidence.gaps is not None:
        yield from _by_group(evidence.by_group, settings, tiny)
        yield _gaps(evidence.gaps, settings)
    if evidence.leakage is not None and evidence.proxies is not None:
        yield replace(_leakage(evidence.leakage), lead=leads.get("leakage", ""))
        yield replace(_proxies(evidence.proxies), lead=leads.get("proxies", ""))
    if settings["estimator"] is not None:
        yield replace(_certificate(evidence), lead=leads.get("certificate", ""))
    yield _settings(settings)


def _rate_and_ratio(row: Any, min_ratio: float) -> list[Cell]:
    ratio = figure(*limits(row, "impact_ratio"), bar=True, mark=min_ratio)
    if row["reference"] and ratio.bar and row["impact_ratio"] == 1:
        ratio = replace(ratio, interval="reference")
    rate = figure(*limits(row, "selection_rate"), write=percent)
    return [Cell(str(row["group"])), count(row["rows"]), rate, ratio]


def _verdict(row: Any) -> Cell:
    return Cell("left out") if row["excluded"] else Cell(row["verdict"], verdict=row["verdict"])


def _folding(
    section: Section, table: pd.DataFrame, cells: Callable[[Any], list[Cell]], tiny: set[Any]
) -> Iterator[Section]:
    """Fill a section with the table's rows, and fold those of `tiny` intersections away."""
    is_tiny = table.set_index(["attribute", "group"]).index.isin(tiny)
    yield replace(section, rows=list(by_attribute(table[~is_tiny], cells)))
    if is_tiny.any():
        rows = list(by_attribute(table[is_tiny], cells))
        yield Section("", "", section.header, rows, folded=counted(len(tiny), "small intersection"))


def _impact(
    table: pd.DataFrame, settings: dict[str, Any], lead: str, tiny: set[Any]
) -> Iterator[Section]:
    scored = [name for name in table if name == "standardized_mean_difference"]
    min_ratio = settings["min_ratio"]

    def cells(row: Any) -> list[Cell]:
        return [*_rate_and_ratio(row, min_ratio), *(plain(row[n]) for n in scored), _verdict(row)]

    reference = "the highest rate" if settings["reference_group"] is None else "the reference's"
    note = (
        f"The impact ratio is a group's selection rate over {reference}. A group meets or fails "
        f"{the_line(min_ratio)} only if its whole range does."
    )
    if settings["controls"] is not None:
        note += f" The rates are overall, and the ratios are pooled within {settings['controls']}."
    if settings["min_share"]:
        note += f" Groups under {100 * settings['min_share']:g}% of the data get no ratio."
    header = ["Group", "Rows", "Selection rate", "Impact ratio", "Verdict"]
    if scored:
        note += " The score gap is the standardised mean difference; under 0 is worse."
        header.insert(-1, "Score gap")
    return _folding(Section("Selection rates", note, header, lead=lead), table, cells, tiny)


def _proof(proof: pd.DataFrame, alternatives: pd.DataFrame, statement: str) -> Iterator[Section]:
    def cells(row: Any) -> list[Cell]:
        names = Cell(str(row["group"])), Cell(str(row["reference"]))
        ratios = plain(row["impact_ratio"]), plain(row["impact_ratio_low"], at_least)
        return [*names, count(row["rows"]), *ratios]

    note = "These figures come from the rows that were set aside when the model was fitted."
    header = ["Group", "Against", "Rows", "Impact ratio", "At least"]
    yield Section("Proof", note, header, list(by_attribute(proof, cells)), statement)
    figures = ["precision", "auc", "impact_ratio"]
    rows = [
        [
            Cell(str(candidate or "unadjusted")),
            plain(row["changed"], percent),
            *(plain(row[name]) for name in figures),
            plain(row["impact_ratio_low"], at_least),
            Cell("chosen" if row["chosen"] else "proven" if row["passed"] else "not proven"),
        ]
        for candidate, row in alternatives.iterrows()
    ]
    note = (
        "The search for a less discriminatory alternative: each candidate on the rows of the "
        "proof, with its lowest impact ratio. Precision is the share of the selected who had "
        "the outcome that earns selection."
    )
    header = ["Candidate", "Decisions changed", "Precision", "AUC", "Impact ratio", "At least"]
    yield Section("Alternatives", note, [*header, "Result"], rows)


def _controls(table: pd.DataFrame, controls: str, tiny: set[Any]) -> Iterator[Section]:
    means = [name for name in ("mean_difference", "adjusted_mean_difference") if name in table]

    def cells(row: Any) -> list[Cell]:
        return [
            Cell(str(row["group"])),
            Cell(str(row["against"])),
            *(plain(row[name]) for name in ("impact_ratio", "overall_ratio")),
            plain(row["shortfall"], lambda n: "" if pd.isna(n) else f"{n:z,.0f}"),
            *(figure(*limits(row, name)) for name in means),
        ]

    note = (
        "The pooled ratio compares people only within their stratum, and the overall one compares "
        "everyone. The shortfall is how many more of a group would be selected if both groups had "
        "one rate in each stratum. A control can hide a bias that acts through it."
    )
    if means:
        note += " Differences in means are from the overall reference; adjusted is within strata."
    header = ["Group", "Against", "Pooled ratio", "Overall ratio", "Shortfall", *map(words, means)]
    section = Section(f"Within {controls}", note, header)
    return _folding(section, table[~table["excluded"]], cells, tiny)


def _strata(table: pd.DataFrame, min_ratio: float) -> Section:
    compared = table[~table["alone"]].assign(small=False)
    worst = worst_first(compared).drop_duplicates(["attribute", "stratum"])
    shown = worst.groupby("attribute", sort=False).head(_MAX_ROWS)
    note = "The group that fares worst in each stratum."
    if len(shown) < len(worst):
        note += f" Of each attribute's strata, the worst {_MAX_ROWS} are shown."
    return _one_group_each("stratum", note, shown.sort_index(), min_ratio)


def _periods(table: pd.DataFrame, min_ratio: float) -> Section:
    worst = worst_first(table).drop_duplicates(["attribute", "period"]).sort_index()
    note = "The group that fares worst in each period. Periods too small to judge alone are pooled."
    return _one_group_each("period", note, worst, min_ratio)


def _one_group_each(kind: str, note: str, table: pd.DataFrame, min_ratio: float) -> Section:
    def cells(row: Any) -> list[Cell]:
        return [Cell(str(row[kind])), *_rate_and_ratio(row, min_ratio), _verdict(row)]

    note += " The ranges allow for their number."
    header = [words(kind), "Group", "Rows", "Selection rate", "Impact ratio", "Verdict"]
    return Section(f"{words(kind)} by {kind}", note, header, list(by_attribute(table, cells)))


def _estimates(table: pd.DataFrame) -> Section:
    assumptions = table.groupby("estimator", sort=False)["assumes"].first()
    rows = [
        [Cell(str(group)), *(plain(rate, percent) for rate in own["selection_rate"])]
        for group, own in table.groupby("group", sort=False)
    ]
    note = "Each group's selection rate, by three estimators that use no true labels. They assume:"
    bullets = [f"{words(name)}: {assumes}" for name, assumes in assumptions.items()]
    header = ["Group", *map(words, assumptions.index)]
    return Section("Estimates", note, header, rows, bullets=bullets)


def _price(table: pd.DataFrame, settings: dict[str, Any]) -> Section:
    rows = [
        [Cell(words(name)), *map(plain, row[["baseline", "model"]]), figure(*limits(row, "change"))]
        for name, row in table.iterrows()
    ]
    selection = wording.selection(settings, "baseline_cutoff")
    note = f"Both on the same rows. For the baseline, selected means {selection}"
    return Section("Price of fairness", note, ["Measure", "Baseline", "This model", "Change"], rows)


def _price_by_group(table: pd.DataFrame, tiny: set[Any]) -> Iterator[Section]:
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
    return _folding(Section("Who gains and who loses", note, header), table, cells, tiny)


def _by_group(table: pd.DataFrame, settings: dict[str, Any], tiny: set[Any]) -> Iterator[Section]:
    order = {name: place for place, name in enumerate(settings["attributes"])}
    table = table.sort_values("attribute", key=lambda names: names.map(order), kind="stable")
    is_partial = 0 < settings["rows_with_an_outcome"] < settings["rows"] and "with_outcome" in table
    size = "with_outcome" if is_partial else "count"
    table = table[table[size].notna()].astype({size: int})

    def section(title: str, note: str, metrics: list[str], bare: list[str]) -> Iterator[Section]:
        def cells(row: Any) -> list[Cell]:
            figures = [*(figure(*limits(row, n)) for n in metrics), *(plain(row[n]) for n in bare)]
            return [Cell(str(row["group"])), count(row[size]), *figures]

        header = ["Group", "With outcome" if is_partial else "Rows", *map(words, metrics + bare)]
        return _folding(Section(title, note, header), table, cells, tiny)

    metrics = [name for name in metrics_in(table) if name not in ("selection_rate", *OF_SCORES)]
    if "positives" in table:
        note = (
            f"The true positive rate is the share selected of those whose outcome was "
            f"{wording.either(settings['pos_label'])}; the false positive rate is that of the "
            "others. Precision is the share of the selected who had that outcome."
        )
        yield from section("Error rates", note, metrics, [])
    elif metrics:
        note = "An error is the prediction minus the true value." if len(metrics) > 1 else ""
        yield from section("Predictions", note, metrics, [])
    if "auc" in table:
        note = (
            "AUC is how well the scores rank a group's members, from 0.5 (a coin toss) to 1. The "
            "calibration gap is their mean predicted chance minus their real rate. The error is "
            "the mean size of that gap over deciles, which noise inflates in small groups."
        )
        if not settings["scores_are_probabilities"]:
            note += " These scores are not chances, so each stands for its real rate in all rows."
        yield from section("Ranking and calibration", note, list(OF_SCORES), ["calibration_error"])


def _gaps(table: pd.DataFrame, settings: dict[str, Any]) -> Section:
    min_ratio = settings["min_ratio"]
    rates = "demographic_parity_ratio" in table.index
    rows = [
        [Cell(words(name)), figure(value, low, high, rates, min_ratio if "ratio" in name else None)]
        for name, value, low, high in table.itertuples()
    ]
    note = (
        "Each figure is for the worst pair among the groups that have an impact ratio, however "
        "small, and its range allows for that choice."
    )
    if settings["controls"] is not None:
        note += " These gaps, like the error rates, are overall and not within strata."
    if rates:
        note += (
            " Differences are best at 0, and the ratio at 1. To judge a group, quote its impact "
            "ratio above, whose range also allows for the other attributes and for small groups."
        )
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
    certificate = evidence.certificate
    if certificate is None:
        return Section("Certificate", f"None applies. {evidence.why_no_certificate}")
    pairs = certificate.by_pair
    shown = pairs if len(pairs) <= _MAX_ROWS else certificate.by_attribute
    names = [name for name in _PAIR if name in pairs]

    def label_of(pair: Any, name: str) -> str:
        new_names = evidence.settings["group_names"] if name.startswith("group") else None
        return str(renamed(pair[name], pair.get("attribute"), new_names))

    rows = [
        [
            *(Cell(label_of(pair, name)) for name in names),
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
    folded = "What is needed to repeat this audit"
    return Section("Settings", "", ["Setting", "Value"], rows, folded=folded)


def page_of(
    evidence: Evidence, findings: list[Ruling], summary: list[str], warnings: list[str]
) -> Page:
    """Lead with the verdicts and their rates. Other sentences follow, or head their own table."""
    settings = evidence.settings
    leads = {}  # the sentences of the summary that head a table
    if findings:
        leads = wording.about_the_inputs(evidence)
        leads["impact"] = wording.about_the_selected(settings)
    elsewhere = {*map(str, findings), *leads.values()}
    facts = {
        "Date": settings["date"],
        "Data": settings["data_source"] or "not named",
        "Size": wording.about_the_rows(settings),
    }
    remarks = [sentence for sentence in summary if sentence not in elsewhere]
    parts = list(sections(evidence, leads))
    title, place = "Findings", 0
    if findings:  # after the selection rates, and their folded rows
        title, place = "Other findings", 1 if parts[1].title else 2
    parts.insert(place, Section(title, "", bullets=remarks))
    if findings and evidence.leakage is not None:  # the first page is about the decisions
        place = [section.title for section in parts].index("Leakage")
        parts[place] = replace(parts[place], bullets=evidence._about_the_probes)
        warnings = [text for text in warnings if text not in evidence._about_the_probes]
    authored = settings["purpose"], settings["conclusion"]
    return Page(settings["title"], facts, *authored, findings, warnings, parts)
