"""The probes against known truths."""

import numpy as np
import pandas as pd
import pytest
from measured import survey
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from fairorth import (
    FairnessWarning,
    audit_predictions,
    leakage_score,
    make_leakage_scorer,
    measure_leakage,
)
from fairorth._audit import probing
from fairorth._data.sample import Given
from fairorth._data.table import Table
from fairorth.metrics import _probes as probes
from fairorth.metrics._leakage import probe_leakage
from fairorth.metrics._observing import observe

MEAN_TRUTH = 2 * norm.cdf(0.5) - 1


CROSSING = np.sqrt(2 * np.log(2) / (1 - 1 / 4))  # where N(0, 1) and N(0, 4) are equally dense


VARIANCE_TRUTH = 2 * (norm.cdf(CROSSING) - norm.cdf(CROSSING / 2))


def leaky(kind, share, seed=0):
    rng = np.random.default_rng(seed)
    n = 2000 if share == 0.5 else 5000  # either way, a gap has a standard error of 0.023
    group, Z = rng.random(n) < share, rng.normal(size=(n, 4))
    if kind in ("mean", "tiny"):
        Z[:, 0] = (Z[:, 0] + group) * (1e-6 if kind == "tiny" else 1)
    elif kind == "variance":
        Z[:, 0] *= 1 + group
    elif kind == "xor":
        Z[:, 0] = (
            np.abs(Z[:, 0]) * np.sign(Z[:, 1]) * np.where(group ^ (rng.random(n) < 0.2), 1, -1)
        )
    return Z, group


def test_the_scale_of_a_column_changes_nothing():
    usual, tiny = (measure_leakage(*leaky(kind, 0.1), probes="linear") for kind in ("mean", "tiny"))
    assert tiny.leakage == pytest.approx(usual.leakage, abs=1e-3)
    assert tiny.leakage == pytest.approx(MEAN_TRUTH, abs=0.07)


@pytest.mark.parametrize(
    ("kind", "truth", "share"),
    [("mean", MEAN_TRUTH, 0.5), ("variance", VARIANCE_TRUTH, 0.1), ("xor", 0.6, 0.5)],
)
def test_a_hidden_leak_is_found(kind, truth, share):
    found = measure_leakage(*leaky(kind, share))
    assert found.leakage == pytest.approx(truth, abs=0.07)
    assert found.leakage == max(found.by_probe.values())
    assert found.interval[0] < truth < found.interval[1]


def test_noise_does_not_leak():
    shares = enumerate([0.5, 0.5, 0.1])
    runs = [measure_leakage(*leaky("noise", share, seed)) for seed, share in shares]
    assert np.mean([run.leakage for run in runs]) < 0.04
    assert all(run.interval[0] == 0 for run in runs)


def test_the_worst_pair_counts_and_is_named():
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b", "c"], 30_000, p=[0.8, 0.1, 0.1])
    code = rng.random(30_000) < np.select([group == "b", group == "c"], [0.3, 0.7], 0.5)
    found = measure_leakage(code, group)
    assert found.worst_pair == ("b", "c")
    assert (found.leakage, found.auc) == pytest.approx((0.4, 0.7), abs=0.03)
    assert found.accuracy == found.majority_rate == pytest.approx(0.8, abs=0.01)


def test_a_constraint_measures_within_classes():
    rng = np.random.default_rng(0)
    group = rng.random(4000) < 0.5
    y = rng.random(4000) < 0.3 + 0.4 * group
    Z = np.column_stack([y, group & ~y])
    leakage = {
        constraint: measure_leakage(Z, group, y=y, constraint=constraint).leakage
        for constraint in ("demographic_parity", "equalized_odds", "equal_opportunity")
    }
    assert list(leakage.values()) == pytest.approx([0.7, 1, 0], abs=0.03)
    with pytest.raises(ValueError, match="Pass y"):
        measure_leakage(Z, group, constraint="equalized_odds")


def test_a_serial_number_that_reveals_the_group_is_not_dropped():
    Z = np.column_stack([np.arange(600), np.zeros(600)])
    assert measure_leakage(Z, np.arange(600) < 300, probes="linear").leakage > 0.95


def test_tiny_groups_are_named():
    group = ["a"] * 100 + ["b"] * 100 + ["c"] * 3
    with pytest.warns(FairnessWarning, match=r"'c' \(3 rows\)"):
        assert measure_leakage(np.zeros(203), group).leakage == 0
    with pytest.raises(ValueError, match="at least 10 rows"):
        measure_leakage(np.zeros(103), group[100:])


