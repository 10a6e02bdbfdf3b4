"""Weights, persons and the price of leakage in `fit`, and what would quietly void a balance."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import auc_of, fair, people, piped, quick, total_variation, widest_gap
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from fairorth import (
    CollapseWarning,
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    tradeoff_curve,
)
from fairorth.baselines import AdversarialTransformer

WEIGHTS = np.random.default_rng(0).lognormal(0, 0.5, 1500)
OUTPUTS = ["balanced", "score", "mean"]
X, y = people(3000)
NEW, NEW_Y = people(8000, seed=1)


@pytest.mark.parametrize(
    "model",
    [
        quick(),
        quick(output="sample"),
        FairScoreTransformer(sensitive_columns="sex", random_state=0),
        AdversarialTransformer(sensitive_columns="sex", max_epochs=1, random_state=0),
    ],
)
def test_only_the_ratios_of_weights_matter_and_zero_leaves_a_row_out(train, model):
    def output(rows, weights):
        return clone(model).fit(X[rows], y[rows], sample_weight=weights).transform(X)

    (X, y), everyone, kept = train, slice(None), np.arange(1500) % 4 > 0
    assert_array_equal(output(everyone, np.full(1500, 7)), plain := output(everyone, None))
    assert_array_equal(output(everyone, 3.3 * WEIGHTS * kept), some := output(kept, WEIGHTS[kept]))
    assert not np.array_equal(plain, some)


def test_a_row_of_weight_zero_is_not_even_read(train):
    X, y = train[0].copy(), train[1].astype(float)
    X.loc[0, ["sex", "height"]], y[0] = ["other", np.inf], np.nan
    model = quick().fit(pl.from_pandas(X), list(y), sample_weight=np.arange(1500) > 0)
    assert model.groups_ == ["female", "male"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_weights_undo_an_undersampling(method):
    (new, truth), gaps = people(30_000, seed=9), []
    for X, y in (people(20_000, seed) for seed in range(3)):
        kept = (y == 1) | (np.arange(20_000) % 8 == 0)
        for weights in (None, np.where(y == 1, 1, 8)[kept]):
            model = getattr(quick(), method)(X[kept], y[kept], sample_weight=weights)
            Z = model.transform(new)
            gaps.append(total_variation(Z, new["sex"]))
            assert auc_of(Z, truth) > 0.8
    plain, weighted = np.reshape(gaps, (3, 2)).mean(axis=0)
    assert weighted < 0.07 < plain  # the weighted rows are worth 4,400: a mean of 0.045 ± 0.008


def test_weights_reach_the_bins_and_the_scales(train):
    X, y = train
    weights = np.where(X["sex"] == "female", 3, 1)
    model = quick(sensitive_columns="height", sensitive_bins=2, output="mean")
    model.fit(X.drop(columns="sex"), y, sample_weight=weights)
    repeated = X.loc[X.index.repeat(weights)]
    assert model.sensitive_bins_["height"][0] == pytest.approx(
        repeated["height"].median(), abs=0.05
    )
    assert model._model.reader.encoding.center[0] == pytest.approx(
        repeated["income"].median(), abs=0.5
    )


@pytest.mark.filterwarnings("ignore::fairorth.CollapseWarning")  # a few persons show no signal
def test_evidence_follows_the_effective_size(train):
    with pytest.warns(
        FairnessWarning, match=r"worth of evidence.*'male' \(\d+ rows, worth [1-9]\)"
    ):
        quick(output="balanced", leakage_budget=1.0).fit(
            *train,
            sample_weight=np.where(np.arange(1500) == train[0]["sex"].eq("male").argmax(), 700, 1),
        )


def visits(n, seed):
    """Return people who each come twenty times, with a little change."""
    X, y = people(n, seed)
    X = X.assign(person=[f"p{seed}-{i}" for i in range(n)]).loc[X.index.repeat(20)]
    jitter = np.random.default_rng(seed).normal(0, 0.01, len(X))
    return X.assign(height=X["height"] + jitter).reset_index(drop=True), np.repeat(y, 20)


def test_repeated_persons_are_worth_their_first_rows(pipeline, fresh):
    X, y = visits(1500, 0)
    model = piped(fair(person_column="person")).fit(X, y)
    assert model["fair"].column_types_["person"] == "person"
    assert model.score(*fresh) > max(pipeline.score(*fresh) - 0.015, 0.74)
    assert total_variation(model["fair"].transform(fresh[0]), fresh[0]["sex"]) < 0.11
    assert b"p0-1234" not in pickle.dumps(model)
    passed = fair().fit(X.drop(columns="person"), y, person_ids=X["person"])
    assert_array_equal(passed.transform(fresh[0]), model["fair"].transform(fresh[0]))


def test_a_stream_keeps_weights_and_persons_or_none(train):
    X, y = visits(300, 0)
    model = quick(person_column="person").partial_fit(X[:3000], y[:3000])
    with pytest.raises(ValueError, match="with sample_weight, but the earlier rows came without"):
        model.partial_fit(X[3000:], y[3000:], sample_weight=np.ones(3000))
    with pytest.raises(ValueError, match="without person ids"):
        model.partial_fit(X[3000:].drop(columns="person"), y[3000:])
    assert model.partial_fit(X[:0], y[:0])._stream.n_rows == 3000
    assert b"p0-123" not in pickle.dumps(model.partial_fit(X[3000:], y[3000:]))


def test_persons_named_twice_must_agree():
    X, y = visits(300, 0)
    with pytest.raises(ValueError, match="name different persons"):
        quick(person_column="person").fit(X, y, person_ids=np.arange(6000))


def test_an_oversampled_class_is_reported_unless_weights_undo_it(train):
    X, y = train
    rows = np.repeat(np.arange(1500), 1 + 2 * y)
    with pytest.warns(FairnessWarning, match="y = 1 occur 3.0 times each.*after this transformer"):
        quick().fit(X.iloc[rows], y[rows])
    quick().fit(X.iloc[rows], y[rows], sample_weight=1 / (1 + 2 * y[rows]))


@pytest.mark.parametrize(
    "proxy",
    [
        lambda male, rng: np.where(male, 5, rng.choice([2, 21, 22], len(male))),
        lambda male, rng: np.where(male ^ (rng.random(len(male)) < 0.003), "Mr", "Ms"),
        lambda male, rng: 10 * male + rng.normal(size=len(male)),
    ],
)
def test_a_column_that_all_but_gives_the_group_is_named(train, proxy):
    X = train[0].assign(code=proxy(train[0]["sex"] == "male", np.random.default_rng(0)))
    with pytest.warns(FairnessWarning, match="follows from 'code'.*not blind"):
        quick().fit(X, train[1])


def test_people_are_noticed_under_any_name():
    X, y = visits(200, 0)
    numbers = np.random.default_rng(0).choice(10**8, 200)[pd.factorize(X.pop("person"))[0]]
    with pytest.warns(FairnessWarning, match="'nbr'.* repeat.*person_column="):
        quick(output="mean").fit(X.assign(nbr=numbers)[::4], y[::4])


@pytest.mark.parametrize("whole", [1, 100])
def test_probabilities_are_not_taken_for_groups(train, whole):
    chances = (whole * np.random.default_rng(0).dirichlet([0.5] * 3, 1500)).round(2)
    with pytest.raises(ValueError, match="probabilities of groups"):
        quick(sensitive_columns=None).fit(*train, sensitive_features=chances)


@cache
def fitted(**params):
    return quick(**params).fit(X, y)


def gap_and_auc(model):
    Z = model.transform(NEW)
    scores = LogisticRegression().fit(Z, NEW_Y).decision_function(Z).round(12)
    return widest_gap(scores, NEW["sex"]), auc_of(Z, NEW_Y)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_higher_price_buys_fairness_with_accuracy(output):
    models = [fitted(output=output, lambda_e=price) for price in (0, 0.3, 1000)]
    (free, best), (cheap, good), (dear, fair_auc) = map(gap_and_auc, models)
    assert free > cheap + 0.05 > dear + 0.1
    assert dear < 0.07  # sampling alone leaves 0.035 ± 0.012
    assert best > good > fair_auc > 0.83
    # Cells and codes tell the gap of any rule, which is at least that of a cut-off.
    assert models[0].leakage_ > free - 0.05
    assert [model.leakage_ for model in models[1:]] == pytest.approx([cheap, dear], abs=0.06)


def test_a_price_leaves_the_same_gap_under_every_output():
    gaps = [gap_and_auc(fitted(output=output, lambda_e=0.3))[0] for output in OUTPUTS]
    assert max(gaps) - min(gaps) < 0.04


def test_gamma_multiplies_the_price():
    low, by_gamma, by_lambda = (
        fitted(lambda_e=weight, gamma_e=gamma).leakage_
        for weight, gamma in [(0.2, 1), (0.2, 5), (1, 1)]
    )
    assert by_gamma == pytest.approx(by_lambda, abs=0.02)
    assert by_gamma < low - 0.05


@pytest.mark.parametrize("output", ["balanced", "score"])
def test_a_price_costs_no_more_than_the_budget_that_leaves_its_gap(output):
    priced = fitted(output=output, lambda_e=0.3)
    budgeted = fitted(output=output, leakage_budget=priced.leakage_)
    assert gap_and_auc(priced) == pytest.approx(gap_and_auc(budgeted), abs=0.01)


def test_a_price_steers_a_code_without_a_target():
    cheap, dear = (
        quick(n_components=4, output="sample", lambda_e=p).fit(X).leakage_ for p in (0, 100)
    )
    assert cheap > dear + 0.05


def test_a_price_is_refused_beside_a_budget():
    with pytest.raises(ValueError, match=r'lambda_e=2 and leakage_budget=0.1.*lambda_e="auto"'):
        fair(lambda_e=2, leakage_budget=0.1).fit(X, y)


def test_a_budget_from_the_curve_takes_the_place_of_the_price():
    curve = tradeoff_curve(fitted(output="balanced", lambda_e=0.3), NEW[:2000], NEW_Y[:2000])
    adopted = curve.adopt(0.1)
    assert adopted.leakage_ == pytest.approx(0.1, abs=0.02)
    assert_array_equal(clone(adopted).fit(X, y).transform(NEW), adopted.transform(NEW))


def test_a_decision_says_that_its_requirement_overrules_the_price():
    decision = FairDecisionClassifier(quick(output="score", lambda_e=1), selection_rate=0.5)
    with pytest.warns(FairnessWarning, match="lambda_e=1 is ignored, since min_ratio"):
        decision.set_params(pos_label=1, random_state=0).fit(X, y)


def test_under_the_papers_discriminator_a_number_is_only_a_weight_in_training():
    cells = fitted(discriminator="learned", lambda_e=0.3, gamma_e=1)
    assert cells.history_[-1]["lambda_e"] == 0.3
    assert total_variation(cells.transform(NEW), NEW["sex"]) < 0.08
    paper = fitted(discriminator="learned", lambda_e=0.3, output="mean")
    assert (paper.leakage_, paper.quality_) == (None, None)
    assert gap_and_auc(paper)[0] > 0.25


def test_any_model_tells_the_leakage_that_it_leaves():
    model = FairScoreTransformer(sensitive_columns="sex", leakage_budget=0.15, random_state=0)
    assert model.fit(X, y).leakage_ == pytest.approx(gap_and_auc(model)[0], abs=0.04)


@pytest.mark.parametrize("params", [{}, {"output": "score"}, {"output": "mean", "lambda_r": 0}])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_what_needs_a_target_shows_what_does_not(params, method):
    with pytest.raises(ValueError, match=r'requires y.*output="sample", noise="fresh"'):
        getattr(quick(**params), method)(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_one_set_of_cells_serves_several_targets(fresh, method):
    def targets(X, y):
        return X[["children"]].gt(1).assign(repaid=y, wage=X["income"])

    X, y = people(5000)
    model = getattr(quick(), method)(X, targets(X, y))
    Z, truth = model.transform(fresh[0]), targets(*fresh)
    assert model.target_type_ == ["binary", "binary", "continuous"]
    assert [quality["metric"] for quality in model.quality_] == ["AUC", "AUC", "Spearman"]
    for name, least in {"children": 0.95, "repaid": 0.75}.items():
        assert LogisticRegression().fit(Z, truth[name]).score(Z, truth[name]) > least
    assert total_variation(Z, fresh[0]["sex"]) < 0.14  # noise over 30 cells: 0.085 ± 0.012
    with pytest.raises(ValueError, match="y has the columns 'wage', 'repaid'"):
        model.partial_fit(X, targets(X, y).iloc[:, ::-1])
    with pytest.raises(ValueError, match="y has 3 columns"):
        quick(constraint="equalized_odds").fit(X, targets(X, y))


def test_advice_under_a_price_names_the_price():
    proxies = X[["sex", "job", "children"]]  # the job predicts y only through the group
    with pytest.warns(CollapseWarning, match="a lower lambda_e"):
        quick(lambda_e=50).fit(proxies, y)
