"""The papers' image networks, as torch modules for `encoder=`."""

from fairorth._network.images import (
    PreActivationBlock,
    pair_baseline,
    pair_classifier,
    pair_extractor,
    resnet18,
)

__all__ = ["PreActivationBlock", "pair_baseline", "pair_classifier", "pair_extractor", "resnet18"]
