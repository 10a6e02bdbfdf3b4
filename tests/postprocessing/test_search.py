"""The rows that fix a model and those that prove it, and the ways out when nothing is proven."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from lending import (
    NEW,
    ROWS,
    applicants,
    decide,
    linear,
    ratio,
    refusing_early,
    requirement_for,
    trial_of,
)
from scipy import stats
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from fairorth import (
    FairnessWarning,
    FairScoreTransformer,
    RequirementError,
    audit_predictions,
)
from fairorth._postprocessing.search import refusal_of


@pytest.fixture(scope="module")
def frozen():
    return FrozenEstimator(linear(random_state=0).fit(*applicants(6000, seed=2)))


def test_a_frozen_transformer_gives_all_rows_to_a_proof_that_the_audit_repeats(frozen):
    (X, y), before = ROWS, frozen.transform(ROWS[0])
    model = decide(frozen).fit(X, y)
    report = audit_predictions(model.predict(X), sensitive_features=X["group"])
    for column in ("rows", "impact_ratio", "impact_ratio_low"):
        np.testing.assert_allclose(model.proof_[column], report.impact[column])
    assert set(report.impact["verdict"]) == {"meets"}
    assert model.predict(NEW[0]).mean() == pytest.approx(0.3, abs=0.015)
    np.testing.assert_array_equal(frozen.transform(X), before)
    with pytest.raises(ValueError, match="was fitted on"):
        model.fit(*applicants(6000, seed=2))


def test_a_frozen_model_far_above_the_line_passes_where_full_balance_could_not():
    draw = {"shifts": (0, 1.5), "shares": (0.97, 0.03)}
    frozen = FrozenEstimator(
        linear(group_aware=True, random_state=0).fit(*applicants(6000, **draw))
    )
    table = decide(frozen, reference_group="a").fit(*applicants(700, 1, **draw)).alternatives_
    assert table["chosen"][0]
    assert table["impact_ratio_low"].iloc[-1] < 0.8


def test_weights_define_the_population_and_persons_stay_on_one_side():
    X, y = ROWS
    weights, twice = np.where(X["merit"] > 0, 1, 3), np.repeat(range(len(X)), 2)
    noisy = X.iloc[twice].assign(merit=lambda t: t["merit"] + np.resize([0, 1e-3], len(twice)))
    model = decide().fit(noisy, y[twice], sample_weight=weights[twice], person_ids=twice)
    new = NEW[0]
    selected, weights = model.predict(new), np.where(new["merit"] > 0, 1, 3)
    assert np.average(selected, weights=weights) == pytest.approx(0.3, abs=0.02)
    assert ratio(selected, new["group"], weights) > 0.8
    assert (model.proof_["rows"] % 2 == 0).all()
    assert "approximate" in str(model.proof_)


def test_twenty_codes_are_groups_and_stated_bins_are_proven():
    X, y = applicants(8000, shifts=(0, 0))
    loose = {"selection_rate": 0.8, "min_ratio": 0.6}
    codes = decide(**loose).fit(X.assign(group=40 + 7 * (X.index % 20)), y)
    assert len(codes.proof_) == 20
    ages = decide(linear(sensitive_bins=[40]), **loose).fit(X.assign(group=20 + X.index % 50), y)
    assert ages.proof_["group"].tolist() == ["< 40", "≥ 40"]


def test_a_column_of_risks_is_not_proven_as_it_stands():
    X, repaid = applicants(4000)
    scores = FairScoreTransformer("passthrough", sensitive_columns="group", group_aware=True)
    model = decide(scores, selection_rate=0.6, min_ratio=0.7)
    with pytest.raises(ValueError, match="rank backwards"):
        model.fit(X[["group"]].assign(risk=expit(-X["merit"])), repaid)
    selected = model.fit(X[["group", "merit"]], repaid).predict(X[["group", "merit"]])
    assert repaid[selected == 1].mean() > repaid.mean() + 0.1
    assert "assumes that the model behind the scores in X never learned" in str(model.proof_)


def test_a_leakage_budget_is_not_ignored_silently():
    with pytest.warns(FairnessWarning, match="leakage_budget=0.1 is ignored"):
        decide(linear(leakage_budget=0.1), min_ratio=0.1).fit(*applicants(1000))


def test_a_frozen_transformers_bins_are_not_those_of_another_attribute():
    (X, y), (new, outcomes) = applicants(1000), applicants(1000, seed=1)
    ages = 20 + X.index % 50
    frozen = FrozenEstimator(linear(sensitive_bins=[40]).fit(X.assign(group=ages), y))
    with pytest.raises(ValueError, match=r"'merit' has many distinct numbers"):
        decide(frozen).fit(new.assign(group=ages), outcomes, sensitive_features=new["merit"])


@pytest.mark.filterwarnings("ignore:Too small")
def test_a_rare_group_is_named_with_ways_out_that_work():
    X, y = applicants(16_000, shifts=(0, -1, 0), shares=(0.5, 0.49, 0.01))
    with pytest.raises(RequirementError, match=r"'c'.* rows or more.*min_share=0.0[01]") as error:
        decide().fit(X, y)
    assert "reference_group" in str(error.value)
    share, line = map(float, re.findall(r"(?:min_share=|such as )(0\.\d+)", str(error.value)))
    statement = decide(min_share=share).fit(X, y).proof_.statement
    assert "for the groups 'a', 'b' by group against each other." in statement
    assert re.search(r"leaves out group = 'c' \(\d+\.\d% of \d\d selected\)", statement)
    assert len(decide(min_ratio=line).fit(X, y).proof_) == 3


def test_a_failure_names_the_pair_with_the_lowest_limit_and_not_the_highest_rate():
    sizes, hits = [8000, 2000, 20], [5600, 1620, 16]  # 70%, 81% and 80%
    selected = np.concatenate([np.arange(n) < k for k, n in zip(hits, sizes, strict=True)])
    requirement = requirement_for(np.repeat(range(3), sizes))
    text = str(refusal_of(requirement, selected, 0.2))
    assert "against 2. With their 8,000 and 20 rows" in text
    assert "leave out group = 2 and any smaller group, with min_share=0.002" in text


def test_a_failure_gives_the_share_that_leaves_out_every_hopeless_group_at_once():
    sizes = [6000, 3000, 800, 150, 40, 10]  # at a rate of 15%, even parity needs about 330 rows
    selected = np.concatenate([np.arange(n) < 0.15 * n for n in sizes])
    codes = np.repeat(range(6), sizes)
    text = str(refusal_of(requirement_for(codes, None, 0.95), selected, 0.05))
    assert "leave out group = 3 and any smaller group, with min_share=0.016" in text
    assert "such as" not in text  # a line near 0 is no way out
    assert trial_of(selected[None, codes < 3], requirement_for(codes[codes < 3], None, 0.95)).passed


@pytest.mark.filterwarnings("ignore:Too small")
def test_a_failure_of_an_intersection_offers_to_prove_each_attribute_alone():
    X, y = applicants(5000, shifts=(0, 0, 0, 0), shares=(0.33, 0.33, 0.33, 0.01))
    groups = pd.DataFrame({"x": X["group"] > "b", "z": X.pop("group").isin(["b", "d"])})
    with pytest.raises(RequirementError, match="intersections=False"):
        decide(linear(sensitive_columns=None)).fit(X, y, sensitive_features=groups)
    alone = decide(linear(sensitive_columns=None, intersections=False), selection_rate=0.5)
    assert len(alone.fit(X, y, sensitive_features=groups).proof_) == 4


def test_what_no_model_could_prove_is_refused_before_training():
    X, y = applicants(4000, shifts=(0, 0, 0, 0))
    with pytest.raises(RequirementError, match=r"Even at its best.* rows or more"):
        decide(refusing_early(), selection_rate=0.05).fit(X, y)
    with pytest.raises(RequirementError, match=r"No row is left.*'z'.*min_share=0.001"):
        decide(refusing_early()).fit(X.assign(group=X["group"].mask(X.index == 5, "z")), y)
    with pytest.raises(RequirementError, match=r"share no stratum.*'a' and group = 'c'"):
        decide(refusing_early(control_columns="site")).fit(X.assign(site=X["group"] > "b"), y)
    with pytest.raises(ValueError, match=r"cannot rest on a guess.*sensitive_bins=\{'group'"):
        decide(refusing_early()).fit(X.assign(group=20 + X.index % 50), y)
    with pytest.raises(ValueError, match=r"sensitive_bins=\{'place_0'"):
        decide(refusing_early(control_columns="place_0")).fit(X, y)


def test_the_rows_that_a_refusal_advises_give_a_proof_nine_times_in_ten():
    wish, draw = {"selection_rate": 0.6, "proof_size": 0.4}, {"shares": (0.7, 0.3)}
    with pytest.raises(RequirementError) as refusal:
        decide(**wish).fit(*applicants(200, **draw))
    n_rows = int(re.search(r"about ([\d,]+) rows", str(refusal.value))[1].replace(",", ""))
    n_proven = 0
    for seed in range(20):
        with suppress(RequirementError):
            decide(**wish, random_state=seed).fit(*applicants(n_rows, seed, **draw))
            n_proven += 1
    assert n_proven >= stats.binom.ppf(0.02, 20, 0.9)
    assert n_rows < 5000


def test_a_frozen_model_that_fails_only_at_its_share_of_the_risk_is_refused_in_words():
    codes = np.repeat([0, 1], 1000)
    selected = np.concatenate([np.arange(1000) < hits for hits in (500, 419)])
    requirement = requirement_for(codes)
    assert trial_of(selected[None], requirement).passed
    trial = trial_of(np.array([codes == 0, selected]), requirement, ordered=False)
    assert not trial.passed.any()
    assert "as low as 0.79" in str(refusal_of(requirement, selected, trial.risk))
