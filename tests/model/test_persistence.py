import dataclasses
import lzma
import pickle
import pkgutil
import re
import subprocess
import sys
import typing
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import people, quick
from numpy.testing import assert_allclose, assert_array_equal
from saved.write import as_given
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import fairorth
from fairorth import OrthogonalFairTransformer, certify, leakage_score
from fairorth._model.model import Model
from fairorth._model.persistence.schema import KINDS, fields_of
from fairorth._model.stream import Stream
from fairorth._postprocessing.classifier import _Proven

SAVED = Path(__file__).parents[1] / "saved"
OUR_CLASS = "fairorth.OrthogonalFairTransformer"
LOAD_ALL = f"""
import pickle, joblib, numpy, pandas, skops.io
models = [
    pickle.loads(open("model.pickle", "rb").read()),
    joblib.load("model.joblib"),
    skops.io.load("model.skops", trusted=["{OUR_CLASS}"]),
]
numpy.save("out.npy", [model.predict_proba(pandas.read_pickle("X.pickle")) for model in models])
"""


def test_three_formats_round_trip_in_a_new_process(pipeline, fresh, tmp_path):
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(pipeline))
    joblib.dump(pipeline, tmp_path / "model.joblib")
    skops.io.dump(pipeline, tmp_path / "model.skops")
    fresh[0].to_pickle(tmp_path / "X.pickle")
    subprocess.run([sys.executable, "-c", LOAD_ALL], cwd=tmp_path, check=True)
    for output in np.load(tmp_path / "out.npy"):
        assert_array_equal(output, pipeline.predict_proba(fresh[0]))


def leaves(value):
    if type(value) is dict:
        value = [*value, *value.values()]
    if type(value) in (list, tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


@pytest.mark.parametrize(
    "params",
    [
        {"output": "sample"},
        {"group_aware": True, "constraint": "equalized_odds"},
        {"sensitive_columns": ["children", "height"], "sensitive_bins": 2},
        {"output": "score"},
    ],
)
def test_the_state_is_plain_data(train, params):
    model = quick(**params).fit(*train)
    plain = {type(None), bool, int, float, str, np.ndarray}
    assert {type(leaf) for leaf in leaves(model.__getstate__())} <= plain
    assert skops.io.get_untrusted_types(data=skops.io.dumps(model)) == [OUR_CLASS]
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(train[0]), model.transform(train[0])
    )


def test_the_state_does_not_grow_with_the_rows():
    models = [quick(max_epochs=1, batch_size=500).fit(*people(n)) for n in (10_000, 40_000)]
    small, large = (len(pickle.dumps(model)) for model in models)
    assert large < 1.3 * small


def test_a_newer_format_is_refused(fitted):
    with pytest.raises(ValueError, match=r"saved in format 99.*Upgrade fairorth"):
        OrthogonalFairTransformer().__setstate__(fitted.__getstate__() | {"format_version": 99})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model["reader"].update(extra=1), r"_model.reader has the unknown \['extra"),
        (lambda model: model["scoring"].pop("weights"), r"_model.scoring lacks \['weights'\]"),
        (lambda model: model["output"].update(kind="x"), "_model.output is of kind 'x'"),
        (lambda model: model["provenance"].update(seed="0"), "seed is of type str, not int"),
    ],
)
def test_a_state_that_does_not_match_its_schema_is_refused(fitted, damage, message):
    state = fitted.__getstate__()
    damage(state["_model"])
    with pytest.raises(ValueError, match=message):
        OrthogonalFairTransformer().__setstate__(state)


def test_a_damaged_state_of_an_earlier_format_is_refused(fitted):
    with pytest.raises(ValueError, match="does not match its format"):
        OrthogonalFairTransformer().__setstate__(fitted.__getstate__() | {"format_version": 1})


def test_a_parameter_added_after_the_save_gets_its_default(fitted):
    state = {name: value for name, value in fitted.__getstate__().items() if name != "verbose"}
    model = OrthogonalFairTransformer.__new__(OrthogonalFairTransformer)
    model.__setstate__(state)
    assert model.get_params() == fitted.get_params()


@pytest.mark.filterwarnings("ignore:Too small to measure")  # 200 rows are kept for the certificate
def test_a_model_of_format_1_opens_whole():
    """The files come from the release that introduced the format. Never regenerate them."""
    model = pickle.loads((SAVED / "format_1.pickle").read_bytes())
    table = pd.read_csv(SAVED / "format_1.csv")
    X = table[model.feature_names_in_]
    assert_allclose(model.transform(X), table[["z_t0", "z_t1"]], atol=1e-9)
    assert_allclose(model.transform_sensitive(X), table[["z_s0", "z_s1"]], atol=1e-9)
    assert model.groups_ == ["female", "male"]
    assert len(model.history_) == 3
    assert certify(model, X[100:]).bound < 1
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, X)  # the first 100 rows are training rows


