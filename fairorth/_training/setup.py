"""What a fit is going to train."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from fairorth._input.arrays import ArrayEncoding
from fairorth._input.sample import Sample
from fairorth._scoring.network import Network
from fairorth._settings import Settings
from fairorth._training import defaults
from fairorth._training.backbone import Backbone, adopt, seeded
from fairorth._training.learner import Learner
from fairorth._training.loop import resolve_device
from fairorth._training.orthogonal import OrthogonalModel

_MAX_REBUILT = 10_000  # each batch is rebuilt in full, zeros included


@dataclass(frozen=True)
class Setup:
    """What to train, from which start, and on which rows."""

    build: Callable[..., Learner]
    seed: int
    folds: np.ndarray  # the member that must not learn from each row, or -1
    backbone: Backbone | None
    embeddings: np.ndarray | None  # each row's output of a frozen backbone
    n_members: int
    earlier: Network | None

    @classmethod
    def of(
        cls,
        sample: Sample,
        build: Callable[..., Learner],
        seed: int,
        backbone: Backbone | None = None,
        *,
        n_members: int = 1,
        folds: np.ndarray | None = None,
        earlier: Network | None = None,
    ) -> "Setup":
        embeddings = None
        if backbone and not backbone.learns:
            embed = backbone.embedder()
            embeddings = np.concatenate([embed(matrix) for _, matrix in sample.features.chunks()])
        folds = np.full(len(sample), -1) if folds is None else folds
        return cls(build, seed, folds, backbone, embeddings, n_members, earlier)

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
) -> Setup:
    """Set up one network for a raw code, or else an ensemble on the folds that `deal` gives."""
    backbone = (
        cast(Backbone, earlier.backbone) if earlier else adopt_encoder(sample, settings, seed)
    )
    n_members, folds = 1, None
    if settings.output == "score" or (settings.balances and sample.groups is not None):
        n_members = earlier.n_members if earlier and earlier.n_members > 1 else n_folds
        if backbone and backbone.learns:  # members cannot share it
            n_members = 1
        folds = deal(sample, 5 if n_members == 1 else n_members, seed)
    shape = defaults.architecture(settings, sample, backbone, n_members)
    aim = defaults.objective(settings, sample)
    if aim.lambda_r and backbone and backbone.learns:
        raise ValueError(
            "An encoder that learns could make its own output trivial to rebuild. Pass y with "
            "lambda_r=0, or freeze it with encoder.requires_grad_(False)."
        )
    if aim.lambda_r and shape.n_features > _MAX_REBUILT:
        raise ValueError(
            f"X is encoded as {shape.n_features:,} features, and at most {_MAX_REBUILT:,} can be "
            "rebuilt. Pass y with lambda_r=0, or reduce X first, for instance with TruncatedSVD."
        )
    build = partial(OrthogonalModel, shape, aim)
    return Setup.of(
        sample, build, seed, backbone, n_members=n_members, folds=folds, earlier=earlier
    )


def adopt_encoder(sample: Sample, settings: Settings, seed: int) -> Backbone | None:
    """Return a private copy of the user's module, if there is one."""
    encoding = sample.features.encoding
    if settings.encoder is None or not isinstance(encoding, ArrayEncoding):
        return None
    rows, device = sample.features[np.arange(4) % len(sample)], resolve_device(settings.device)
    with seeded(seed):
        backbone = adopt(settings.encoder, rows, encoding.row_shape, device, "encoder")
        backbone.require_independent_rows(rows)
    return backbone
