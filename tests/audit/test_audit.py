import html
import json
import re
import warnings
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from fairlearn.postprocessing import ThresholdOptimizer
from helpers import people, piped, quick
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fairorth import (
    FairDecisionClassifier,
    FairnessWarning,
    FairScoreTransformer,
    audit,
    audit_predictions,
    certify,
    measure_leakage,
)
from fairorth._stats import distances
from fairorth.metrics import _probes as probes

X, y = people(900, seed=1)
NUMBERS = ["income", "children"]


@pytest.fixture(scope="module", autouse=True)
def _one_probe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "BUILT_IN", ("linear",))
        yield


def linear_scores(**options):
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    options |= {"sensitive_columns": "sex", "random_state": 0}
    return FairScoreTransformer(linear, group_estimator=linear, **options)


@pytest.fixture(scope="module")
def plain(train):
    return LogisticRegression().fit(train[0][NUMBERS], train[1])


@pytest.fixture(scope="module")
def report(pipeline, plain):
    return audit(pipeline, X, y, baseline=plain, metrics={"accuracy": accuracy_score})


def test_outcomes_agree_with_fairlearn(report, pipeline):
    given = {"y_true": y, "y_pred": pipeline.predict(X), "sensitive_features": X["sex"]}
    names = ["count", "selection_rate", "true_positive_rate", "false_positive_rate"]
    functions = {name: getattr(metrics, name) for name in names} | {"accuracy": accuracy_score}
    expected = metrics.MetricFrame(metrics=functions, **given).by_group
    assert_allclose(
        report.by_group.set_index("group").loc[expected.index, list(functions)], expected
    )
    assert_frame_equal(report.metric_frame.by_group, expected[["accuracy"]])
    assert len(report.gaps) == 4
    for name, value in report.gaps["value"].items():
        assert value == pytest.approx(getattr(metrics, name)(**given))


def test_rate_intervals_are_wilsons(report):
    row = report.by_group.iloc[0]
    test = stats.binomtest(round(row["true_positive_rate"] * row["positives"]), row["positives"])
    limits = row[["true_positive_rate_low", "true_positive_rate_high"]].tolist()
    assert limits == pytest.approx(tuple(test.proportion_ci(method="wilson")))


def test_leakage_certificate_proxies_and_price(report, pipeline, plain):
    strongest = report.leakage["leakage"].groupby("representation").max()
    assert strongest["raw features"] == measure_leakage(X.drop(columns="sex"), X["sex"]).leakage
    assert strongest["z_T"] < 0.2 < 0.8 < strongest["z_S"]
    assert report.certificate == certify(pipeline, X)
    assert report.proxies["column"].tolist() == ["height", "job", "income", "children"]
    assert report.proxies["leakage"][0] == pytest.approx(2 * stats.norm.cdf(1.4) - 1, abs=0.07)
    as_many = stats.rankdata(-plain.decision_function(X[NUMBERS])) <= pipeline.predict(X).sum()
    expected = [np.mean(as_many == y), pipeline.score(X, y)]
    assert report.price.loc["accuracy", ["baseline", "model"]].tolist() == expected


def test_the_three_renderings_hold_the_same_figures(report, tmp_path):
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["certificate"]["bound"] == report.certificate.bound
    assert data["settings"]["training_rows"] == 1500
    assert data["settings"]["transformer"]["random_state"] == 0
    page = report.to_html(tmp_path / "audit.html")
    assert (tmp_path / "audit.html").read_text(encoding="utf-8") == page
    assert not re.search("https?:|src=|href=|<script", page)
    for rendering in (page, report._repr_html_(), str(report)):
        for row in data["gaps"] + data["proxies"]:
            assert f"{row['high']:.3f}" in rendering
    assert max(map(len, str(report).splitlines())) <= 100


