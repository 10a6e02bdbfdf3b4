"""Each rival optimises its own objective."""

import pickle
import re

import numpy as np
import pytest
import torch
from helpers import piped
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn.functional import cross_entropy, one_hot

from fairorth import certify, make_leakage_scorer
from fairorth._network import training
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer
from fairorth.plotting import TrainingCurveDisplay

NAMED = {"sensitive_columns": "sex", "random_state": 0}
BRIEF = NAMED | {"max_epochs": 8, "batch_size": 128, "learning_rate_init": 0.03}


class BuiltError(Exception):
    pass


@pytest.fixture
def untrained(train, monkeypatch):
    """Give the torch model that a transformer would train, with a batch."""

    def intercept(rows, build, *args, **options):
        x, labels = torch.tensor(rows.inputs[:300]), rows.labels.rows(slice(300))
        generator = torch.Generator().manual_seed(0)
        raise BuiltError(
            build(generator), x, labels, torch.randn(2, 1, 300, 2, generator=generator)
        )

    def build(transformer):
        monkeypatch.setattr(training, "train", intercept)
        with pytest.raises(BuiltError) as built:
            transformer.fit(*train)
        return built.value.args

    return build


def total_loss(model, *batch):
    return model.objective(model(*batch), 1, 0)[0]


def gradient(loss, *parts):
    weights = [weight for part in parts for weight in part.parameters()]
    return torch.cat([g.ravel() for g in torch.autograd.grad(loss, weights, retain_graph=True)])


@pytest.mark.parametrize(
    ("objective", "formula"),
    [
        ("minimax", lambda ce_y, ce_s, h: ce_y - 0.7 * ce_s),
        ("entropy", lambda ce_y, ce_s, h: 0.3 * ce_y - 0.7 * h),
        ("mixed", lambda ce_y, ce_s, h: 0.3 * ce_y - 0.7 * (0.8 * ce_s + 0.2 * h)),
    ],
)
def test_each_player_follows_the_gradient_of_its_own_objective(untrained, objective, formula):
    rival = AdversarialTransformer(
        objective=objective, fairness_weight=0.7, entropy_share=0.2, **NAMED
    )
    model, x, labels, noise = untrained(rival)
    y, s = labels.targets[0], labels.groups[0]
    z = model.target_branch(model.trunk(x).relu())
    logits = model.adversary(z)[0]
    ce_y, ce_s = cross_entropy(model.target_discriminator(z)[0], y), cross_entropy(logits, s)
    expected = formula(ce_y, ce_s, Categorical(logits=logits).entropy().mean())
    total, team = (
        total_loss(model, x, labels, noise),
        [model.trunk, model.target_branch, model.target_discriminator],
    )
    assert_allclose(gradient(total, *team), gradient(expected, *team), atol=1e-7)
    assert_allclose(gradient(total, model.adversary), gradient(ce_s, model.adversary), atol=1e-7)


