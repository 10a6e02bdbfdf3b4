"""skorch's callbacks do what skorch says, or are refused; and torch's global state is kept."""

import numpy as np
import pytest
import torch
from helpers import quick
from numpy.testing import assert_allclose, assert_array_equal
from skorch import callbacks as skorch

from fairorth.networks import resnet18


class Watch(skorch.Callback):
    def __init__(self, look):
        self.look, self.seen = look, []

    def on_epoch_end(self, net, **kwargs):
        self.seen.append(self.look(net))


def output(train, *callbacks, **params):
    model = quick(output="mean", discriminator="learned", batch_size=500, callbacks=list(callbacks))
    return model.set_params(**params).fit_transform(*train)


@pytest.fixture(scope="module")
def undisturbed(train):
    return output(train)


def test_a_scheduler_sets_the_rates(train):
    watch = Watch(lambda net: net.optimizer_.param_groups[0]["lr"])
    output(train, watch, skorch.LRScheduler("StepLR", step_size=1, gamma=0.5))
    assert_allclose(watch.seen, [0.03, 0.015, 0.0075])


def test_a_checkpoint_restores_the_best_epoch(train, tmp_path):
    def ruin(net):
        if len(net.history) == 2:
            net.module_.target_discriminator[0].bias.data[0, 0] += 100

    best = skorch.Checkpoint("train_loss_best", dirname=tmp_path, load_best=True)
    restored = output(train, best, Watch(ruin), learning_rate="constant", step_size=1)
    assert_array_equal(restored, output(train, learning_rate="constant", step_size=1, max_epochs=2))


@pytest.mark.parametrize(
    ("callback", "changes"),
    [
        (skorch.EpochTimer(), False),
        (skorch.ProgressBar(), False),
        (skorch.PrintLog(), False),
        (skorch.GradientNormClipping(0.1), True),
        (skorch.Freezer("trunk*"), True),
        (skorch.Initializer("trunk*bias", fn=torch.nn.init.zeros_), True),
        (skorch.LRScheduler("ReduceLROnPlateau"), True),
    ],
)
def test_common_callbacks_act(train, undisturbed, callback, changes):
    assert np.array_equal(output(train, callback), undisturbed) != changes


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (skorch.EpochScoring("accuracy", on_train=True), "EpochScoring.*history_"),
        (("named", skorch.BatchScoring("accuracy")), "BatchScoring.*history_"),
        (skorch.EarlyStopping(), "'valid_loss'.*monitor='train_loss'"),
        (skorch.Checkpoint(), "monitor='train_loss_best'"),
        (skorch.Checkpoint("train_loss"), "needs a flag"),
    ],
)
def test_callbacks_that_cannot_work_are_refused(train, callback, message):
    with pytest.raises(ValueError, match=message):
        output(train, callback)


def test_training_takes_one_thread_whatever_torch_was_told(train):
    before, watch = torch.get_num_threads(), Watch(lambda _: torch.__config__.parallel_info())
    torch.set_num_threads(2)
    try:
        output(train, watch)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert "get_max_threads() : 2" not in watch.seen[0]
    assert "get_num_threads() : 1" in watch.seen[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_module_gets_contiguous_images_and_the_cpu_leaves_other_devices_alone(monkeypatch):
    for name in ("device_count", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("CUDA was touched"))
    encoder, seen = resnet18(0.0625), []
    encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].stride(-1)))
    rng = np.random.default_rng(0)
    images, (y, s) = (
        rng.integers(255, size=(64, 16, 16, 3), dtype="uint8"),
        rng.integers(2, size=(2, 64)),
    )
    model = quick(sensitive_columns=None, encoder=encoder, max_epochs=1, device="cpu")
    model.fit(images, y, sensitive_features=s)
    assert set(seen) == {1}