def test_the_scorers_and_the_rule_of_a_saved_search_open(pipeline, fresh):
    *scorers, rule = pickle.loads((SAVED / "search_parts.pickle").read_bytes())
    leakage, auc, parity, odds = (scorer(pipeline, *fresh) for scorer in scorers)
    assert leakage == leakage_score(pipeline, *fresh)
    assert auc < -0.45 < odds < parity <= 0
    assert rule({"mean_test_f1": [0.7, 0.8, 0.9], "mean_test_gap": [0, -0.05, -0.2]}) == 1


def fixture(folder, name):
    stored = pickle.loads(lzma.decompress((SAVED / folder / f"{name}.xz").read_bytes()))
    return pickle.loads(stored["model"]), stored


@pytest.mark.filterwarnings("ignore::UserWarning")  # the stored rows are few, and some untidy
@pytest.mark.parametrize(
    "path",
    [path for path in sorted(SAVED.glob("*/*.xz")) if path.stem != "decision"],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_every_kind_of_released_model_keeps_its_output(path):
    if path.stem.startswith("estimators"):  # scikit-learn's own, which older versions cannot read
        pytest.importorskip("sklearn", minversion="1.9")
    opened, stored = fixture(path.parent.name, path.stem)
    X = as_given(stored["fresh"])
    for model in (opened, pickle.loads(pickle.dumps(opened))):
        if "z_t" in stored:
            assert_allclose(model.transform(X), stored["z_t"], atol=1e-6)
        else:  # fresh noise
            assert certify(model, X).bound == pytest.approx(stored["bound"], abs=0.002)
        if "z_s" in stored:
            assert_allclose(model.transform_sensitive(X), stored["z_s"], atol=1e-6)
        assert {name: getattr(model, name) for name in stored["attributes"]} == stored["attributes"]
    if "by_budget" in stored:
        for budget, expected in stored["by_budget"].items():
            model._model = model._model.with_budget(budget)
            assert_allclose(model.transform(X), expected, atol=1e-6)
        assert certify(model, X, stored["y"]).n_rows == X.shape[0]
        with pytest.raises(ValueError, match="fitted on"):
            certify(model, as_given(stored["seen"]), stored["y"])


@pytest.mark.parametrize("folder", [path.name for path in sorted(SAVED.glob("format_?"))])
def test_a_released_stream_goes_on_with_the_rows_that_it_kept(folder):
    model, stored = fixture(folder, "stream")
    X, y = as_given(stored["fresh"]), stored["y"]
    Z = model.partial_fit(X[:2], y[:2]).transform(X)  # two rows alone could teach it nothing
    assert LogisticRegression().fit(Z, y).score(Z, y) > 0.62  # chance on 150 rows is 0.5 ± 0.04
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, as_given(stored["seen"]))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/decision.xz")), ids=lambda p: p.parent.name)
def test_a_released_decision_keeps_its_answers_and_its_proof(path):
    model, stored = fixture(path.parent.name, path.stem)
    X = as_given(stored["fresh"])
    assert_array_equal(model.predict(X), stored["predicted"])
    assert_allclose(model.predict_proba(X), stored["chances"], atol=1e-6)
    assert model.proof_.statement == stored["proof"]
    assert model.alternatives_["passed"].any()
    assert model.pos_label == clone(model).pos_label == 1


def describe_the_format():
    """Return a line for each saved dataclass, with its fields and their types."""
    found, waiting = {}, [Model, Stream, _Proven, *map(pkgutil.resolve_name, KINDS.values())]
    while waiting:
        hint = waiting.pop()
        waiting += typing.get_args(hint)
        if dataclasses.is_dataclass(hint) and hint not in found:
            found[hint] = fields_of(hint)
            waiting += found[hint].values()

    def name_of(hint):
        text = hint.__name__ if isinstance(hint, type) else str(hint)
        return re.sub(r"\w+\.", "", text)

    return sorted(
        f"{name_of(record)}({', '.join(f'{name}: {name_of(t)}' for name, t in fields.items())})"
        for record, fields in found.items()
    )


def test_the_saved_fields_are_the_recorded_ones():
    """A field that changes after a release needs a new format, and an upgrade to it."""
    assert describe_the_format() == (SAVED / "schema.txt").read_text().splitlines()


def test_a_saved_model_records_the_version_that_wrote_it(fitted):
    state = fitted.__getstate__()
    assert state["package_version"] == fairorth.__version__
    newer = state | {"format_version": 99, "package_version": "7.1.0"}
    with pytest.raises(ValueError, match=r"Upgrade fairorth to 7\.1\.0"):
        OrthogonalFairTransformer().__setstate__(newer)


@pytest.mark.parametrize(
    ("discriminator", "after"),
    [("auto", ("auto", "auto")), ("bayes", ("auto", "auto")), ("learned", (0.1, "learned"))],
)
def test_an_old_weight_does_not_turn_into_a_low_price(discriminator, after):
    old = {"format_version": 3, "lambda_e": 0.1, "discriminator": discriminator}
    model = OrthogonalFairTransformer()
    model.__setstate__(old)
    assert (clone(model).lambda_e, clone(model).discriminator) == after
