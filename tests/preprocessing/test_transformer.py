"""The estimator's behaviour: the attribute, randomness, failures and callbacks."""

import copy
import inspect
import random

import numpy as np
import pytest
import torch
from helpers import fair, parity_gap, people, piped, quick
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from skorch.callbacks import Callback, EarlyStopping

from fairorth import CollapseWarning, FairnessWarning, OrthogonalFairTransformer


@pytest.mark.parametrize("keyword", ["fair__sensitive_features", "sensitive_features"])
def test_all_spellings_of_the_attribute_give_the_same_models(train, keyword, request):
    X, y = (part[:600] for part in train)
    if keyword == "sensitive_features":
        request.getfixturevalue("routing")
    named, passed = piped(quick(n_cells=4)), piped(quick(n_cells=4, sensitive_columns=None))
    rest, params = X.drop(columns="sex"), {keyword: X["sex"]}
    assert_array_equal(named.fit(X, y).predict(rest), passed.fit(rest, y, **params).predict(rest))
    expected = cross_validate(named, X, y, cv=2, params={})["test_score"]
    assert_array_equal(cross_validate(passed, rest, y, cv=2, params=params)["test_score"], expected)
    search = GridSearchCV(passed, {"fair__lambda_e": ["auto"]}, cv=2, refit=False)
    assert search.fit(rest, y, **params).best_score_ == expected.mean() > 0.6


def test_the_named_column_does_not_reach_the_output(fitted, fresh):
    X = fresh[0]
    assert len(np.unique(fitted.transform(X), axis=0)) > 1
    assert_array_equal(fitted.transform(X), fitted.transform(X.assign(sex="other")))
    assert_array_equal(fitted.transform(X), fitted.transform(X.drop(columns="sex")))


def test_a_sensitive_position_may_be_absent_from_an_array(train):
    X = train[0].to_numpy()
    model = quick(sensitive_columns=1).fit(X, train[1])
    assert_array_equal(model.transform(X), model.transform(np.delete(X, 1, axis=1)))


def test_no_attribute_warns_and_drops_the_fairness_terms(train):
    spellings = "NOT fair.*sensitive_columns=.*sensitive_features=.*enable_metadata_routing"
    with pytest.warns(FairnessWarning, match=spellings):
        model = quick(sensitive_columns=None).fit(*train)
    assert model.history_[-1]["lambda_e"] == model.history_[-1]["lambda_od"] == 0
    assert (model.groups_, model.n_cells_) == ([], None)


def test_two_different_attributes_are_refused(train):
    with pytest.raises(ValueError, match="give different groups"):
        quick().fit(*train, sensitive_features=train[0]["job"])


def test_z_s_reveals_the_group(fitted, fresh):
    z_s, sex = fitted.transform_sensitive(fresh[0]), fresh[0]["sex"]
    assert LogisticRegression().fit(z_s, sex).score(z_s, sex) > 0.9


def test_samples_are_gaussian_around_the_mean_and_repeat(train, fresh):
    mean, sample = (
        quick(output=output, discriminator="learned").fit(*train) for output in ("mean", "sample")
    )
    X = fresh[0]
    matrix = next(sample._model.reader.features(X[:1000]).chunks())[1]
    std = sample._model.scoring.encode(matrix).std_t[0]
    noise = (sample.transform(X[:1000]) - mean.transform(X[:1000])) / std
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.1
    assert_allclose(sample.transform(X[::-1])[::-1], sample.transform(X), atol=1e-6)


def test_pandas_output_keeps_the_index(train):
    X = train[0].set_axis(range(3000, 0, -2))
    Z = quick().set_output(transform="pandas").fit_transform(X, train[1])
    assert Z.index.equals(X.index)
    assert list(Z) == ["orthogonalfairtransformer0", "orthogonalfairtransformer1"]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_seed_gives_the_same_model_in_parallel(backend):
    X, y = people(4000)
    model = fair(max_epochs=2, batch_size=2000, learning_rate_init=0.03)
    outputs = Parallel(2, backend=backend)(delayed(clone(model).fit_transform)(X, y) for _ in "abc")
    assert_array_equal(outputs, [model.fit_transform(X, y)] * 3)


