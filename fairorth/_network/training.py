"""Set up a network for a sample, and train it for as long as that pays."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch

from fairorth._data.arrays import ArrayEncoding
from fairorth._data.sample import Sample
from fairorth._network import defaults, losses
from fairorth._network.backbone import Backbone, adopt, seeded
from fairorth._network.batches import Labels, TrainingSet
from fairorth._network.learner import Learner, Training
from fairorth._network.loop import Halfway, resolve_device, train
from fairorth._network.orthogonal import OrthogonalModel
from fairorth._network.trained import Codes, History, Network
from fairorth._utils.messages import note
from fairorth._utils.parameters import Settings
from fairorth.exceptions import CollapseWarning

_MAX_ROWS = 4000  # enough to see a gain of a tenth
_STILL_LEARNING = 0.15  # a run that made this share of its gain in its second half ended too soon
_LONGER, _MAX_RUNS = 3, 3  # so that a fit takes at most 13 times the first run
_QUIETER = 3
_SOME_ROWS = 200  # enough to tell finely graded features, and their spread
_MAX_WIDTH_TO_RERUN = 20_000  # features; beyond it, one run can take a minute


@dataclass(frozen=True)
class Setup:
    """What to train, from which start, and on which rows."""

    build: Callable[..., Learner]
    seed: int
    folds: np.ndarray  # the member that must not learn from each row, or -1
    backbone: Backbone | None
    embeddings: np.ndarray | None  # each row's output of a frozen backbone
    n_members: int = 1
    earlier: Network | None = None
    n_axes: int = 0  # of z_T, that are trained to hold something
    spreads: np.ndarray | None = None  # of the features, if the rows are like embeddings

    @classmethod
    def of(
        cls,
        sample: Sample,
        build: Callable[..., Learner],
        seed: int,
        backbone: Backbone | None = None,
    ) -> "Setup":
        """Set up a single network, which learns from all rows."""
        embeddings = None
        if backbone and not backbone.learns:
            embed = backbone.embedder()
            embeddings = np.concatenate([embed(matrix) for _, matrix in sample.features.chunks()])
        return cls(build, seed, np.full(len(sample), -1), backbone, embeddings)

    def inputs(self, sample: Sample) -> Any:
        return sample.features.for_training if self.embeddings is None else self.embeddings

    @property
    def balances(self) -> bool:
        return bool(self.folds.max() >= 0)

    @property
    def deep(self) -> bool:
        """Whether a backbone learns too."""
        return self.backbone is not None and self.backbone.learns


def orthogonal_setup(
    sample: Sample,
    settings: Settings,
    seed: int,
    deal: Callable[[Sample, int, int], np.ndarray],
    n_folds: int,
    earlier: Network | None = None,
    *,
    whole: bool = True,
) -> Setup:
    """Set up one network for a raw code, or else an ensemble on the folds that `deal` gives.

    Unless the sample is the `whole` of the rows, its size does not choose the width of the code.
    """
    backbone = (
        cast(Backbone, earlier.backbone) if earlier else adopt_encoder(sample, settings, seed)
    )
    n_members, folds = 1, np.full(len(sample), -1)
    if settings.output == "score" or (settings.balances and sample.groups is not None):
        n_members = earlier.n_members if earlier and earlier.n_members > 1 else n_folds
        if backbone and backbone.learns:  # members cannot share it
            n_members = 1
        folds = deal(sample, 5 if n_members == 1 else n_members, seed)
    setup, spreads = Setup.of(sample, OrthogonalModel, seed, backbone), None
    if settings.balances and not setup.deep:
        some = np.random.default_rng(0).permutation(len(sample))[:_SOME_ROWS]
        spreads = defaults.spreads_of_an_embedding(setup.inputs(sample)[some])
        if whole and not (sample.targets or settings.n_components):
            width = defaults.code_width(settings, sample, of_an_embedding=spreads is not None)
            settings = replace(settings, n_components=width)
    shape = defaults.architecture(settings, sample, backbone, n_members)
    # Later models read an embedding linearly, so that is how its code must hold it.
    shape = replace(shape, linear_decoder=spreads is not None)
    aim = defaults.objective(settings, sample, backbone)
    return replace(
        setup,
        build=partial(OrthogonalModel, shape, aim),
        folds=folds,
        n_members=n_members,
        earlier=earlier,
        n_axes=shape.n_components if aim.lambda_r else defaults.n_target_axes(sample),
        spreads=spreads,
    )


def adopt_encoder(sample: Sample, settings: Settings, seed: int) -> Backbone | None:
    """Return a private copy of the user's module, if there is one."""
    encoding = sample.features.encoding
    if settings.encoder is None or not isinstance(encoding, ArrayEncoding):
        return None
    rows, device = sample.features[np.arange(4) % len(sample)], resolve_device(settings.device)
    with seeded(seed):
        backbone = adopt(
            settings.encoder, rows, encoding.row_shape, device, "encoder", encoding.packing
        )
        backbone.require_independent_rows(rows)
    return backbone


