"""FairDecisionClassifier: its promise by simulation, the least change, its record and refusals."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    InputWarning,
    RequirementError,
    audit_predictions,
)
from fairorth._data.sample import Given, read_rows, read_sample
from fairorth._postprocessing.proof import Trial
from fairorth._postprocessing.refusal import refusal_of
from fairorth._postprocessing.requirement import Requirement
from fairorth._utils.findings import collecting
from fairorth.plotting import AlternativesDisplay


def applicants(n, seed=0, shifts=(0, -1), shares=None):
    """Return people of the groups a, b, ..., whose merit is shifted and whose place tells of it."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(len(shifts), n, p=shares)
    X = pd.DataFrame(
        {f"place_{g}": 2 * (codes == g) + rng.normal(size=n) for g in range(len(shifts))}
    )
    X["merit"], X["group"] = (
        rng.normal(size=n) + np.take(shifts, codes),
        np.take(list("abcd"), codes),
    )
    return X, (rng.random(n) < expit(2 * X["merit"].to_numpy())).astype(int)


def linear(**params):
    params = {"sensitive_columns": "group", "group_estimator": LogisticRegression()} | params
    return FairScoreTransformer(LogisticRegression(), **params)


def decide(transformer=None, **params):
    params = {"selection_rate": 0.3, "pos_label": 1, "random_state": 0} | params
    return FairDecisionClassifier(transformer or linear(), **params)


def rates(selected, groups, weights=None):
    weights = np.ones(len(groups)) if weights is None else weights
    sums = (
        pd.DataFrame({"hits": selected * weights, "all": weights}).groupby(np.asarray(groups)).sum()
    )
    return sums["hits"] / sums["all"]


def ratio(*arguments):
    return rates(*arguments).min() / rates(*arguments).max()


ROWS, NEW = applicants(16_000), applicants(40_000, seed=1)


@pytest.fixture(scope="module")
def model():
    return decide().fit(*ROWS)


@pytest.fixture(scope="module")
def frozen():
    return FrozenEstimator(linear(random_state=0).fit(*applicants(6000, seed=2)))


def test_it_meets_the_line_and_the_rate_nearly_as_well_as_the_best_rule(model):
    X, y = NEW
    selected = model.predict(X.drop(columns="group"))
    assert 0.8 < ratio(selected, X["group"]) < 1
    assert selected.mean() == pytest.approx(0.3, abs=0.015)
    # The best blind rule adds a multiple of the true chance of being in group b.
    chance_of_b = expit(2 * (X["place_1"] - X["place_0"]) - X["merit"] - 0.5)
    scores = (expit(2 * X["merit"]) + price * chance_of_b for price in np.arange(0, 1, 0.01))
    rules = ((s > s.quantile(1 - selected.mean())).to_numpy() for s in scores)
    best = next(rule for rule in rules if ratio(rule, X["group"]) >= ratio(selected, X["group"]))
    assert y[selected == 1].mean() > y[best].mean() - 0.005


def requirement_for(codes, named=None, confidence=0.8):
    sample = read_sample(
        *read_rows(Given(np.zeros((len(codes), 1)), None, pd.Series(codes, name="group")))
    )
    wish = Requirement(None, 0.5, 0.8, confidence, 0.3)
    return wish.settled(sample, np.arange(len(codes)), named, 0), sample


def passes(selected, requirement, sample, ordered=True):
    thresholds = np.full(len(selected), 0.5)
    return Trial(requirement, sample, selected[0], selected, thresholds, ordered).passed


