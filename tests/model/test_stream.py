import pickle
import warnings

import numpy as np
import pytest
import skops.io
from helpers import fair, people, quick, total_variation
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from fairorth import FairnessWarning, InputWarning, certify
from fairorth._model import stream


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(stream, "_MAX_ROWS", 3000)


def feed(model, X, y, n_chunks, order=None):
    for rows in np.array_split(np.arange(len(y)) if order is None else order, n_chunks):
        model.partial_fit(X.iloc[rows], y[rows])
    return model


def quality(model, X, y):
    Z = model.transform(X)
    return LogisticRegression().fit(Z, y).score(Z, y), total_variation(Z, X["sex"])


@pytest.fixture(scope="module")
def reference():
    return quality(fair().fit(*people(12_000)), *people(30_000, seed=1))


@pytest.mark.parametrize("key", [None, "groups", "targets"])
def test_a_stream_matches_fit_in_any_order(reference, key):
    X, y = people(12_000)
    order = key and np.argsort(X["sex"].to_numpy() if key == "groups" else y, kind="stable")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        model = feed(fair(), X, y, 8, order)
    assert (
        any(f"sorted by their {key}" in str(w.message) for w in caught) == bool(caught) == bool(key)
    )
    accuracy, leakage = quality(model, *people(30_000, seed=1))
    assert accuracy > reference[0] - 0.01
    assert leakage < 0.07  # a sample of 3,000 rows leaves 0.047 ± 0.011 over ten cells
    assert model.groups_ == ["female", "male"]


def test_the_sample_is_bounded_and_uniform_and_the_rest_trains_the_network():
    X, y = people(20_000)
    state = feed(quick(), X, y, 20)._stream
    assert sum(map(len, state.blocks)) <= 3750
    draws = [
        np.random.default_rng([state.seed, start]).random(1000) for start in range(0, 20_000, 1000)
    ]
    kept = np.concatenate([block.tickets for block in state.blocks])
    assert_array_equal(
        kept[kept < state.cutoff], [t for t in np.concatenate(draws) if t < state.cutoff]
    )
    codes = state.network.encode(state.blocks[0].matrix)
    predicted = state.network.target_logits(codes.mean_t).mean(axis=0).argmax(axis=1)
    assert np.mean(predicted == state.blocks[0].targets[:, 0]) > 0.78


def test_one_group_so_far_gives_no_output_but_can_be_saved(train):
    X, y = train
    women = (X["sex"] == "female").to_numpy()
    model = pickle.loads(pickle.dumps(quick().partial_fit(X[women], y[women])))
    assert "OrthogonalFairTransformer" in model._repr_html_()
    with pytest.raises(NotFittedError, match="only one group"):
        model.transform(X)
    with pytest.warns(InputWarning, match="sorted by their groups|unseen than earlier.*'job'"):
        model.partial_fit(X[~women], y[~women])
    assert model.transform(X).shape == (1500, 2)


def test_a_saved_stream_goes_on_as_the_original_does():
    X, y = people(6000)
    model = feed(quick(), X[:5000], y[:5000], 2)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=["fairorth.OrthogonalFairTransformer"])
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert_array_equal(*(m.partial_fit(X[5000:], y[5000:]).transform(X) for m in (model, loaded)))


def test_certify_recognises_rows_from_any_chunk_or_pass_or_an_earlier_fit(train, fresh):
    X, y = people(1000, seed=5)
    passes = quick()
    for _ in range(4):
        feed(passes, X, y, 2)
    passes.partial_fit(*people(1, seed=6))
    with pytest.warns(FairnessWarning, match="new rows alone, and these are only 1,000"):
        resumed = quick().fit(*train).partial_fit(X, y)
    for model, rows in ((passes, X[:300]), (resumed, X[:300]), (resumed, train[0][:300])):
        with pytest.raises(ValueError, match="fitted on"):
            certify(model, rows)
    assert certify(resumed, fresh[0]).bound < 0.2


def test_a_stream_keeps_the_settings_that_it_was_fed_under(train):
    changed = quick().partial_fit(*train).set_params(leakage_budget=1.0, n_components=5)
    assert changed.n_components_ == 2
    assert_array_equal(changed.transform(train[0]), quick().partial_fit(*train).transform(train[0]))


def test_a_bad_chunk_loses_nothing(train):
    X, y = train[0].drop(columns="sex"), train[1]
    model = quick(sensitive_columns=None).partial_fit(X, y, sensitive_features=train[0]["sex"])
    before = model.transform(X)
    with pytest.raises(ValueError, match="without a sensitive attribute, but the earlier rows"):
        model.partial_fit(X, y)
    assert_array_equal(model.transform(X), before)


@pytest.mark.parametrize(
    ("change", "y", "message"),
    [
        ({"sensitive_columns": ["sex", "children"]}, [0, 1], "sensitive_columns is now"),
        ({}, [0.25, 0.5], "read as binary from the first rows, but this chunk adds 0.25"),
    ],
)
def test_the_reading_cannot_change_in_mid_stream(train, change, y, message):
    model = quick().partial_fit(*train)
    model._repr_html_()
    assert "_model" not in vars(model)
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).partial_fit(train[0][:2], y)


@pytest.mark.filterwarnings("ignore::fairorth.InputWarning")
def test_quantile_bins_from_a_sorted_stream_are_flagged(train):
    order = np.argsort(train[0]["height"].to_numpy())
    with pytest.warns(FairnessWarning, match="quantiles of the first chunk alone"):
        feed(quick(sensitive_columns="height", sensitive_bins=2), *train, 2, order)


def test_a_column_that_is_constant_at_first_is_named(train):
    with pytest.warns(InputWarning, match="whole stream.*'children'"):
        quick().partial_fit(train[0].assign(children=0), train[1])


def test_a_rare_group_that_the_sample_lacks_is_named():
    X, y = people(12_000)
    X.loc[0, "sex"] = "other"
    model = feed(quick(), X, y, 3)
    with pytest.warns(FairnessWarning, match=r"'other' \(\d rows\)"):
        model.transform(X)
    with pytest.warns(FairnessWarning, match="lack groups that fit saw"):
        assert certify(model, people(1000, seed=1)[0]).bound == 1


@pytest.mark.filterwarnings("ignore::fairorth.InputWarning")
def test_wide_sparse_chunks_and_a_continuous_target():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [rng.normal(size=(4500, 1)), sparse.random(4500, 1200, 0.003, random_state=rng)]
    ).tocsr()
    y, s = X[:, 0].toarray().ravel(), rng.integers(2, size=4500)
    model = quick(sensitive_columns=None)
    for rows in np.split(np.arange(4500), 3):
        model.partial_fit(X[rows], y[rows], sensitive_features=s[rows])
    assert np.abs(np.corrcoef(model.transform(X).T, y)[-1, :-1]).max() > 0.8


def test_an_attribute_given_twice_must_agree_in_every_chunk(train):
    X, y = train
    male = (X["sex"] == "male").to_numpy()
    model = quick().partial_fit(X[:500], y[:500], sensitive_features=male[:500])
    model.partial_fit(X[500:1000], y[500:1000], sensitive_features=male[500:1000])
    assert model.groups_ == ["female", "male"]
    with pytest.raises(ValueError, match="give different groups"):
        model.partial_fit(X[1000:], y[1000:], sensitive_features=X["job"][1000:])


def test_a_stream_whose_bins_cut_nothing_gives_no_output(train):
    model = quick(sensitive_columns=["sex", "height"], sensitive_bins=[2]).partial_fit(*train)
    with pytest.raises(NotFittedError, match="only one bin"):
        model.transform(train[0])