@pytest.mark.parametrize("random_state", [None, 0])
def test_global_state_is_left_alone(train, random_state):
    def state():
        numpy = np.random.get_state()  # noqa: NPY002
        torch_state = torch.get_rng_state().tolist(), torch.get_num_threads()
        return random.getstate(), numpy[1].tolist(), numpy[2], torch_state

    before = state()
    quick(random_state=random_state, output="sample").fit_transform(*train)
    quick(random_state=random_state).fit_transform(*train)
    assert state() == before


def test_other_seeds_give_other_models(train):
    first, second = (quick(random_state=seed).fit_transform(*train) for seed in (0, 1))
    assert not np.allclose(first, second)


class PressCtrlC(Callback):
    def on_epoch_end(self, net, **kwargs):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"callbacks": [PressCtrlC()]}, KeyboardInterrupt, None),
        ({"callbacks": [EarlyStopping("train_loss"), PressCtrlC()]}, KeyboardInterrupt, None),
        ({"learning_rate_init": 1e20}, ValueError, "diverged.*learning_rate_init"),
        ({"gamma_e": 1e300, "step_size": 1}, ValueError, "diverged"),
    ],
)
def test_a_failed_fit_raises_and_keeps_the_earlier_model(train, fitted, params, error, message):
    (X, y), model = train, copy.deepcopy(fitted)
    before = model.transform(X)
    with pytest.raises(error, match=message):
        model.set_params(**params).fit(X.drop(columns="job"), y)
    assert_array_equal(model.transform(X), before)
    assert model.n_features_in_ == 5


def test_early_stopping_ends_training_normally(train):
    stopper = EarlyStopping("train_loss", patience=2, threshold=0.9)
    assert len(quick(max_epochs=50, callbacks=[stopper]).fit(*train).history_) == 3


def test_a_collapsed_code_warns(train):
    with pytest.warns(CollapseWarning, match="collapsed.*lambda_od"):
        quick(output="mean", discriminator="learned", lambda_od=3).fit(*train)


@pytest.mark.parametrize("verbose", [0, 1])
def test_only_verbose_shows_a_progress_bar(train, verbose, capsys):
    quick(verbose=verbose).fit(*train)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err if verbose else err == ""


INVALID = {
    "pos_label": [1, 2],
    "sensitive_columns": 1.5,
    "person_column": 1.5,
    "control_columns": 1.5,
    "categorical_features": 1.5,
    "device": 1.5,
}


@pytest.mark.parametrize("name", list(inspect.signature(OrthogonalFairTransformer).parameters))
def test_every_parameter_is_checked(train, name):
    for value in [INVALID[name]] if name in INVALID else ["wrong", -1, float("nan"), {1.5}]:
        with pytest.raises(ValueError, match=f"{name} must be .*; got"):
            fair(**{name: value}).fit(*train)


@pytest.mark.parametrize("device", ["cuda:99", "toaster", "meta"])
def test_a_missing_device_is_named(train, device):
    with pytest.raises(ValueError, match=f"device='{device}' is not available"):
        quick(device=device).fit(*train)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_on_a_gpu(train, fresh):
    model = piped(fair(device="cuda")).fit(*train)
    assert model.score(*fresh) > 0.7
    assert parity_gap(model.predict(fresh[0]), fresh[0]["sex"]) < 0.1


def test_a_rows_cell_does_not_depend_on_the_size_of_its_batch(fitted):
    X, _ = people(40_000, seed=3)
    in_float64 = [fitted.transform(X[start : start + 400]) for start in range(0, len(X), 400)]
    assert_array_equal(fitted.transform(X), np.vstack(in_float64))


def test_a_budget_on_the_papers_output_is_not_ignored_in_silence(train):
    with pytest.warns(FairnessWarning, match="not balanced, so it ignores leakage_budget=0.05"):
        quick(output="mean", discriminator="learned", leakage_budget=0.05, max_epochs=1).fit(*train)


def test_fresh_noise_without_a_sample_is_not_ignored_in_silence(train):
    with pytest.warns(FairnessWarning, match="ignores noise='fresh'. Set output=\"sample\""):
        quick(noise="fresh", max_epochs=1).fit(*train)