@pytest.mark.parametrize(
    ("sizes", "top", "named", "ordered"),
    [
        ([1000, 1000], 0.5, None, True),
        ([1000, 1000], 0.5, None, False),
        ([2000, 40, 2000], 0.7, 0, True),
        ([2000, 2000], 0.02, 0, True),
    ],
    ids=["even", "frozen", "rare group", "low rate"],
)
def test_a_search_among_many_candidates_just_under_the_line_keeps_the_risk(
    sizes, top, named, ordered
):
    rng, codes = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    chances = np.tile(np.where(codes == 1, 0.7999 * top, top), (6, 1))
    draws = (rng.random(chances.shape) < chances for _ in range(150))
    settled = requirement_for(codes, named)
    false = sum(passes(selected, *settled, ordered).any() for selected in draws)
    assert 0 < false <= stats.binom.isf(0.02, 150, 0.2)  # six separate tests would pass far more


def test_whole_fits_on_tied_scores_keep_the_risk():
    """With so few kinds of rows, every model's true ratio can be worked out."""
    kinds = pd.DataFrame([(m, p) for m in range(12) for p in range(3)], columns=["merit", "place"])
    of_a = stats.binom.pmf(kinds["merit"], 11, 0.55) * stats.binom.pmf(kinds["place"], 2, 0.2)
    of_b = stats.binom.pmf(kinds["merit"], 11, 0.45) * stats.binom.pmf(kinds["place"], 2, 0.8)
    rng, true = np.random.default_rng(0), []
    for seed in range(8):
        X = kinds.iloc[np.r_[rng.choice(36, 2500, p=of_a), rng.choice(36, 2500, p=of_b)]]
        y = rng.random(5000) < expit(X["merit"].to_numpy() - 5.5)
        X = X.assign(group=np.repeat(["a", "b"], 2500))
        with suppress(RequirementError):
            selected = decide(selection_rate=0.5, random_state=seed).fit(X, y).predict(kinds)
            true.append(sorted([of_a @ selected, of_b @ selected]))
            assert kinds["merit"][selected].mean() > 7
    assert len(true) > 4
    assert sum(low < 0.8 * high for low, high in true) <= stats.binom.isf(0.02, 8, 0.05)


def test_a_model_that_meets_the_line_comes_back_unadjusted():
    X, y = applicants(6000, shifts=(0, -0.2))
    model = decide(selection_rate=0.8).fit(X, y)
    assert model.alternatives_["chosen"].idxmax() == 0
    assert "the unadjusted model" in str(model.proof_)
    assert ratio(model.predict(X), X["group"]) < 0.95
    assert stats.spearmanr(model.decision_function(X), X["merit"])[0] > 0.99


def test_a_group_above_the_line_is_not_pulled_down():
    draw = {"shifts": (0, -1, 0.5), "shares": (0.6, 0.2, 0.2)}
    model = decide(linear(group_aware=True), reference_group="a").fit(*applicants(8000, **draw))
    X = applicants(20_000, seed=1, **draw)[0]
    found = rates(model.predict(X), X["group"])
    assert 0.8 < found["b"] / found["a"] < 1.1
    assert found["c"] / found["a"] > 1.4
    assert set(model.proof_["reference"]) == {"a"}


def test_the_record_shows_the_search(model):
    table, proof = model.alternatives_, model.proof_
    assert list(proof) == [
        "attribute",
        "group",
        "reference",
        "rows",
        "impact_ratio",
        "impact_ratio_low",
    ]
    assert proof["rows"].sum() == pytest.approx(4800, abs=2)
    assert table["passed"].is_monotonic_increasing
    [chosen] = table.index[table["chosen"]]
    assert table["impact_ratio_low"][chosen - 1] < 0.8 <= proof["impact_ratio_low"].min()
    assert table["impact_ratio_low"][chosen] == proof["impact_ratio_low"].min()
    assert table["impact_ratio"][0] < 0.4
    assert table["cost"][chosen] == table["precision"][0] - table["precision"][chosen] > 0
    assert str(proof).startswith("With 95% confidence, the adjusted model has an impact ratio of")
    points = AlternativesDisplay.from_estimator(model).ax_.collections[-1].get_offsets()
    assert (
        points.tolist() == table[["impact_ratio", "precision"]][table["chosen"]].to_numpy().tolist()
    )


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


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_favourable_class_may_be_the_first_of_two_texts(is_frozen):
    def spelt(X, y):
        return X, np.where(y, "approved", "refused")

    transformer = (
        FrozenEstimator(linear(random_state=0).fit(*spelt(*applicants(6000, 2))))
        if is_frozen
        else None
    )
    model = decide(transformer, pos_label="approved").fit(*spelt(*ROWS))
    X, y = NEW
    approved = model.predict(X) == "approved"
    assert approved.mean() == pytest.approx(0.3, abs=0.015)
    assert y[approved].mean() > 0.65
    np.testing.assert_array_equal(model.predict_proba(X)[:, 0] >= model.threshold_, approved)
    np.testing.assert_array_equal(model.decision_function(X) > 0, ~approved)