@dataclass(frozen=True)
class HeldOutLoss:
    """L_T on some rows, each judged by the member that skipped it."""

    inputs: Any
    labels: Labels
    sizes: list[int]
    folds: np.ndarray

    @classmethod
    def of(cls, sample: Sample, rows: TrainingSet, setup: Setup) -> Self:
        labelled = np.flatnonzero(sample.labelled)
        skipped = labelled[setup.folds[labelled] < setup.n_members]
        some = np.random.default_rng(setup.seed).permutation(skipped)[:_MAX_ROWS]
        sizes = [len(target.labels or [None]) for target in sample.targets]
        return cls(rows.inputs[some], rows.labels.rows(some), sizes, setup.folds[some])

    def of_network(self, network: Network) -> float:
        """Judge it at its best confidence, since calibration follows."""
        logits = network.target_logits(network.encode(self.inputs).mean_t)
        own = torch.tensor(logits[self.folds, np.arange(len(self.folds))])
        return min(self._total((0.7**k * own).split(self.sizes, -1)) for k in range(-2, 5))

    def of_a_constant(self) -> float:
        heads = []
        for size, y in zip(self.sizes, self.labels.targets, strict=True):
            shares = torch.stack([self.labels.mean(y == code, y) for code in range(size)])
            best = shares.clamp(min=1e-30).log() if size > 1 else torch.zeros(1)
            heads.append(best.expand(len(y), -1))
        return self._total(heads)

    def _total(self, heads: Sequence[torch.Tensor]) -> float:
        pairs = zip(heads, self.labels.targets, strict=True)
        return sum(self.labels.mean(losses.target_loss(head, y), y).item() for head, y in pairs)


def train_while_it_pays(
    train: Callable[..., tuple[Network, History]],
    rows: TrainingSet,
    run: Training,
    loss: HeldOutLoss,
) -> tuple[Network, History]:
    """Start anew for as long as that lowers the held-out loss.

    The next run is longer if the last found little, or much of it late. Else it has less jitter.
    """
    unlearned, halfway = loss.of_a_constant(), []
    look = Halfway(lambda model: halfway.append(loss.of_network(model.freeze())))
    tried: list[tuple[float, tuple[Network, History]]] = []
    for _ in range(_MAX_RUNS):
        trained = train(rows, run=run, callbacks=[look])
        final = loss.of_network(trained[0])
        improved = all(final < earlier for earlier, _ in tried)
        tried.append((final, trained))
        late, gain = (halfway or [final])[-1] - final, unlearned - final
        if improved and (gain <= 0 or late >= _STILL_LEARNING * gain):
            run = replace(run, max_epochs=_LONGER * run.max_epochs)
        elif improved and rows.jitter is not None:
            rows = replace(rows, jitter=rows.jitter / _QUIETER)
        else:
            break
    return min(tried, key=lambda found: found[0])[1]


def training_set(sample: Sample, settings: Settings, setup: Setup, run: Training) -> TrainingSet:
    of_member = [np.flatnonzero(setup.folds != member) for member in range(setup.n_members)]
    jitter = defaults.jitter(settings, setup.spreads, sample.effective_size)
    return TrainingSet(setup.inputs(sample), Labels.of(sample), of_member, run.epoch_share, jitter)


def train_network(sample: Sample, settings: Settings, setup: Setup) -> tuple[Network, History]:
    backbone, deep = setup.backbone, setup.deep
    run = defaults.training(settings, sample, setup.n_members, deep, setup.seed)
    rows = training_set(sample, settings, setup, run)
    once = partial(
        train, build=setup.build, backbone=backbone if deep else None, earlier=setup.earlier
    )
    too_wide = backbone is None and sample.features.encoding.width > _MAX_WIDTH_TO_RERUN
    has_choices = setup.n_members > 1 or rows.jitter is not None
    has_held_out_loss = setup.balances and has_choices and sample.targets
    with seeded(setup.seed, run.device) if backbone else nullcontext():
        if settings.max_epochs or settings.callbacks or not has_held_out_loss or too_wide:
            network, history = once(rows, run=run, callbacks=list(settings.callbacks or []))
        else:
            network, history = train_while_it_pays(
                once, rows, run, HeldOutLoss.of(sample, rows, setup)
            )
    return network if deep else replace(network, backbone=backbone), history


def train_in_passing(sample: Sample, settings: Settings, setup: Setup, n_rows: int) -> Network:
    """Take one quiet pass over rows that leave a stream of `n_rows`."""
    alpha = defaults.weight_decay(settings, sample, n_rows)
    one_pass = replace(settings, max_epochs=1, alpha=alpha, callbacks=None, verbose=0)
    return train_network(sample, one_pass, setup)[0]


def fit_network(sample: Sample, settings: Settings, setup: Setup) -> tuple[Network, History]:
    """Train a network, and check that it can be used."""
    network, history = train_network(sample, settings, setup)
    rows = np.random.default_rng(setup.seed).permutation(len(sample))
    rows = rows[: 128 if setup.backbone else 1000]
    if isinstance(network.backbone, Backbone):  # training can wake a layer that started out silent
        network.backbone.require_independent_rows(sample.features[rows[:4]])
    inputs = network.embedder()(sample.features[rows]).astype(np.float64)
    _note_if_collapsed(network.encode(inputs, sample.group_codes[rows]))
    return network, history


def _note_if_collapsed(codes: Codes) -> None:
    signal, noise = codes.mean_t.var(axis=1).sum(), (codes.std_t**2).mean(axis=1).max(axis=1).sum()
    if not np.isfinite(signal):
        raise ValueError("Training diverged in its last step. Lower learning_rate_init.")
    if signal < 0.02 * noise + 1e-10:
        note(
            "z_T has collapsed: it hardly varies between rows, so it looks fair only because it "
            "holds nothing. Lower alpha or fairness weights such as lambda_od, or train longer.",
            CollapseWarning,
        )
