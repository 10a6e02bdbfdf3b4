"""The best discriminator, and codes for several targets or none."""

import pickle

import numpy as np
import pytest
import torch
from helpers import people, quick, total_variation
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from skorch.callbacks import EpochTimer

from fairorth import FairnessWarning, OrthogonalFairTransformer, certify, measure_leakage
from fairorth._network.batches import Labels
from fairorth._network.bayes import HALF_WEIGHT_ROWS, blurred, mutual_information


def estimate(z, mean, std, factors, strata, weights, less_chance=False):
    labels = Labels([], [*map(torch.tensor, factors)], *map(torch.tensor, (strata, weights)))
    codes = (torch.tensor(part)[None] for part in (z, mean, np.log(std**2)))
    return mutual_information(*codes, labels, less_chance).item()


def oracle(z, mean, std, groups, strata, weights):
    known, total = (groups >= 0) & (strata >= 0), 0.0
    for stratum in np.unique(strata[known]):
        rows = np.flatnonzero(known & (strata == stratum))
        own = groups[rows]
        u = weights[rows] / (np.bincount(own, weights[rows])[own] + HALF_WEIGHT_ROWS)
        divergences = []
        for i in rows:
            others = u * (rows != i)
            densities = stats.norm.pdf(z[i], mean[rows], std[rows]).prod(axis=1)
            divergences.append(
                stats.entropy(*(np.bincount(own, others * d) for d in (densities, 1)))
            )
        share, freedom = weights[rows].sum() / weights[known].sum(), max(u.sum() - 1, 1)
        total += np.average(divergences, weights=u) * share / freedom
    return total


def test_the_estimate_follows_its_definition():
    rng = np.random.default_rng(0)
    mean, std = rng.normal(size=(80, 3)), rng.uniform(0.7, 2, (80, 3))
    z, weights = rng.normal(mean, std), rng.uniform(2, 30, 80)
    factors, strata = [rng.integers(-1, n, 80) for n in (2, 4)], rng.integers(-1, 2, 80)
    expected = sum(oracle(z, mean, std, groups, strata, weights) for groups in factors)
    assert estimate(z, mean, std, factors, strata, weights) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("shift", "less_chance"), [(0, 0), (1, 0), (3, 0), (0, 1), (0.6, 1)])
def test_the_estimate_is_the_mutual_information(shift, less_chance):
    grid = np.linspace(-10, 13, 4001)
    a, b = stats.norm.pdf(grid), stats.norm.pdf(grid, shift)
    expected = integrate.trapezoid(a * np.log(2 * a / (a + b)), grid)
    rng, groups = np.random.default_rng(0), np.arange(2000) % 2
    mean, std = rng.normal(shift * groups, 0.6)[:, None], np.full((2000, 1), 0.8)
    found = estimate(
        rng.normal(mean, std), mean, std, [groups], 0 * groups, np.ones(2000), less_chance
    )
    assert found == pytest.approx(expected, abs=0.003 + 0.04 * expected**0.5)  # 2.5 standard errors


@pytest.mark.parametrize(("size", "rank"), [(2, 2), (2, 1), (8, 1), (128, 1), (128, 20)])
def test_means_are_whitened_in_single_precision_even_if_they_are_flat(size, rank):
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(20, 512, rank)) @ rng.normal(size=(20, rank, size))
    mean = torch.tensor(flat, dtype=torch.float32, requires_grad=True)
    white = blurred(mean, torch.zeros(()), width=1.0)[1]
    white.abs().sum().backward()
    variances = np.linalg.eigvalsh((white.mT @ white).detach() / 512)
    expected = np.arange(size) >= size - rank
    assert np.abs(variances - expected).max() < 0.1
    assert mean.grad.isfinite().all()


@pytest.mark.parametrize("output", ["mean", "sample", "score"])
def test_training_needs_no_double_precision_which_apple_gpus_lack(train, output):
    saved = set()

    def note(tensor):
        saved.add(tensor.dtype)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        quick(output=output, max_epochs=1).fit(*train, sample_weight=1 + train[1] / 2)
    assert torch.float32 in saved
    assert torch.float64 not in saved


def brief(**params):
    return quick(**{"max_epochs": 6, "batch_size": 256} | params)


def leakage(model, X, probes=("linear", "neighbors")):
    return measure_leakage(model.transform(X), X["sex"], probes=list(probes)).leakage