def test_a_threshold_is_a_calibrated_chance():
    model, (X, y) = decide(selection_rate=None, threshold=0.6).fit(*ROWS), NEW
    chances = model.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(model.predict(X), chances >= 0.6)
    assert y[abs(chances - 0.6) < 0.05].mean() == pytest.approx(0.6, abs=0.05)
    assert ratio(model.predict(X), X["group"]) > 0.8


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
    requirement = requirement_for(np.repeat(range(3), sizes))[0]
    text = str(refusal_of(requirement, selected, selected.mean(), len(selected)))
    assert "against 2. With their 8,000 and 20 rows" in text
    assert "leave out group = 2 and any smaller group, with min_share=0.002" in text


def test_a_failure_gives_the_share_that_leaves_out_every_hopeless_group_at_once():
    sizes = [6000, 3000, 800, 150, 40, 10]  # at a rate of 15%, even parity needs about 330 rows
    selected = np.concatenate([np.arange(n) < 0.15 * n for n in sizes])
    codes = np.repeat(range(6), sizes)
    text = str(refusal_of(requirement_for(codes, None, 0.95)[0], selected, 0.15, len(selected)))
    assert "leave out group = 3 and any smaller group, with min_share=0.016" in text
    assert "such as" not in text  # a line near 0 is no way out
    assert passes(selected[None, codes < 3], *requirement_for(codes[codes < 3], None, 0.95)).all()


@pytest.mark.filterwarnings("ignore:Too small")
def test_a_failure_of_an_intersection_offers_to_prove_each_attribute_alone():
    X, y = applicants(5000, shifts=(0, 0, 0, 0), shares=(0.33, 0.33, 0.33, 0.01))
    groups = pd.DataFrame({"x": X["group"] > "b", "z": X.pop("group").isin(["b", "d"])})
    with pytest.raises(RequirementError, match="intersections=False"):
        decide(linear(sensitive_columns=None)).fit(X, y, sensitive_features=groups)
    alone = decide(linear(sensitive_columns=None, intersections=False), selection_rate=0.5)
    assert len(alone.fit(X, y, sensitive_features=groups).proof_) == 4


def test_several_attributes_are_covered_with_their_intersections():
    def draw(n, seed):
        X, y = applicants(n, seed, shifts=(0, -0.5, -0.5, -1))
        return (
            X.drop(columns="group"),
            y,
            pd.DataFrame({"x": X["group"] > "b", "z": X["group"].isin(["b", "d"])}),
        )

    (X, y, groups), (new, _, theirs) = draw(10_000, 0), draw(20_000, 1)
    model = decide(linear(sensitive_columns=None), selection_rate=0.6)
    model.fit(X, y, sensitive_features=groups)
    assert model.proof_["attribute"].value_counts().to_dict() == {"x & z": 4, "x": 2, "z": 2}
    assert ratio(model.predict(new), 2 * theirs["x"] + theirs["z"]) > 0.8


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


