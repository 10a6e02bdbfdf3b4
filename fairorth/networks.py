"""Torch modules: the paper's model and its losses, and image networks for `encoder=`."""

from fairorth._network.images import (
    PreActivationBlock,
    pair_baseline,
    pair_classifier,
    pair_extractor,
    resnet18,
)
from fairorth._network.losses import entropy_loss, gaussian_kl
from fairorth._network.standalone import OrthogonalNetwork

__all__ = [
    "OrthogonalNetwork",
    "PreActivationBlock",
    "entropy_loss",
    "gaussian_kl",
    "pair_baseline",
    "pair_classifier",
    "pair_extractor",
    "resnet18",
]