def test_labels_that_probes_cannot_read_are_reported():
    postcode = np.repeat(np.arange(500), 4)
    Z = pd.DataFrame({"postcode": [f"z{code}" for code in postcode]})
    with pytest.warns(FairnessWarning, match="miss the rarer labels of 'postcode'"):
        measure_leakage(Z, postcode % 2, probes=["counting"])


@pytest.mark.parametrize("probe", ["linear", "boosted_trees"])
def test_probes_find_a_leak_that_only_the_weights_show(probe):
    X, _, weights = survey(8000, 1)
    found = measure_leakage(X["income"], X["sex"], sample_weight=weights, probes=probe)
    assert found.leakage == pytest.approx(0.383, abs=0.06)  # of two normals, one deviation apart
    assert found.interval[0] < 0.383 < found.interval[1]


def test_probes_are_not_judged_on_persons_whom_they_know():
    rng, ids = np.random.default_rng(0), np.arange(400).repeat(8)
    Z, group = rng.normal(size=(400, 5))[ids] + rng.normal(0, 0.01, (3200, 5)), ids % 2
    assert measure_leakage(Z, group, probes="boosted_trees").leakage > 0.5
    assert measure_leakage(Z, group, person_ids=ids, probes="boosted_trees").interval[0] == 0


@pytest.mark.filterwarnings("ignore:Too small to")
def test_a_small_group_counts_only_beyond_its_noise():
    rng, group = np.random.default_rng(0), np.repeat(range(8), [3000] * 2 + [25] * 6)
    runs = [measure_leakage(rng.integers(12, size=len(group)), group) for _ in range(10)]
    assert np.mean([run.leakage for run in runs]) < 0.03
    assert min(run.interval[1] for run in runs) > 0.3
    exposed = measure_leakage(np.where(group == 7, 12, rng.integers(12, size=len(group))), group)
    assert exposed.leakage > 0.7
    assert 7 in exposed.worst_pair


def test_attributes_can_be_measured_each_on_its_own():
    both = pd.DataFrame(np.random.default_rng(0).integers(2, size=(4000, 2)), columns=["a", "b"])
    Z = (both["a"] ^ both["b"]).to_frame("z")
    assert measure_leakage(Z, both).leakage == 1
    assert measure_leakage(Z, both, intersections=False).leakage < 0.06
    model = LogisticRegression().fit(Z, Z["z"])
    assert make_leakage_scorer(intersections=False)(model, Z, sensitive_features=both) > -0.06
    assert leakage_score(model, Z, sensitive_features=both) == -1


def test_probes_tell_spellings_apart():
    group = np.arange(400) % 2
    assert measure_leakage(pd.DataFrame({"z": np.where(group, "7", "07")}), group).leakage == 1


def test_an_audit_of_many_rows_spares_large_groups_only(monkeypatch):
    """A quick look takes one fold of some rows, and a rare group keeps all of its own."""
    monkeypatch.setattr(probing, "_MOST_PROBED", 8000)
    monkeypatch.setattr(probes, "BUILT_IN", ("linear", "boosted_trees"))
    rng = np.random.default_rng(0)
    Z, group = rng.normal(size=(40_000, 3)), rng.integers(2, size=40_000)
    Z[:, 0] = (
        np.abs(Z[:, 0]) * np.sign(Z[:, 1]) * np.where(group ^ (rng.random(40_000) < 0.2), 1, -1)
    )
    found = audit_predictions(Z[:, 2], sensitive_features=group, X=Z).leakage.max()
    assert found["leakage"] == pytest.approx(0.6, abs=0.07)
    group[:300], Z[:300, 2] = 2, Z[:300, 2] + 2
    found = audit_predictions(Z[:, 1], sensitive_features=group, X=Z).leakage.max()
    assert found["leakage"] == pytest.approx(2 * norm.cdf(1) - 1, abs=0.08)


def test_a_single_fold_keeps_its_confidence():
    rng, covered = np.random.default_rng(0), []
    group = np.arange(6600) % 2
    groups = observe(None, Given(np.zeros((6600, 1)), sensitive_features=group))
    for seed in range(100):
        Z = Table((rng.normal(size=6600) + group)[:, None])
        found = probe_leakage(
            Z, groups.groups, groups.grouped(), "linear", seed=seed, is_quick=True
        )
        covered.append(found.interval[0] < MEAN_TRUTH < found.interval[1])
    assert np.mean(covered) >= 0.9