@pytest.mark.filterwarnings("ignore:The group all but follows")
def test_people_of_unknown_group_count_for_the_rate_but_not_for_the_ratio():
    X, y = ROWS
    groups = X["group"].mask(X["merit"] > 1.2).mask(X["merit"] < -2.2, "Unknown")
    with pytest.warns(FairnessWarning, match="missing"), pytest.warns(InputWarning, match="Unk"):
        model = decide().fit(X.assign(group=groups), y)
    assert model.predict(NEW[0]).mean() == pytest.approx(0.3, abs=0.02)
    assert list(model.proof_["group"]) == ["a", "b"]
    assert "whose group is unknown" in str(model.proof_)


def test_the_proof_follows_the_controls():
    """Group b mostly applies for the harder job, and does as well as others in each."""
    X, y = applicants(8000, shifts=(0, 0))
    hard = np.random.default_rng(1).random(8000) < np.where(X["group"] == "b", 0.8, 0.2)
    X, y = X.assign(hard=hard), y * (~hard | (X["merit"] > 1))
    model = decide(linear(control_columns="hard"), selection_rate=0.4).fit(X, y)
    assert model.alternatives_["chosen"][0]
    assert ratio(model.predict(X), X["group"]) < 0.7
    assert "pooled within hard" in str(model.proof_)

    X, y = ROWS
    X, new = (rows.assign(site=np.arange(len(rows)) % 200) for rows in (X, NEW[0]))
    transformer = linear(control_columns="site")
    assert 0.8 < ratio(decide(transformer).fit(X, y).predict(new), new["group"]) < 1


def jobs(n, n_jobs, seed=0, gap=0.5):
    """Return people whose gap has the opposite sign in every other job."""
    rng = np.random.default_rng(seed)
    group, job = rng.integers(2, size=n), rng.integers(n_jobs, size=n)
    merit = rng.normal(size=n) + np.where((group + job) % 2, gap, -gap)
    X = pd.DataFrame({"merit": merit, "job": job, "group": np.take(["a", "b"], group)})
    return X, 1 * (rng.random(n) < expit(2 * merit))


@pytest.mark.parametrize(("n_jobs", "gap", "are_proven"), [(2, 0.5, True), (8, 0.2, False)])
def test_opposite_gaps_do_not_cancel_in_a_proof(n_jobs, gap, are_proven):
    transformer = linear(control_columns="job", group_aware=True)
    model = decide(transformer, selection_rate=0.5).fit(*jobs(20_000, n_jobs, gap=gap))
    X, y = jobs(60_000, n_jobs, seed=1, gap=gap)
    X["selected"] = model.predict(X)
    assert min(ratio(own["selected"], own["group"]) for _, own in X.groupby("job")) > 0.8
    assert y[X["selected"] == 1].mean() > 0.7
    assert ("in job = 1 for 'a', 'b'" in model.proof_.statement) == are_proven
    assert model.proof_["stratum"].count() == 4 * are_proven
    assert "about the average" in model.proof_.statement


def test_controls_beside_x_are_those_in_it():
    X, y = jobs(6000, 2, gap=0)
    named = decide(linear(control_columns="job"), selection_rate=0.6).fit(X, y)
    passed = decide(selection_rate=0.6).fit(X, y, control_features=X["job"])
    assert passed.proof_.statement == named.proof_.statement
    site = X.pop("job").rename("site")
    beside = decide(selection_rate=0.6).fit(X, y, control_features=site)
    assert "pooled within site" in beside.proof_.statement
    assert beside.predict(X, control_features=site).mean() == pytest.approx(0.6, abs=0.03)
    with pytest.warns(FairnessWarning, match="these rows come without"):
        beside.predict(X)


class NeverFitted(LogisticRegression):
    def fit(self, X, y):
        raise KeyboardInterrupt


def refusing_early(**params):
    return FairScoreTransformer(NeverFitted(), sensitive_columns="group", **params)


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