def accuracy(model, X, y):
    Z = model.transform(X)
    return LogisticRegression().fit(Z, y).score(Z, y)


def test_lambda_e_steers_the_leakage_of_a_sample(fresh):
    weak, strong = (brief(output="sample", lambda_e=w).fit(*people(3000)) for w in (0.1, 10))
    assert leakage(weak, fresh[0]) > 0.2 > 0.1 > leakage(strong, fresh[0])
    assert accuracy(strong, *fresh) > 0.7


@pytest.mark.parametrize("variational", [True, False])
def test_lambda_e_hides_the_group_in_a_mean_up_to_its_fine_structure(fresh, variational):
    """Means are judged under a blur, so only a probe that is as coarse must find nothing."""
    weak, strong = (
        brief(output="mean", variational=variational, lambda_e=weight).fit(*people(3000))
        for weight in (0.1, 3)
    )
    X = fresh[0]
    assert leakage(weak, X, ["linear"]) > 0.2 > 0.1 > leakage(strong, X, ["linear"])
    assert leakage(weak, X, ["neighbors"]) > leakage(strong, X, ["neighbors"])
    assert accuracy(strong, *fresh) > 0.7


def test_a_conditional_constraint_hides_the_group_within_classes_only(fresh):
    model = brief(output="sample", lambda_e=10, constraint="equalized_odds").fit(*people(3000))
    X, y = fresh
    assert max(leakage(model, X[y == label]) for label in (0, 1)) < 0.1 < leakage(model, X)
    assert accuracy(model, X, y) > 0.7


def test_the_paper_keeps_its_own_discriminator(train):
    assert OrthogonalFairTransformer.from_paper("adult").discriminator == "learned"
    auto, bayes, learned = (
        quick(output="mean", discriminator=name, max_epochs=1).fit_transform(*train)
        for name in ("auto", "bayes", "learned")
    )
    assert np.array_equal(auto, bayes)
    assert not np.array_equal(auto, learned)
    assert quick(discriminator="bayes").fit(*train).quality_["after"] > 0.8


def test_the_weight_warms_up_unless_a_callback_could_stop_at_a_low_one(train):
    warmed, steady = (
        quick(output="sample", lambda_e=2, gamma_e=1, callbacks=callbacks).fit(*train).history_
        for callbacks in (None, [EpochTimer()])
    )
    assert [epoch["lambda_e"] for epoch in warmed] == pytest.approx([2 / 1.8**2, 2, 2])
    assert [epoch["lambda_e"] for epoch in steady] == [2, 2, 2]


def test_fresh_noise_never_repeats_and_needs_a_sample(train):
    model = quick(output="sample", noise="fresh").fit(*train)
    first, second = (pickle.loads(pickle.dumps(model)).transform(train[0]) for _ in range(2))
    assert (first != second).all()
    with pytest.warns(FairnessWarning, match="ignores noise='fresh'"):
        quick(noise="fresh").fit(*train)


def test_without_a_target_the_code_keeps_the_row_and_hides_the_group(fresh):
    model = brief(output="sample", noise="fresh", max_epochs=20).fit(people(6000)[0])
    X, y = fresh
    Z = model.transform(X)
    assert (Z.shape[1], model.target_type_) == (8, None)
    assert roc_auc_score(y, LogisticRegression().fit(Z, y).decision_function(Z)) > 0.7
    # 0.47 ± 0.02 over seeds, and 0.01 if the row is not rebuilt.
    assert LinearRegression().fit(Z, X["children"]).score(Z, X["children"]) > 0.35
    assert certify(model, X).bound < 0.2  # the raw columns leak 0.9


def test_reconstruction_mixes_with_a_target(train, fresh):
    codes = (brief(output="mean", lambda_r=w).fit(*train).transform(fresh[0]) for w in (0, 0.1))
    children = fresh[0]["children"]
    plain, mixed = (LinearRegression().fit(Z, children).score(Z, children) for Z in codes)
    assert plain < 0.5 < mixed


@pytest.mark.parametrize("params", [{}, {"output": "score"}, {"output": "mean", "lambda_r": 0}])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_what_needs_a_target_shows_what_does_not(train, params, method):
    with pytest.raises(ValueError, match=r'requires y.*output="sample", noise="fresh"'):
        getattr(quick(**params), method)(train[0])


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
