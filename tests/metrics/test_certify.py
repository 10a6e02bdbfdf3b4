"""What the measures say about cells, scores and samples."""

import numpy as np
import pandas as pd
import pytest
from helpers import parity_gap, people, piped, quick
from matplotlib.figure import Figure
from scipy.stats import ks_2samp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    audit_predictions,
    certify,
    describe_cells,
    leakage_score,
    measure_leakage,
    tradeoff_curve,
)
from fairorth._stats import distances
from fairorth.metrics import demographic_parity_score
from fairorth.plotting import TradeoffDisplay


@pytest.fixture(scope="module")
def population():
    return people(50_000, seed=5)[0]


@pytest.fixture(scope="module")
def scoring_lender(train):
    return piped(quick(output="score", leakage_budget=0.1)).fit(*train)


@pytest.fixture(scope="module")
def scorer(scoring_lender):
    return scoring_lender["fair"]


def rates_at(scores, groups, rate):
    """Select from the top, drawing lots among ties."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))
    selected = np.argsort(order) < rate * len(scores)
    return pd.Series(selected).groupby(np.asarray(groups)).mean()


@pytest.fixture(scope="module", params=["balanced", "score"])
def lender(request, train):
    if request.param == "score":
        return request.getfixturevalue("scoring_lender")
    return piped(quick(leakage_budget=0.1)).fit(*train)


def test_the_limits_at_selection_rates_cover_the_truth(lender, population):
    scores, covered = lender.decision_function(population), []
    truths = {rate: rates_at(scores, population["sex"], rate) for rate in (0.1, 0.4, 0.7)}
    for seed in range(10, 30):
        certificate = certify(lender["fair"], people(3000, seed)[0], confidence=0.8)
        found = {rate: certificate.at_selection_rate(rate) for rate in truths}
        covered.append(
            all(
                np.ptp(rates) <= found[rate].gap <= certificate.bound
                and found[rate].ratio <= rates.min() / rates.max()
                for rate, rates in truths.items()
            )
        )
    assert np.mean(covered) >= 0.8
    assert found[0.7].ratio >= 1 - certificate.bound / 0.7 - 0.02


def test_a_selection_rate_must_be_a_share_of_all_rows(fitted, train, fresh):
    with pytest.raises(ValueError, match="rate must be a number between 0 and 1; got 70"):
        certify(fitted, fresh[0]).at_selection_rate(70)
    with pytest.raises(ValueError, match="selection_rate must be"):
        tradeoff_curve(fitted, *fresh, selection_rate=70)
    within_classes = quick(max_epochs=1, constraint="equalized_odds").fit(*train)
    with pytest.raises(ValueError, match="compares them within classes"):
        certify(within_classes, *fresh).at_selection_rate(0.7)


def test_the_curve_lists_auc_against_the_impact_ratio(lender, fresh):
    X, y = fresh[0][:3000], fresh[1][:3000]
    curve = tradeoff_curve(lender, X, y, selection_rate=0.3)
    points = curve.points.set_index("leakage_budget")
    assert curve.score_name == "AUC"
    for budget in (0.0, 1.0):
        scores = curve.adopt(budget).decision_function(X)
        cuts = np.unique(scores)  # ties are never parted
        cut = cuts[np.abs((scores >= cuts[:, None]).mean(axis=1) - 0.3).argmin()]
        rates = pd.Series(scores >= cut).groupby(X["sex"]).mean()
        assert points["score"][budget] == pytest.approx(roc_auc_score(y, scores))
        assert points["impact_ratio"][budget] == pytest.approx(rates.min() / rates.max())
    assert points["impact_ratio"][0.0] > 0.8 > points["impact_ratio"][1.0]
    alone = tradeoff_curve(lender["fair"], X, y, selection_rate=0.3).points
    assert alone["score"].tolist() == pytest.approx(points["score"].tolist(), abs=0.01)
    shown = TradeoffDisplay.from_curve(curve, ax=Figure().subplots())
    assert shown.ax_.lines[0].get_xdata()[0] == points["impact_ratio"].max()


def test_a_fresh_sample_is_certified_for_one_draw_per_person(train, population, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    model = quick(output="sample", noise="fresh").fit(*train)
    Z, sex = model.transform(population), population["sex"]
    adversary = HistGradientBoostingClassifier(max_iter=30, class_weight="balanced")
    reached = parity_gap(
        adversary.fit(Z[:20_000], sex[:20_000]).predict(Z[20_000:]) == "male", sex[20_000:]
    )
    found = [certify(model, people(1000, seed)[0], confidence=0.8) for seed in range(10, 20)]
    assert np.mean([certificate.bound >= reached for certificate in found]) >= 0.8
    assert np.mean([certificate.observed for certificate in found]) == pytest.approx(
        reached, abs=0.06
    )
    assert "no model on one draw of this code per person" in str(found[0])


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"output": "sample"}, "noise='row'"),
        ({"output": "mean"}, "output='mean'"),
        ({"output": "sample", "noise": "fresh", "variational": False}, "variational=False"),
    ],
)
def test_a_code_without_fresh_noise_is_refused_with_the_fix(train, fresh, params, cause):
    with pytest.raises(ValueError, match=rf'{cause}.*noise="fresh" and variational=True'):
        certify(quick(max_epochs=1, **params).fit(*train), fresh[0])


def test_the_certificate_of_a_score_covers_every_cut_off(scorer, population):
    def widest_gap(X):
        scores, male = scorer.transform(X)[:, 0], X["sex"] == "male"
        return ks_2samp(scores[male], scores[~male], method="asymp").statistic

    draws = [people(1000, seed)[0] for seed in range(10, 40)]
    found, truth = [certify(scorer, X, confidence=0.8) for X in draws], widest_gap(population)
    assert truth > 0  # or any bound would cover it
    assert np.mean([certificate.bound >= truth for certificate in found]) >= 0.8
    assert found[0].observed == pytest.approx(widest_gap(draws[0]))
    assert "no cut-off on this score and no monotone function of it" in str(found[0])


def after(*steps):
    return lambda frozen: make_pipeline(frozen, *steps)


@pytest.mark.parametrize(
    ("build", "doubted"),
    [
        (after(StandardScaler(), FunctionTransformer(np.tanh), LogisticRegression()), None),
        (after(HistGradientBoostingClassifier(monotonic_cst=[1], max_iter=3)), None),
        (after(CalibratedClassifierCV(LinearSVC(), method="isotonic", ensemble=False)), None),
        (lambda frozen: FixedThresholdClassifier(piped(frozen), threshold=0.3), None),
        (after(TransformedTargetRegressor(func=np.log1p, inverse_func=np.expm1)), None),
        (after(HistGradientBoostingClassifier(max_iter=3)), "HistGradientBoostingClassifier"),
        (after(FunctionTransformer(np.abs), LogisticRegression()), "FunctionTransformer"),
        (after(make_pipeline(PolynomialFeatures(), LogisticRegression())), "Pipeline"),
        (after(CalibratedClassifierCV(GaussianNB(), ensemble=False)), "CalibratedClassifierCV"),
    ],
)
def test_only_monotone_steps_may_follow_a_score(scorer, train, fresh, build, doubted):
    model, X = build(FrozenEstimator(scorer)).fit(*train), fresh[0][:1000]
    if doubted:
        with pytest.raises(ValueError, match=f"'{doubted}' could not be shown to be monotone"):
            certify(model, X)
    else:
        assert certify(model, X) == certify(scorer, X)
        steps = np.diff(model.predict(X)[scorer.transform(X)[:, 0].argsort()].astype(float))
        assert (steps >= 0).all()


def wavy(score):
    return score + 2 * np.sin(score)


def constrained_lightgbm(**options):
    lightgbm = pytest.importorskip("lightgbm")
    options |= {"n_estimators": 3, "n_jobs": 1, "verbose": -1}
    return lightgbm.LGBMRegressor(monotone_constraints=[1], **options)


def inverted_by(function):
    inner = FunctionTransformer(inverse_func=function, check_inverse=False)
    return TransformedTargetRegressor(transformer=make_pipeline(inner), check_inverse=False)


@pytest.mark.parametrize(
    "last",
    [
        lambda: HistGradientBoostingRegressor("absolute_error", monotonic_cst=[1], max_iter=3),
        lambda: HistGradientBoostingRegressor(
            "quantile", quantile=0.3, monotonic_cst=[1], max_iter=3
        ),
        lambda: constrained_lightgbm(linear_tree=True),
        lambda: constrained_lightgbm(path_smooth=10),
        lambda: inverted_by(wavy),
        # Of a kind that is believed, so only the trial can tell: it moves one end to the middle.
        lambda: make_pipeline(
            KBinsDiscretizer(encode="ordinal", strategy="uniform"),
            SimpleImputer(missing_values=0),
            LinearRegression(),
        ),
    ],
)
def test_steps_that_only_look_monotone_are_refused(scorer, train, fresh, last):
    model = make_pipeline(FrozenEstimator(scorer), last()).fit(train[0], train[0]["income"])
    with pytest.raises(ValueError, match="could not be shown to be monotone"):
        certify(model, fresh[0][:1000])


def test_a_score_alone_is_judged_by_its_sign_and_probed_as_a_representation(
    scorer, fresh, two_probes
):
    X, y = fresh[0][:1000], fresh[1][:1000]
    points = tradeoff_curve(scorer, X, y).points.set_index("leakage_budget").loc[0.1]
    assert points["score"] == np.mean((scorer.transform(X)[:, 0] > 0) == y)
    assert points["cutoff_gap"] == pytest.approx(certify(scorer, X).observed)
    probed = measure_leakage(scorer.transform(X), X["sex"]).leakage
    assert probed == -leakage_score(scorer, X)
    assert points["leakage_low"] <= probed <= points["leakage_high"]


def test_a_code_without_a_target_is_measured(train, fresh, two_probes, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (2000, 2000))
    model, X = quick(output="sample", noise="fresh").fit(train[0]), fresh[0][:1000]
    certificate = certify(model, X)
    assert certificate == certify(model, X, fresh[1][:1000])
    assert -leakage_score(model, X) < certificate.bound < 1


def test_cells_for_several_targets_are_measured(train, fresh):
    def both(X, y):
        return X.drop(columns="children"), pd.DataFrame({"paid": y, "wealth": X["income"] + y})

    model, (X, Y) = quick().fit(*both(*train)), both(*fresh)
    assert certify(model, X, Y) == certify(model, X, Y["paid"]) == certify(model, X)
    cells = describe_cells(model, X, Y)
    assert np.average(cells["target paid", 1], weights=cells["size"]) == pytest.approx(
        Y["paid"].mean()
    )
    assert np.average(cells["target wealth", "mean"], weights=cells["size"]) == pytest.approx(
        Y["wealth"].mean()
    )
    curve = tradeoff_curve(model, X, Y)
    assert curve.score_name == "accuracy and R²"
    assert 0.4 < curve.points["score"].iloc[0] < curve.points["score"].iloc[-1]


def numeric(n, seed):
    X, y = people(n, seed)
    return X[["sex"]].assign(income=X["income"] / 10, height=X["height"] / 10 - 17), y


def own_score(**options):
    options = {"group_estimator": LogisticRegression(), "random_state": 0} | options
    return FairScoreTransformer(LogisticRegression(), sensitive_columns="sex", **options)


@pytest.fixture(scope="module")
def own():
    return piped(own_score()).fit(*numeric(1500, 0))


def test_a_score_from_the_users_own_model_is_measured(own):
    X, y = numeric(1500, 1)
    certificate = certify(own, X)
    assert parity_gap(own.predict(X), X["sex"]) < certificate.bound < 0.2
    assert certificate.assumptions == []
    points = tradeoff_curve(own, X, y, selection_rate=0.3).points
    assert points["impact_ratio"].iloc[0] > 0.8 > points["impact_ratio"].iloc[-1]
    assert points["score"].iloc[0] > 0.75
    assert points["leakage"].iloc[-1] == pytest.approx(points["cutoff_gap"].iloc[-1], abs=0.07)


@pytest.mark.filterwarnings("ignore:.*tie at the cut-off")
def test_the_curve_and_the_audit_select_the_same_rows(pipeline, fresh):
    X, y = fresh[0][:1500], fresh[1][:1500]
    curve = tradeoff_curve(pipeline, X, y, selection_rate=0.3)
    scores = curve.adopt(1.0).predict_proba(X)[:, 1]  # of few cells, so nearly all tie
    report = audit_predictions(scores, sensitive_features=X["sex"], selection_rate=0.3)
    assert curve.points["impact_ratio"].iloc[-1] == pytest.approx(
        report.impact["impact_ratio"].min()
    )


def test_the_curve_warns_once_and_takes_any_scorer(own):
    (X, y), (other, truth) = numeric(600, 1), numeric(200, 2)
    X.loc[:9, "sex"] = "x"
    with pytest.warns(FairnessWarning, match="Too small") as caught:
        curve = tradeoff_curve(own, X, y, scoring=lambda model, *_: model.score(other, truth))
    assert len(caught) == 1
    assert curve.points["score"].iloc[-1] == curve.adopt(1.0).score(other, truth)


def test_a_frozen_part_is_named_as_an_assumption():
    X, y = numeric(600, 0)
    guess = FrozenEstimator(LogisticRegression().fit(X[["income", "height"]], X["sex"]))
    fair = own_score(group_estimator=guess).fit(*numeric(600, 2))
    assert "the frozen LogisticRegression never learned from these rows" in str(certify(fair, X))
    # A frozen fair transformer recognises its own rows, so nothing is taken on trust.
    whole = piped(FrozenEstimator(own_score().fit(X, y))).fit(X, y)
    assert certify(whole, numeric(600, 1)[0]).assumptions == []


def test_a_proven_decision_is_measured_by_its_score():
    (X, y), (new, truth) = numeric(2000, 0), numeric(1000, 1)
    told = own_score(group_aware=True).set_params(sensitive_columns=None)
    model = FairDecisionClassifier(
        told, selection_rate=0.5, pos_label=1, min_ratio=0.6, random_state=0
    )
    model.fit(X.drop(columns="sex"), y, sensitive_features=X["sex"])
    new, given = new.drop(columns="sex"), {"sensitive_features": new["sex"]}
    certificate, decided = certify(model, new, **given), model.predict(new, **given)
    gap = parity_gap(decided, given["sensitive_features"])
    assert certificate == certify(model.transformer_, new, **given)
    assert -demographic_parity_score(model, new, **given) == pytest.approx(gap)
    assert gap <= certificate.observed
    assert np.mean(decided == truth) > 0.7
    with pytest.raises(ValueError, match="Read its alternatives_"):
        tradeoff_curve(model, new, truth, **given)


def test_a_rate_at_which_ties_select_nobody_has_no_impact_ratio(pipeline, fresh):
    with pytest.warns(FairnessWarning, match="selects nobody or everybody"):
        curve = tradeoff_curve(pipeline, fresh[0][:600], fresh[1][:600], selection_rate=0.001)
    assert curve.points["impact_ratio"].isna().any()
    assert not (curve.points["impact_ratio"] == 1).any()