def test_twenty_codes_are_groups_and_stated_bins_are_proven():
    X, y = applicants(8000, shifts=(0, 0))
    loose = {"selection_rate": 0.8, "min_ratio": 0.6}
    codes = decide(**loose).fit(X.assign(group=40 + 7 * (X.index % 20)), y)
    assert len(codes.proof_) == 20
    ages = decide(linear(sensitive_bins=[40]), **loose).fit(X.assign(group=20 + X.index % 50), y)
    assert ages.proof_["group"].tolist() == ["< 40", "≥ 40"]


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


def test_an_interrupted_refit_keeps_the_model_with_its_proof(model):
    refitted = pickle.loads(pickle.dumps(model)).set_params(transformer=refusing_early())
    with pytest.raises(KeyboardInterrupt):
        refitted.fit(*ROWS)
    assert refitted.proof_.statement == model.proof_.statement
    np.testing.assert_array_equal(refitted.predict(ROWS[0]), model.predict(ROWS[0]))


@pytest.mark.parametrize(
    "labels", [[" bad", " good"], [-1, 1], [2.0, 5.0], [5.4e-79, 1.0], [False, True]]
)
def test_the_labels_of_y_come_back_untouched(labels):
    X, y = applicants(2000, shifts=(0, 0))
    y = pd.Series(np.take(labels, y), name="repaid")
    model = decide(selection_rate=0.5, min_ratio=0.6, pos_label=labels[1]).fit(X, y)
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))
    assert np.mean(model.predict(X) == y) > 0.7
    assert f"repaid = {labels[1]!r}, the favourable outcome" in model.proof_.statement


def test_a_threshold_that_selects_nearly_everyone_is_questioned():
    with pytest.warns(FairnessWarning, match=r"threshold=0.005 selects 9\d.\d%.*not the most risk"):
        decide(selection_rate=None, threshold=0.005, pos_label=0).fit(*applicants(2000))


def test_a_column_of_risks_is_not_proven_as_it_stands():
    X, repaid = applicants(4000)
    scores = FairScoreTransformer("passthrough", sensitive_columns="group", group_aware=True)
    model = decide(scores, selection_rate=0.6, min_ratio=0.7)
    with pytest.raises(ValueError, match="rank backwards"):
        model.fit(X[["group"]].assign(risk=expit(-X["merit"])), repaid)
    selected = model.fit(X[["group", "merit"]], repaid).predict(X[["group", "merit"]])
    assert repaid[selected == 1].mean() > repaid.mean() + 0.1
    assert "assumes that the model behind the scores in X never learned" in str(model.proof_)


def test_fits_in_two_threads_keep_their_own_findings():
    X, y = applicants(1500, shifts=(0, 0))

    def findings_of(budget):
        with collecting() as findings:
            decide(linear(leakage_budget=budget), min_ratio=0.5).fit(X, y)
        return [finding.message for finding in findings]

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(findings_of, [0.1, 0] * 3))
    assert [len(messages) for messages in found] == [1, 0] * 3


def test_a_rate_that_ties_rule_out_is_reported():
    X, y = applicants(3000, shifts=(0, 0))
    with pytest.warns(FairnessWarning, match="0.3 was asked for"):
        decide().fit(X[["group"]].assign(merit=1 * (X["merit"] > 0)), y)


def test_the_attribute_is_routed_to_fit(routing):
    X, y = applicants(3000)
    model = decide(linear(sensitive_columns=None), selection_rate=0.5, min_ratio=0.6)
    params = {"sensitive_features": X.pop("group")}
    assert cross_val_score(model, X, y, cv=2, params=params, error_score="raise").min() > 0.7


def through_joblib(model, path):
    return joblib.load(joblib.dump(model, path)[0])


def through_skops(model, path):
    skops.io.dump(model, path)
    untrusted = skops.io.get_untrusted_types(file=path)
    ours = {name for name in untrusted if name.startswith("fairorth")}
    assert ours == {"fairorth.FairDecisionClassifier", "fairorth.FairScoreTransformer"}
    return skops.io.load(path, trusted=untrusted)


