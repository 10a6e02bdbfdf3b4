"""Images, embeddings and a user's own module."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from helpers import fair, total_variation
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from skorch.callbacks import Callback
from torch import nn

from fairorth import FairnessWarning, InputWarning, OrthogonalFairTransformer, certify, networks
from fairorth.baselines import AdversarialTransformer, VariationalFairTransformer

pytestmark = pytest.mark.filterwarnings("ignore:Too small", "ignore::fairorth.CollapseWarning")
# The network's own z_T. A balanced one has a blur that follows from how the row is written.
RAW = {"output": "mean", "discriminator": "learned"}


def pictures(n, seed=0):
    """Return 6 × 6 images whose red shows y, partly through the group, and whose blue the group."""
    rng = np.random.default_rng(seed)
    s, merit = rng.integers(2, size=n), rng.normal(size=n)
    pixels = rng.normal(110, 12, size=(n, 6, 6, 3))
    pixels[..., 0] += 25 * (merit + s)[:, None, None]
    pixels[..., 2] += 50 * s[:, None, None]
    return pixels.clip(0, 255).astype(np.uint8), (merit + s > 0.5).astype(int), s


def small_net(channels=3):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = [nn.Conv2d(channels, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.05)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


def fitted_on(data, kind=OrthogonalFairTransformer, **params):
    X, y, s = data
    return kind(**{"max_epochs": 1, "random_state": 0} | params).fit(X, y, sensitive_features=s)


def weights(module):
    return torch.cat([tensor.flatten().float() for tensor in module.state_dict().values()])


def test_a_trained_encoder_hides_the_group_on_new_images():
    (X, y, s), module = pictures(4000, seed=1), small_net()
    raw, balanced = (
        fitted_on(pictures(4000), encoder=module, max_epochs=4, leakage_budget=budget)
        for budget in (1.0, 0.0)
    )
    Z = balanced.transform(X)
    assert total_variation(Z, s) < 0.12 < 0.3 < total_variation(raw.transform(X), s)
    assert LogisticRegression().fit(Z, y).score(Z, y) > 0.75
    assert certify(balanced, X, sensitive_features=s).bound < 0.17
    with pytest.raises(ValueError, match="fitted on"):
        certify(balanced, pictures(4000)[0][:500], sensitive_features=s[:500])


def test_a_learning_encoder_never_trains_on_the_rows_that_are_balanced():
    seen = {True: set(), False: set()}

    class Recorder(nn.Linear):
        def forward(self, x):
            if len(x) > 128 or self.training:
                seen[self.training].update(x[:, 0].tolist())
            return super().forward(x)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    fitted_on((X, X[:, 1] > 0, X[:, 2] > rng.normal(size=1000)), encoder=Recorder(3, 4))
    assert (len(seen[True]), len(seen[False]), seen[True] & seen[False]) == (800, 200, set())


@pytest.mark.parametrize("kind", [OrthogonalFairTransformer, AdversarialTransformer])
def test_the_users_module_is_untouched_and_the_model_survives_clone_and_saving(kind):
    data, module = pictures(200), small_net()
    before, state = weights(module), torch.get_rng_state()
    model = fitted_on(data, kind, encoder=module)
    assert torch.equal(weights(module), before)
    assert module.training
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.equal(weights(model.encoder_), before)
    refitted = clone(model).fit(*data[:2], sensitive_features=data[2])
    for twin in (refitted, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(twin.transform(data[0]), model.transform(data[0]))


def test_dropout_repeats_under_threads():
    data, module = pictures(200), small_net()
    with ThreadPoolExecutor(2) as pool:
        models = pool.map(lambda _: fitted_on(data, encoder=module, output="mean"), range(2))
        assert_array_equal(*(model.transform(data[0]) for model in models))


def test_images_stay_bytes_until_they_are_batched():
    class Inspect(Callback):
        def on_train_begin(self, net, X, **kwargs):
            found.update(cache=X.inputs.cache, stored=X.inputs.table.data)

        def on_batch_begin(self, net, batch, **kwargs):
            found["batch"] = batch[0]["x"]

    found, data = {}, pictures(100)
    fitted_on(data, encoder=small_net(), callbacks=[Inspect()], output="mean")
    assert found["cache"] is None
    assert np.shares_memory(found["stored"], data[0])
    assert 0.5 < found["batch"].max() <= 1


def test_channels_may_come_first_or_last_or_be_absent():
    X, y, s = pictures(100)
    variants = [X, X.transpose(0, 3, 1, 2), X / np.float32(255)]
    outputs = [fitted_on((v, y, s), encoder=small_net(), **RAW).transform(v) for v in variants]
    assert_allclose(outputs[1:], [outputs[0]] * 2, atol=1e-3)
    for encoder in (small_net(channels=1), None):
        assert fitted_on((X[..., 0], y, s), encoder=encoder).transform(X[..., 0]).shape == (100, 2)


def test_a_frozen_module_equals_its_precomputed_outputs():
    (X, y, s), module = pictures(300), small_net().requires_grad_(False)
    embeddings = copy.deepcopy(module).eval()(torch.tensor(X / np.float32(255)).permute(0, 3, 1, 2))
    direct = fitted_on((X, y, s), encoder=module, **RAW).transform(X)
    by_hand = fitted_on((embeddings.numpy(), y, s), encoder=nn.Flatten(), **RAW)
    assert_allclose(direct, by_hand.transform(embeddings.numpy()), atol=1e-4)


def test_a_frozen_module_embeds_each_training_image_once():
    X, y, s = pictures(600)
    module, seen = small_net().requires_grad_(False), []
    module.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    fitted_on((X, y, s), encoder=module)
    assert 600 <= sum(seen) < 800  # the checks of the module take a sample too


def test_the_encoder_and_the_heads_have_their_own_optimiser_settings():
    class Inspect(Callback):
        def on_train_end(self, net, **kwargs):
            names = {id(weight): name for name, weight in net.module_.named_parameters()}
            for group in net.optimizer_.param_groups:
                parts = {names[id(weight)].split(".")[0] for weight in group["params"]}
                found.setdefault((group["lr"], group["weight_decay"]), set()).update(parts)

    found, (X, y, s) = {}, pictures(60)
    OrthogonalFairTransformer.from_paper(
        "cifar10", encoder=small_net(), max_epochs=1, callbacks=[Inspect()]
    ).fit(X, y, sensitive_features=s)
    assert found == {
        (1e-4, 1e-2): {"backbone", "target_branch", "sensitive_branch"},
        (1e-2, 1e-3): {"target_discriminator", "sensitive_discriminator"},
    }


def test_with_a_head_the_code_is_the_encoders_own_output():
    X, y, s = pictures(100)
    model = fitted_on((X, y, s), AdversarialTransformer, encoder=small_net()[:3], head=small_net(6))
    maps = model.encoder_(torch.tensor(X / np.float32(255)).permute(0, 3, 1, 2)).detach()
    assert_allclose(model.transform(X), maps.flatten(1), atol=1e-5)
    assert model.n_components_ == 6 * 4 * 4


def test_the_attribute_never_reaches_the_module(train):
    X, y = train[0].drop(columns="job"), train[1]
    X = X.assign(flag=(X["sex"] == "male").astype(int))
    model = fair(encoder=nn.Linear(4, 3), max_epochs=1, output="mean", discriminator="learned")
    with pytest.warns(InputWarning, match="repeat the sensitive attribute: 'flag'"):
        model.fit(X, y)
    assert_array_equal(model.transform(X), model.transform(X.assign(flag=7).drop(columns="sex")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.astype(float), "is not a uint8 array, but in fit it was"),
        (lambda X: X.transpose(0, 3, 1, 2), r"shape \(3, 6, 6\), but fit saw \(6, 6, 3\)"),
    ],
)
def test_images_of_another_form_are_refused(change, message):
    data = pictures(60)
    with pytest.raises(ValueError, match=message):
        fitted_on(data, output="mean").transform(change(data[0]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"encoder": nn.Linear(7, 2)},
            r"encoder failed on a float32 batch of shape \(4, 6, 6, 3\)",
        ),
        ({"encoder": nn.Flatten(0)}, "not a tensor with one entry per row"),
        ({"encoder": nn.BatchNorm2d(6, track_running_stats=False)}, "another output alone"),
        ({"encoder": nn.Flatten}, "an instance of a torch module"),
    ],
)
def test_a_module_that_does_not_fit_is_explained(params, message):
    with pytest.raises(ValueError, match=message):
        fitted_on(pictures(60), **params)


def test_floats_on_another_scale_are_flagged():
    X, y, s = pictures(60)
    model = fitted_on((X / 255, y, s), output="mean")
    for rescaled in (X / 127.5 - 1, X[:1].astype(float)):
        with pytest.warns(FairnessWarning, match="another scale"):
            model.transform(rescaled)


def test_a_pixel_cannot_be_the_attribute():
    with pytest.raises(ValueError, match="cannot name a column of images"):
        fair(sensitive_columns=0).fit(*pictures(60)[:2])


def test_a_module_needs_finite_numbers(train):
    with pytest.raises(ValueError, match="column 'job' of X has dtype"):
        fair(encoder=nn.Identity()).fit(*train)
    with pytest.raises(ValueError, match="column 'job' of X holds nan"):
        fair(encoder=nn.Identity()).fit(train[0].assign(job=np.nan), train[1])


def test_the_networks_have_the_published_sizes():
    def convolutions(module):
        return [layer.out_channels for layer in module.modules() if isinstance(layer, nn.Conv2d)]

    with torch.device("meta"):
        resnet, extractor = networks.resnet18(), networks.pair_extractor()
        classifier, baseline = networks.pair_classifier(), networks.pair_baseline()
    kernels = sum(weight.numel() for weight in resnet.parameters() if weight.ndim == 4)
    stages = [(64, 128), (128, 256), (256, 512)]
    assert kernels == 9 * 3 * 64 + 36 * 64**2 + sum(10 * a * b + 27 * b * b for a, b in stages)
    assert convolutions(extractor) == [64, 64, 128, 128]
    assert convolutions(classifier) == [256] * 3 + [512] * 3
    assert convolutions(baseline) == [64, 64, 128, 128] + [256] * 3 + [512] * 6
    assert [layer.out_features for layer in classifier[-5::2]] == [4096, 4096, 1]


def test_networks_are_seeded_and_saved_under_public_names():
    first, again, other = (networks.resnet18(0.05, random_state=seed) for seed in (1, 1, 2))
    assert torch.equal(weights(first), weights(again))
    assert not torch.equal(weights(first), weights(other))
    assert b"fairorth._" not in pickle.dumps(first)


@pytest.mark.parametrize(
    ("dataset", "published"),
    [
        ("yaleb", [1, 0.037, 2, 1.1, 100]),
        ("cifar10", [1, 0.063, 1, 1.7, 128]),
        ("cifar100", [0.1, 0.0325, 1.67, 1.2, 128]),
    ],
)
def test_image_presets_hold_the_published_settings(dataset, published):
    m = OrthogonalFairTransformer.from_paper(dataset)
    assert [m.lambda_e, m.lambda_od, m.gamma_e, m.gamma_od, m.n_components] == published
    assert (m.encoder is None) == (dataset == "yaleb")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_module_trained_on_a_gpu_is_saved_for_the_cpu():
    data = pictures(200)
    model = fitted_on(data, encoder=small_net().cuda(), output="mean")
    loaded = pickle.loads(pickle.dumps(model))
    for module in (loaded.encoder, loaded.encoder_):
        assert weights(module).device.type == "cpu"
    assert_allclose(loaded.transform(data[0]), model.transform(data[0]), atol=1e-4)


@contextmanager
def double_precision():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "transformer",
    [
        OrthogonalFairTransformer(n_cells=4),
        OrthogonalFairTransformer(n_cells=4, encoder=nn.Linear(3, 4)),
        AdversarialTransformer(),
        VariationalFairTransformer(),
    ],
    ids=["default", "encoder", "adversarial", "variational"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_settings_of_the_callers_torch_change_nothing(transformer):
    X = np.random.default_rng(0).normal(size=(600, 3))

    def codes():
        model = clone(transformer).set_params(device="cpu", max_epochs=2, random_state=0)
        return model.fit_transform(X, X[:, 0] > 0, sensitive_features=X[:, 0] + 3 * X[:, 1] > 0)

    expected = codes()
    assert expected.std(axis=0).min() > 0
    for setting in double_precision(), torch.device("meta"), torch.autocast("cpu"):
        with setting:
            assert_array_equal(codes(), expected)