def test_the_vae_minimises_the_negative_lower_bound(untrained):
    def gaussian(outputs):
        return Normal(outputs[0, :, :2], (outputs[0, :, 2:] / 2).exp())

    rival = VariationalFairTransformer(
        target_weight=3, fairness_weight=0, group_aware=True, **NAMED
    )
    model, x, labels, noise = untrained(rival)
    y, s = labels.targets[0], labels.groups[0]
    q1 = gaussian(model.target_branch(model.trunk(torch.hstack([x, one_hot(s)])).relu()))
    z1 = q1.loc + q1.scale * noise[0, 0]
    q2 = gaussian(model.z2_encoder(torch.hstack([z1, one_hot(y)])))
    p1 = gaussian(model.z1_decoder(torch.hstack([q2.loc + q2.scale * noise[1, 0], one_hot(y)])))
    likelihood = Normal(model.x_decoder(torch.hstack([z1, one_hot(s)]))[0], 1).log_prob(x)
    bound = (likelihood + np.log(2 * np.pi) / 2).sum(1)
    bound -= (kl_divergence(q1, p1) + kl_divergence(q2, Normal(0, 1))).sum(1)
    expected = 3 * cross_entropy(model.target_discriminator(z1)[0], y) - bound.mean()
    assert total_loss(model, x, labels, noise).item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_vfae_adds_the_mmd_between_groups(untrained):
    model, *batch = untrained(VariationalFairTransformer(fairness_weight=1000, **NAMED))
    vae = untrained(VariationalFairTransformer(fairness_weight=0, **NAMED))[0]
    added = total_loss(model, *batch) - total_loss(vae, *batch)
    assert added.item() == pytest.approx(1000 * model(*batch)["loss_mmd"].item(), rel=1e-3)
    a, b = np.random.default_rng(0).normal([[[0]], [[1]]], size=(2, 150, 2))
    kernel = [np.exp(-cdist(p, q, "sqeuclidean") / 4).mean() for p, q in [(a, a), (b, b), (a, b)]]
    z, group = torch.tensor(np.vstack([a, b])).float(), one_hot(torch.arange(300) // 150).float()
    assert model.squared_mmd(z, group).item() == pytest.approx(np.dot(kernel, [1, 1, -2]), rel=0.15)


@pytest.mark.parametrize(
    ("rival", "weight"),
    [
        (AdversarialTransformer(objective="minimax", **NAMED), 3),
        (AdversarialTransformer(objective="mixed", **NAMED), 0.8),
        (VariationalFairTransformer(**BRIEF), 300),
    ],
)
def test_the_fairness_weight_lowers_leakage(rival, weight, train, fresh):
    scorer = make_leakage_scorer(probes="linear")
    off = scorer(piped(rival.set_params(fairness_weight=0)).fit(*train), fresh[0])
    runs = []
    for seed in range(3):  # adversarial results vary widely from run to run
        model = piped(rival.set_params(fairness_weight=weight, random_state=seed)).fit(*train)
        runs.append([scorer(model, fresh[0]) - off, model.score(*fresh)])
    assert (np.mean(runs, axis=0) > [0.1, 0.7]).all()


def test_the_entropy_objective_makes_its_adversary_unsure(train):
    """That is all it promises: a fresh probe often finds the group as well as before."""
    off, on = (
        AdversarialTransformer(objective="entropy", fairness_weight=weight, **NAMED).fit(*train)
        for weight in (0, 0.7)
    )
    assert on.history_[-1]["loss_e"] < off.history_[-1]["loss_e"] - 0.02


@pytest.mark.parametrize("rival", [AdversarialTransformer, VariationalFairTransformer])
def test_rivals_save_and_plot_but_are_not_certified(rival, train, fresh):
    model = rival(max_epochs=2, **NAMED).fit(*train)
    saved = pickle.dumps(model)
    assert re.findall(rb"fairorth[\w.]*", saved) == [b"fairorth.baselines"]
    assert_array_equal(pickle.loads(saved).transform(fresh[0]), model.transform(fresh[0]))
    assert TrainingCurveDisplay.from_estimator(model).ax_.shape == (2, 2)
    with pytest.raises(ValueError, match="continuous"):
        certify(model, fresh[0])


def test_the_published_vfae_reads_the_group(train):
    X = train[0]
    model = VariationalFairTransformer(group_aware=True, max_epochs=2, **NAMED).fit(*train)
    assert not np.allclose(model.transform(X), model.transform(X.assign(sex="male")))
    with pytest.raises(ValueError, match="group_aware=True reads the group"):
        model.transform(X.drop(columns="sex"))


@pytest.mark.parametrize(
    ("rival", "message"),
    [
        (AdversarialTransformer(objective="maximin", **NAMED), "objective must be"),
        (AdversarialTransformer(objective="entropy", fairness_weight=2, **NAMED), "from 0 to 1"),
        (VariationalFairTransformer(output="balanced", **NAMED), "'mean' or 'sample'"),
    ],
)
def test_invalid_parameters(rival, message, train):
    with pytest.raises(ValueError, match=message):
        rival.fit(*train)
