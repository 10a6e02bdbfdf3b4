"""Weights, persons, counts and labels, as an audit reads them."""

import numpy as np
import pandas as pd
import pytest
from applicants import BOTH, ROWS, SCORE, SEX, Y, counted
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from fairorth import InputWarning, audit_predictions


def tables(rows, **options):
    given = {"sensitive_features": rows[["sex", "race"]], "y": rows["y"], "periods": rows["day"]}
    report = audit_predictions(rows["score"], baseline=1 - rows["score"], **given, **options)
    return [report.impact, report.by_group, report.gaps, report.price, report.by_period]


def test_equal_weights_change_nothing_and_a_weight_of_zero_drops_the_row():
    kept = ROWS["race"] != "c"
    damaged = ROWS.assign(score=SCORE.where(kept))
    for found, expected in zip(
        tables(damaged, sample_weight=7.3 * kept), tables(ROWS[kept]), strict=True
    ):
        assert_frame_equal(found, expected, check_exact=True)


def test_copies_of_a_person_add_no_evidence():
    copies = ROWS.loc[ROWS.index.repeat(3)]
    for found, expected in zip(tables(copies, person_ids=copies.index), tables(ROWS), strict=True):
        limits = expected.filter(regex="low$|high$").columns
        assert_allclose(found[limits], expected[limits], rtol=1e-6)


@pytest.mark.parametrize(
    "label", ["Unknown/Invalid", "(null)", "--", "I don't wish to answer", "Race Not Available"]
)
def test_people_of_unknown_group_are_counted_and_set_no_bar(label):
    counts = {("a", "f"): (490, 1000), ("b", "m"): (500, 1000), (label, "m"): (240, 250)}
    with pytest.warns(InputWarning, match="taken to mean that the group is unknown"):
        report = counted(counts)
    assert report.impact["group"].tolist() == ["a", "b", "f", "m", "a & f", "b & m"]
    assert report.summary[0].startswith("race: meets")
    assert report.impact["unknown_rows"].tolist() == [250, 250, 0, 0, 250, 250]


def test_a_label_that_may_be_unknown_gets_a_word_and_a_real_one_none():
    for label in ("U", "Other or unknown"):
        with pytest.warns(InputWarning, match="was read as a group"):
            counted({"a": (50, 100), "b": (50, 100), label: (90, 100)})
    with pytest.warns(InputWarning, match="look alike"):
        counted({"Male": (5, 10), "Male.": (5, 10)})
    assert len(counted({"Not Hispanic": (5, 10), "Other": (5, 10), "+": (5, 10)}).impact) == 3


def cells():
    """Return a table of counts, in which only a random fifth of the people have a race."""
    rng = np.random.default_rng(0)
    black = rng.choice([0.1, 0.8], len(ROWS))
    race = pd.Series(np.where(rng.random(len(ROWS)) < black, "black", "white"))
    rows = ROWS[["sex", "y"]].assign(
        score=(4 * SCORE).round() / 4,
        old=np.where(SCORE * ROWS["weight"] > 0.5, 0.7, 0.1 * Y),
        job=ROWS["race"] == "a",
        year=ROWS["day"].dt.year,
        weight=np.where(SCORE > 0.6, 2.5, 1),
        black=black,
        race=race.where(ROWS.index % 5 == 0),
    )
    return rows.value_counts(dropna=False, sort=False).reset_index()


CELLS = cells()
PARTS = {
    "weights": lambda rows: {"sample_weight": rows["weight"]},
    "controls": lambda rows: {"control_features": rows["job"]},
    "periods": lambda rows: {"periods": rows["year"]},
    "baseline": lambda rows: {"baseline": rows["old"]},
    "rate": lambda rows: {"selection_rate": 0.35, "y": rows["y"].where(rows["job"])},
    "quantity": lambda rows: {"y": rows["old"] + rows["weight"]},
    "gaps": lambda rows: {"sensitive_features": rows[["sex", "race"]], "min_share": 0.2},
    "estimated": lambda rows: {
        "group_probabilities": pd.DataFrame({"black": rows["black"], "white": 1 - rows["black"]})
    },
}


@pytest.mark.parametrize(
    "parts",
    [
        "",
        "weights controls periods baseline",
        "rate gaps controls periods",
        "quantity weights controls baseline",
        "estimated periods",
        "estimated gaps weights periods baseline",
    ],
)
@pytest.mark.filterwarnings("ignore::fairorth.FairnessWarning")
def test_a_table_of_counts_gives_the_report_of_as_many_rows(parts):
    def audited(rows, **options):
        options |= {"sensitive_features": rows["sex"], "y": rows["y"]}
        for name in parts.split():
            options |= PARTS[name](rows)
        return audit_predictions(rows["score"], **options)

    found = audited(CELLS, counts=CELLS["count"])
    expected = audited(CELLS.loc[CELLS.index.repeat(CELLS["count"])].reset_index(drop=True))
    for name, table in vars(expected).items():
        if isinstance(table, pd.DataFrame):
            assert_frame_equal(getattr(found, name), table, obj=name, atol=1e-6)
    assert (found.summary, found.warnings) == (expected.summary, expected.warnings)
    if expected.metric_frame:
        assert_frame_equal(found.metric_frame.by_group, expected.metric_frame.by_group)


def test_counts_are_never_written_out():
    counts = np.array([48, 32, 12, 28]) * 10**12
    report = audit_predictions([1, 0, 1, 0], sensitive_features=list("mmff"), counts=counts)
    assert report.impact["rows"].tolist() == [40 * 10**12, 80 * 10**12]
    assert report.impact["impact_ratio_high"][0] == pytest.approx(0.5, abs=1e-4)


def test_shuffled_companions_of_an_array_and_empty_files_are_refused():
    with pytest.raises(ValueError, match="reordering"):
        audit_predictions(SCORE.to_numpy(), sensitive_features=SEX.sort_values(), baseline=SCORE)
    with pytest.raises(ValueError, match="no rows"):
        audit_predictions(SCORE[:0], sensitive_features=SEX[:0], periods=ROWS["day"][:0])


@pytest.mark.parametrize(("known", "name"), [(0, "race"), (1, "sex & race")])
def test_an_attribute_that_nobody_has_is_refused(known, name):
    attributes = BOTH.assign(sex=SEX.where(Y == 0), race=BOTH["race"].where(known * Y == 1))
    with pytest.raises(ValueError, match=f"group by '{name}' is unknown in every row"):
        audit_predictions(SCORE, sensitive_features=attributes)