class Page(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text():
    def renamed(X):
        table = X.rename(columns={"height": "<script>$x$", "sex": "<i>"})
        return table.replace({"<i>": {"male": "<b>m</b>"}})

    model = piped(quick(sensitive_columns="<i>")).fit(renamed(people(500)[0]), people(500)[1])
    page = Page(audit(model, renamed(X), y).to_html())
    assert not page.tags & {"script", "b", "i"}
    assert {"<b>m</b>", "<script>$x$"} <= set(page.texts)


def test_a_biased_model_without_the_transformer(train):
    model = LogisticRegression().fit(train[0][NUMBERS], np.array(["no", "yes"])[train[1]])
    labels, attribute = np.array(["no", "yes"])[y], X[["sex"]].assign(parent=X["children"] > 1)
    found = audit(model, X[NUMBERS], labels, sensitive_features=attribute)
    assert (
        found.by_group["attribute"].tolist() == ["sex & parent"] * 4 + ["sex"] * 2 + ["parent"] * 2
    )
    assert found.settings["pos_label"] == "yes"
    assert found.certificate is None
    assert "below the four-fifths line" in found.warnings[-1]
    selected = pd.Series(model.predict(X[NUMBERS]) == "yes").groupby(X["sex"]).mean()
    assert_allclose(found.by_group["selection_rate"][4:6], selected)


def test_a_regressor(train):
    model = LinearRegression().fit(train[0][["height"]], train[0]["income"])
    found = audit(model, X[["height"]], X["income"], sensitive_features=X["sex"], baseline=model)
    errors = (model.predict(X[["height"]]) - X["income"]).abs().groupby(X["sex"]).mean()
    assert_allclose(found.by_group["mean_absolute_error"], errors)
    assert found.gaps["value"]["mean_absolute_error_difference"] == pytest.approx(np.ptp(errors))
    assert (found.price["change"] == 0).all()
    assert "Mean prediction difference" in str(found)


def test_a_bare_transformer_has_no_outcomes(fitted):
    found = audit(fitted, X, y)
    assert found.to_dict()["by_group"] is None
    assert "Certificate" in found.to_html()
    assert found.metric_frame is None
    with pytest.raises(ValueError, match="makes no predictions"):
        audit(fitted, X, y, metrics={"accuracy": accuracy_score})


def warnings_of(*args, **kwargs):
    with pytest.warns(FairnessWarning):
        found = audit(*args, **kwargs)
    json.dumps(found.to_dict(), allow_nan=False)
    page = html.unescape(found.to_html())
    assert all(re.split("[.;] ", text)[0] in page for text in found.warnings)
    return found, " ".join(found.warnings)


def test_a_constant_predictor_is_flagged():
    model = DummyClassifier(strategy="constant", constant=0).fit(X, y)
    found, text = warnings_of(model, X[["sex"]], y, sensitive_features=X["sex"])
    assert "constant predictor" in text
    assert "holds the attribute in 'sex'" in text
    assert np.isnan(found.gaps["value"]["demographic_parity_ratio"])


def test_a_tiny_group_without_positives_is_flagged(plain):
    sex = X["sex"].copy()
    sex[np.flatnonzero(y == 0)[:4]] = "other"
    found, text = warnings_of(plain, X[NUMBERS], y, sensitive_features=sex)
    assert "'other' (4 rows)" in text
    assert np.isnan(found.by_group.set_index("group")["true_positive_rate"]["other"])


def test_training_rows_are_flagged_and_not_certified(pipeline, train):
    found, text = warnings_of(pipeline, train[0][:400], train[1][:400])
    assert "fitted on" in text
    assert found.certificate is None


def test_a_fit_without_groups_is_flagged(train):
    with pytest.warns(FairnessWarning):
        model = piped(quick(sensitive_columns=None)).fit(train[0].drop(columns="sex"), train[1])
    _, text = warnings_of(model, X.drop(columns="sex"), y, sensitive_features=X["sex"])
    assert "fitted without groups" in text
    assert "output leaks clearly more" in text


def test_labels_that_do_not_match_the_models_are_refused(plain):
    with pytest.raises(ValueError, match="predicts 0, 1, but y holds"):
        audit(plain, X[NUMBERS], y + 1, sensitive_features=X["sex"])


def test_equalized_odds_covers_every_class():
    classes = X.index.to_numpy() % 3
    swapped = pd.DataFrame({"x": np.where(X["sex"] == "male", -classes % 3, classes)})
    model = DecisionTreeClassifier().fit(swapped, swapped["x"])
    found = audit(model, swapped, classes, sensitive_features=X["sex"], pos_label=0)
    assert found.gaps["value"]["equalized_odds_difference"] == 1


def test_another_attribute_with_the_same_labels_keeps_its_name(pipeline):
    partner = X["sex"][::-1].reset_index(drop=True).rename("partner")
    found, text = warnings_of(pipeline, X, y, sensitive_features=partner)
    assert set(found.by_group["attribute"]) == {"partner"}
    assert "other groups" in text


def test_perfect_proxies_and_unreadable_columns_are_reported():
    table = X.assign(title=X["sex"].str[0], fee="$5", bio=X["sex"] + X.index.astype(str))
    model = make_pipeline(make_column_transformer(("passthrough", NUMBERS)), LogisticRegression())
    found, text = warnings_of(model.fit(table, y), table, y, sensitive_features=X["sex"])
    assert found.proxies.iloc[0][["column", "leakage"]].tolist() == ["title", 1]
    assert "sex" not in set(found.proxies["column"])
    assert "cannot read 'bio'" in text


def test_models_that_wrap_or_need_the_attribute(train):
    ensemble = CalibratedClassifierCV(piped(quick(max_epochs=1)), cv=2).fit(*train)
    assert "'CalibratedClassifierCV' can bypass" in warnings_of(ensemble, X, y)[1]
    thresholds = ThresholdOptimizer(estimator=LogisticRegression())
    thresholds.fit(train[0][NUMBERS], train[1], sensitive_features=train[0]["sex"])
    first, second = (audit(thresholds, X[NUMBERS], y, sensitive_features=X["sex"]) for _ in "ab")
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("others", [["reject", "reject"], ["reject", "review"]])
def test_the_favourable_class_is_asked_for_and_never_guessed(others):
    codes = np.repeat([0, 1, 2, 0, 1, 2], [800, 180, 20, 700, 210, 90])
    labels, sex = np.array([*others, "hire"])[codes], np.repeat(["f", "m"], 1000)
    model = DecisionTreeClassifier().fit(codes[:, None], labels)
    with pytest.raises(ValueError, match="is not obvious"):
        audit(model, codes[:, None], labels, sensitive_features=sex, reference_group="m")
    found = audit(model, codes[:, None], labels, sensitive_features=sex, pos_label="hire")
    assert found.impact["impact_ratio"].tolist() == pytest.approx([20 / 90, 1])


def test_the_fitted_bins_and_a_baseline_that_reads_the_group_are_recognised(train):
    model = piped(quick(sensitive_columns="children", sensitive_bins=[2])).fit(*train)
    rival = ThresholdOptimizer(estimator=LogisticRegression())
    rival.fit(train[0][NUMBERS], train[1], sensitive_features=train[0]["children"])
    rival.feature_names_in_ = NUMBERS
    found = audit(model, X, y, sensitive_bins=[2], baseline=rival)
    expected = rival.predict(X[NUMBERS], sensitive_features=X["children"], random_state=0)
    assert found.price["baseline"].iloc[0] == pytest.approx(accuracy_score(y, expected))
    assert not any("other groups" in text for text in found.warnings)
    assert "bins of" not in audit(model, X).summary[0]  # the transformer states them


@pytest.mark.parametrize("thing", [y, pd.Series(y), X, None, "model.pkl", LogisticRegression])
def test_what_is_no_model_is_refused(thing, plain):
    message = "fitted instance" if isinstance(thing, type) else "call audit_predictions"
    with pytest.raises(TypeError, match=message):
        audit(thing, X[NUMBERS], y, sensitive_features=X["sex"])
    with pytest.raises(TypeError, match=r"audit\(model, X\)"):
        audit_predictions(plain, sensitive_features=X["sex"])


@pytest.mark.parametrize("rule", [{"threshold": 0.3}, {"selection_rate": 0.7, "pos_label": 0}])
def test_a_model_is_judged_as_its_scores_are(plain, rule):
    rng = np.random.default_rng(0)
    options = rule | {
        "sensitive_features": X["sex"],
        "sample_weight": rng.integers(4, size=900),
        "person_ids": X.groupby("sex").cumcount() // 2,
        "periods": 2024 + X.index % 2,
    }
    scores = plain.predict_proba(X[NUMBERS])[:, rule.get("pos_label", 1)]
    found, expected = (
        audit(plain, X[NUMBERS], y, **options),
        audit_predictions(scores, y=y, **options),
    )
    for table in ("impact", "by_group", "gaps", "by_period"):
        assert_frame_equal(getattr(found, table), getattr(expected, table))
    assert found.settings["rows"] == np.count_nonzero(options["sample_weight"])


def test_without_y_there_are_rates_and_a_certificate(report, pipeline):
    found = audit(pipeline, X)
    assert_frame_equal(found.impact, report.impact)
    assert found.certificate == report.certificate
    assert "accura" not in str(found).lower()


def test_equalized_odds_cannot_be_checked_without_y(train):
    found, text = warnings_of(piped(quick(constraint="equalized_odds")).fit(*train), X)
    assert "cannot be checked without y" in text
    assert "budget" not in text
    assert found.certificate is None


def test_a_healthy_audit_has_no_warnings():
    found = audit(piped(quick()).fit(*people(10_000)), *people(2500, seed=2))
    assert found.warnings == []
    assert "fails" not in set(found.impact["verdict"])


def test_leakage_follows_the_rates_and_is_explained(report):
    page = report.to_html()
    titles = ["Selection rates", "Error rates", "Leakage", "Proxies", "Certificate"]
    assert sorted(titles, key=lambda title: page.index(f"<h2>{title}")) == titles
    assert "What it sets aside" in page
    assert not re.search("z_[TS]", page + str(report))


def test_intersections_appear_even_if_they_are_not_protected(train):
    def with_parents(table):
        return table.assign(children=table["children"] > 1)

    fair = quick(sensitive_columns=["sex", "children"], intersections=False)
    found = audit(piped(fair).fit(with_parents(train[0]), train[1]), with_parents(X), y)
    assert found.impact["attribute"].unique().tolist() == ["sex", "children", "sex & children"]
    assert set(found.certificate.by_pair["attribute"]) == {"sex", "children"}
    assert found.certificate.covers in found.to_html()


def test_the_transformers_person_column_widens_the_intervals(train):
    model = piped(quick(person_column="id")).fit(train[0].assign(id=-1 - train[0].index), train[1])
    once = X.assign(id=X.index)
    thrice = once.loc[X.index.repeat(3)].assign(
        height=lambda rows: rows["height"] + np.arange(2700) % 3
    )
    found, expected = audit(model, thrice), audit(model, once)
    assert found.settings["persons"] == 900
    assert "id" not in set(found.proxies["column"])  # the model never reads it
    assert_allclose(found.impact["effective_rows"], expected.impact["rows"])


@pytest.mark.parametrize("fair", [quick(output="score"), linear_scores()])
def test_a_fair_score_alone_is_cut_like_any_other(fair):
    (rows, outcomes), fresh = people(10_000), X.drop(columns="job")
    fair.fit(rows[list(fresh)], outcomes)
    found = audit(fair, fresh, y, selection_rate=0.7)
    scores, page = fair.transform(fresh)[:, 0], found.to_html()
    expected = audit_predictions(scores, sensitive_features=X["sex"], y=y, selection_rate=0.7)
    assert_frame_equal(found.by_group, expected.by_group)
    assert "every cut-off" in page
    assert "balanced at its cut-offs only" in page
    assert found.warnings == []
    drifted = fresh.assign(income=X["income"] + 15 * (X["sex"] == "male"))
    assert "output leaks clearly more than the budget of 0." in audit(fair, drifted).warnings[0]
    refused = audit(fair, fresh, selection_rate=0.3, pos_label=0)
    assert_allclose(refused.impact["selection_rate"], 1 - found.impact["selection_rate"])


@pytest.mark.parametrize("target", [None, np.c_[y, X["income"] > 60]], ids=["no y", "two"])
def test_a_shared_code_is_certified_whatever_it_was_fitted_for(target, monkeypatch):
    monkeypatch.setattr(distances, "_DRAWS", (1000, 1000))
    fair = quick(max_epochs=1, output="sample", noise="fresh").fit(X, target)
    fresh, outcomes = people(600, seed=2)
    found = audit(fair, fresh, None if target is None else np.c_[outcomes, fresh["income"] > 60])
    assert found.impact is None
    assert "one draw" in found.certificate.covers
    assert "z_T" in found.leakage.index


def test_a_decision_is_held_to_its_own_requirement_and_shows_its_record():
    columns, (rows, outcomes), (fresh, truth) = (
        ["sex", "height", *NUMBERS],
        people(4000),
        people(1500, seed=3),
    )
    fair = FrozenEstimator(linear_scores().fit(rows[columns], outcomes))
    wish = {"selection_rate": 0.5, "min_ratio": 0.7, "reference_group": "male"}
    model = make_pipeline(FairDecisionClassifier(fair, pos_label=1, **wish)).fit(
        fresh[columns], truth
    )
    found, proof = audit(model, fresh[columns], truth), model[-1].proof_
    women = found.impact.iloc[0]
    assert women["selection_rate"] == model.predict(fresh[columns])[fresh["sex"] == "female"].mean()
    assert women["impact_ratio_low"] == pytest.approx(proof["impact_ratio_low"][0])
    assert found.summary[0].startswith("sex: meets")
    assert (found.settings["min_ratio"], found.settings["reference_group"]) == (0.7, "male")
    assert proof.statement in html.unescape(found.to_html())
    assert len(found.to_dict()["alternatives"]) == len(model[-1].alternatives_)
    assert audit(model, X[columns], min_ratio=0.8).settings["min_ratio"] == 0.8


def test_the_transformers_controls_are_followed(train):
    columns = ["sex", "children", "income"]
    fair = linear_scores(control_columns="children", leakage_budget=0.3).fit(
        train[0][columns], train[1]
    )
    options = {"sensitive_features": X["sex"], "control_features": X["children"]}
    with warnings.catch_warnings(action="ignore", category=FairnessWarning):
        found = audit(fair, X[columns])
    expected = audit_predictions(fair.transform(X[columns])[:, 0], **options)
    assert_frame_equal(found.impact, expected.impact)
    assert len(found.by_stratum) == len(expected.by_stratum)


@pytest.mark.parametrize("rule", [{}, {"threshold": 0.3}])
def test_a_model_of_a_risk_with_outcomes_for_some_rows(plain, rule):
    options = rule | {"sensitive_features": X["sex"], "lower_is_better": True}
    some = pd.Series(y).where(X.index % 4 > 0)
    found = audit(plain, X[NUMBERS], some, **options)
    risks, options = plain.predict_proba(X[NUMBERS])[:, 1], {"threshold": 0.5} | options
    assert_frame_equal(found.by_group, audit_predictions(risks, y=some, **options).by_group)
    assert found.settings["pos_label"] == 0


def test_margins_that_are_cut_like_chances_are_flagged(train):
    model = RidgeClassifier().fit(train[0][NUMBERS], train[1])
    _, text = warnings_of(model, X[NUMBERS], sensitive_features=X["sex"], threshold=0.5)
    assert "meant for another scale" in text


def test_a_risk_stays_a_risk_if_the_transformer_was_told_the_favourable_class(train):
    columns = ["sex", *NUMBERS]
    model = piped(linear_scores(pos_label=0, leakage_budget=1.0)).fit(train[0][columns], train[1])
    found = audit(model, X[columns], lower_is_better=True)
    cleared = pd.Series(model.predict(X[columns]) == 0).groupby(X["sex"]).mean()
    assert_allclose(found.impact["selection_rate"], cleared)


def test_features_add_leakage_and_proxies():
    report = audit_predictions(y, sensitive_features=X["sex"], X=X[["children", "height"]])
    assert report.proxies["column"][0] == "height"
    assert report.leakage["leakage"].max() > 0.7