@pytest.mark.parametrize("through", [through_joblib, through_skops])
def test_a_saved_model_decides_alike_and_keeps_its_proof(model, through, tmp_path):
    loaded = through(model, tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(ROWS[0]), model.predict_proba(ROWS[0]))
    np.testing.assert_array_equal(loaded.predict(ROWS[0]), model.predict(ROWS[0]))
    assert str(loaded.proof_) == str(model.proof_)
    pd.testing.assert_frame_equal(loaded.alternatives_, model.alternatives_)
    assert b"fairorth._" not in pickle.dumps(model)


def test_a_damaged_state_is_refused(model):
    state = model.__getstate__()
    del state["_proven"]["statement"]
    with pytest.raises(ValueError, match="_proven lacks"):
        clone(model).__setstate__(state)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (decide(threshold=0.5), None, "exactly one of selection_rate"),
        (decide(selection_rate=None), None, "exactly one of selection_rate"),
        (decide(selection_rate=75, min_ratio=80), None, "min_ratio must(.|\n)*selection_rate must"),
        (decide(LogisticRegression()), None, "transformer must be a FairScoreTransformer"),
        (decide(linear(output="balanced")), None, "needs output='score'"),
        (decide(linear(constraint="equalized_odds")), None, "needs constraint="),
        (decide(linear(sensitive_columns=None)), None, "needs the groups"),
        (decide(reference_group="z"), None, "reference_group names 'z'"),
        (decide(selection_rate=None, threshold=1 - 1e-9), None, "Nobody"),
        (decide(min_share=0.6), None, "no two groups"),
        (decide(FairScoreTransformer(sensitive_columns="group")), np.arange(600) / 7, "continuous"),
        (decide(), np.arange(600) % 3, "has the classes"),
        (decide(), np.resize(["good", "bad"], 600), "pos_label=1 is not a class"),
        (decide(pos_label=None), None, "if 1 marks a default, it is 0"),
        (decide(linear(pos_label=0)), None, "Give it once"),
    ],
)
@pytest.mark.filterwarnings("ignore:Too small")
def test_refusals(model, y, message):
    X, outcomes = applicants(600)
    with pytest.raises(ValueError, match=message):
        model.fit(X, outcomes if y is None else y)


def test_a_leakage_budget_is_not_ignored_silently():
    with pytest.warns(FairnessWarning, match="leakage_budget=0.1 is ignored"):
        decide(linear(leakage_budget=0.1), min_ratio=0.1).fit(*applicants(1000))


class WithGroups(FairDecisionClassifier):
    """Supplies the groups and the favourable class, which the checks do not."""

    def fit(self, X, y, *, sample_weight=None):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        groups = np.random.default_rng(0).permutation(np.arange(n_rows) % 2)
        labels = pd.unique(np.asarray([] if y is None else y).ravel())
        self.pos_label = max(labels, default=None)
        try:
            return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)
        finally:
            self.pos_label = None


QUICK = make_pipeline(SimpleImputer(), LogisticRegression())


def expected_failures(_):
    reason = "Weights are sampling weights: a weight of 2 is not the evidence of two rows."
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


# The checks' tables are too small to prove any line, as the warnings rightly say.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        WithGroups(
            FairScoreTransformer(QUICK, group_estimator=DummyClassifier()),
            threshold=0.5,
            min_ratio=0,
        )
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_check(estimator, check):
    check(estimator)


def test_a_group_that_only_the_frozen_transformer_saw_is_left_out_by_name():
    frozen = FrozenEstimator(linear(random_state=0).fit(*applicants(1500, shifts=(0, 0, -2))))
    X, y = applicants(3000, seed=1, shifts=(0, 0, -2))
    kept = (X["group"] != "c").to_numpy()
    model = decide(frozen, selection_rate=None, threshold=0.5, min_ratio=0.5).fit(X[kept], y[kept])
    assert "leaves out group = 'c' (no rows)" in model.proof_.statement
