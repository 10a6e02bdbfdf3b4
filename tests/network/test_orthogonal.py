"""The paper's model against NumPy oracles."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fair, people, piped, quick
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.spatial import distance
from scipy.special import softmax
from sklearn.base import clone
from skorch.callbacks import Callback

from fairorth import OrthogonalFairTransformer
from fairorth._network import losses
from fairorth._network.batches import Labels
from fairorth._network.learner import Architecture
from fairorth._network.orthogonal import OrthogonalModel
from fairorth._utils.parameters import Settings

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(7, 4)) * 3


def build(members=1, private=(), variational=True):
    shape = Architecture(members, 5, 2, (3,), (4,), (8, 6), private, (), (8, 8), True, variational)
    return OrthogonalModel(shape, Settings(), torch.Generator().manual_seed(0))


def paper(**params):
    return quick(output="mean", discriminator="learned", **params)


def batch(members=1):
    rng = np.random.default_rng(1)
    y, s = (torch.tensor(rng.integers(n, size=20)) for n in (3, 4))
    return {
        "x": torch.tensor(rng.normal(size=(20, 5)), dtype=torch.float32),
        "labels": Labels([y], [s], torch.tensor(rng.uniform(0.1, 3, 20)).float()),
        "noise": torch.tensor(rng.normal(size=(2, members, 20, 2)), dtype=torch.float32),
    }


def test_cross_entropy_is_the_divergence_from_the_label():
    labels = np.array([0, 1, 2, 3, 0, 1, 2])
    expected = stats.entropy(np.eye(4)[labels], softmax(LOGITS, axis=1), axis=1)
    assert_allclose(losses.cross_entropy(torch.tensor(LOGITS), torch.tensor(labels)), expected)


def test_squared_error_is_the_gaussian_log_loss_up_to_a_constant():
    expected = stats.norm.logpdf(0) - stats.norm.logpdf(LOGITS[:, 1], loc=LOGITS[:, 0])
    found = losses.squared_error(torch.tensor(LOGITS[:, :1]), torch.tensor(LOGITS[:, 1]))
    assert_allclose(found, expected)


def test_entropy_loss_is_the_divergence_from_uniform():
    expected = stats.entropy(softmax(LOGITS, axis=1), np.full((7, 4), 0.25), axis=1)
    assert_allclose(losses.entropy_loss(torch.tensor(LOGITS)), expected)
    assert losses.entropy_loss(torch.zeros(1, 4)).item() == pytest.approx(0, abs=1e-6)


def test_gaussian_kl_matches_numerical_integration():
    mean, std, prior = np.array([0.3, -1.2]), np.array([0.5, 1.7]), np.array([1.0, 0.0])
    grid = np.linspace(-20, 20, 40001)[:, None]
    log_q, log_p = stats.norm.logpdf(grid, mean, std), stats.norm.logpdf(grid, prior)
    expected = integrate.trapezoid(np.exp(log_q) * (log_q - log_p), grid, axis=0).sum()
    found = losses.gaussian_kl(*map(torch.tensor, (mean, np.log(std**2), prior)))
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_prior_means_are_orthogonal_in_any_dimension(size):
    target, sensitive = losses.prior_means(size, orthogonal=True)
    assert target @ sensitive == 0
    assert [target.norm().item(), sensitive.norm().item()] == pytest.approx([1, min(size - 1, 1)])
    assert torch.equal(*losses.prior_means(size, orthogonal=False))


def test_prior_means_are_the_papers_in_two_dimensions():
    assert [mean.tolist() for mean in losses.prior_means(2, True)] == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("term", "moved"),
    [
        ("loss_t", {"trunk", "target_branch", "target_discriminator"}),
        ("loss_s", {"sensitive_branch", "private_path", "sensitive_discriminator"}),
        ("loss_e", {"trunk", "target_branch", "sensitive_discriminator"}),
        ("loss_od", {"trunk", "target_branch", "sensitive_branch", "private_path"}),
    ],
)
def test_each_loss_moves_only_its_own_parameters(term, moved):
    model = build(private=(4,))
    model(**batch())[term].mean().backward()
    found = {
        name.split(".")[0]
        for name, weight in model.named_parameters()
        if weight.grad is not None and weight.grad.any()
    }
    assert found == moved


@pytest.mark.parametrize("variational", [True, False])
def test_the_frozen_network_reproduces_the_torch_losses(variational):
    model, rows = build(members=3, private=(4,), variational=variational), batch(3)
    terms, frozen = model(**rows), model.freeze()
    codes = frozen.encode(rows["x"].numpy())
    z_t = codes.mean_t + codes.std_t * rows["noise"][0].numpy()
    labels = rows["labels"]

    def log_loss(logits, codes):
        chances = softmax(logits, axis=-1)[:, np.arange(20), codes]
        return pytest.approx(
            np.average(-np.log(chances).mean(axis=0), weights=labels.weights), 1e-5
        )

    assert terms["loss_t"].item() == log_loss(frozen.target_logits(z_t), labels.targets[0])
    if not variational:
        assert terms["loss_s"].item() == log_loss(
            frozen.group_logits(codes.mean_s), labels.groups[0]
        )


def test_the_objective_is_the_weighted_sum_of_the_terms(train):
    epochs = pd.DataFrame(paper(step_size=2).fit(*train).history_)
    total = epochs.eval("loss_t + loss_s + lambda_e * loss_e + lambda_od * loss_od")
    assert_allclose(epochs["train_loss"], total, rtol=1e-5)


def test_a_step_size_counts_epochs_and_does_not_compound(train):
    model = paper(lambda_e=0.5, gamma_e=4, lambda_od=0.01, gamma_od=0.25, step_size=2).fit(*train)
    epochs = pd.DataFrame(model.history_)
    assert_allclose(epochs["lambda_e"], [1, 2, 4])
    assert_allclose(epochs["lambda_od"], [0.005, 0.0025, 0.00125])


@pytest.mark.parametrize("max_epochs", [1, 4])
def test_the_default_schedule_spans_the_whole_run(train, max_epochs):
    history = quick(lambda_e=0.1, gamma_e=3, max_epochs=max_epochs).fit(*train).history_
    expected = 0.1 * 3 ** (np.arange(1, max_epochs + 1) / max_epochs)
    assert_allclose([epoch["lambda_e"] for epoch in history], expected)


def test_each_of_the_four_weights_changes_the_result(train):
    base = paper(lambda_e=0.1, max_epochs=2)
    unchanged = base.fit_transform(*train)
    for name in ("lambda_e", "lambda_od", "gamma_e", "gamma_od"):
        changed = clone(base).set_params(**{name: 5 * base.get_params()[name]})
        assert np.abs(changed.fit_transform(*train) - unchanged).max() > 0.01, name


@pytest.mark.parametrize(("weight", "term"), [("lambda_e", "loss_e"), ("lambda_od", "loss_od")])
def test_a_weight_lowers_its_own_term(train, weight, term):
    off, on = (paper(max_epochs=6, **{weight: value}).fit(*train) for value in (0, 0.1))
    assert on.history_[-1][term] < 0.7 * off.history_[-1][term]


@pytest.mark.parametrize(("orthogonal", "angle"), [(True, 90), (False, 0)])
def test_the_ablated_prior_decides_the_angle_between_the_codes(train, orthogonal, angle):
    model = paper(lambda_od=0.3, orthogonal=orthogonal)
    z_t = model.set_params(max_epochs=10).fit_transform(*train).mean(axis=0)
    z_s = model.transform_sensitive(train[0]).mean(axis=0)
    assert np.degrees(np.arccos(1 - distance.cosine(z_t, z_s))) == pytest.approx(angle, abs=20)


@pytest.mark.parametrize("variational", [True, False])
def test_only_the_variational_model_trains_on_noisy_codes(variational):
    model, rows = build(variational=variational), batch()
    noisy, plain = model(**rows), model(**rows | {"noise": 0 * rows["noise"]})
    assert (noisy["loss_t"] != plain["loss_t"]) == variational


def test_the_baseline_variant_ignores_the_groups(train):
    X, y = train
    baseline = paper(lambda_e=0, lambda_od=0, variational=False, max_epochs=1)
    shuffled = X.assign(sex=X["sex"].to_numpy()[::-1])
    assert_allclose(baseline.fit_transform(X, y), baseline.fit_transform(shuffled, y))


@pytest.mark.parametrize(
    ("dataset", "weights"), [("adult", [0.55, 0.037, 1.66, 0.8]), ("german", [1, 0.01, 2, 1.4])]
)
def test_presets_hold_the_published_settings(dataset, weights):
    model = OrthogonalFairTransformer.from_paper(dataset, random_state=3)
    assert [model.lambda_e, model.lambda_od, model.gamma_e, model.gamma_od] == weights
    assert (model.step_size, model.batch_size, model.n_components) == (30, 64, 2)
    assert (model.output, model.private_layer_sizes, model.random_state) == ("mean", (), 3)


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'adult' or 'german'.*'compas'"):
        OrthogonalFairTransformer.from_paper("compas")


def test_the_adult_preset_reaches_the_papers_accuracy(adult):
    preset = OrthogonalFairTransformer.from_paper("adult", sensitive_columns="sex", random_state=0)
    assert piped(preset).fit(*adult[0]).score(*adult[1]) >= 0.845


def learning_rates(model, X, y):
    """Return the peak learning rate of each part, without training."""

    class Inspect(Callback):
        def on_train_begin(self, net, **kwargs):
            names = {id(weight): name for name, weight in net.module_.named_parameters()}
            for group in net.optimizer_.param_groups:
                rates.update({names[id(w)].split(".")[0]: group["lr"] for w in group["params"]})
            raise InterruptedError

    rates = {}
    with pytest.raises(InterruptedError):
        model.set_params(callbacks=[Inspect()]).fit(X, y)
    return rates


def test_only_a_large_table_learns_the_group_faster_and_never_the_papers_model(train):
    large = people(10_000)
    rates = learning_rates(fair(), *large)
    faster = {part for part, rate in rates.items() if rate > rates["trunk"]}
    assert faster == {"private_path", "sensitive_branch", "sensitive_discriminator"}
    paper = OrthogonalFairTransformer.from_paper("adult", sensitive_columns="sex", output="score")
    assert set(learning_rates(paper, *large).values()) == {1e-3}
    assert set(learning_rates(fair(), *train).values()) == {0.01}
