"""The image networks of the papers. They take (rows, channels, height, width) batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from fairorth._network.backbone import seeded
from fairorth._utils.parameters import check, draw_seed


class PreActivationBlock(nn.Module):
    """A residual block that normalises and activates before each convolution (He et al. 2016).

    Parameters
    ----------
    n_in, n_out : int
        Channels of the input and the output.
    stride : int, default=1
        The factor by which height and width shrink.

    Examples
    --------
    >>> import torch
    >>> PreActivationBlock(4, 8, stride=2)(torch.zeros(2, 4, 6, 6)).shape
    torch.Size([2, 8, 3, 3])
    """

    __module__ = "fairorth.networks"  # the path that saved models refer to

    def __init__(self, n_in: int, n_out: int, stride: int = 1) -> None:
        super().__init__()
        self.activation = nn.Sequential(nn.BatchNorm2d(n_in), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, stride, padding=1, bias=False),
            nn.BatchNorm2d(n_out),
            nn.ReLU(inplace=True),
            nn.Conv2d(n_out, n_out, 3, padding=1, bias=False),
        )
        same_shape = stride == 1 and n_in == n_out
        self.projection = None if same_shape else nn.Conv2d(n_in, n_out, 1, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Return the shortcut plus the residual."""
        active = self.activation(x)
        return self.residual(active) + (x if self.projection is None else self.projection(active))


def resnet18(width: float = 1.0, *, n_channels: int = 3, random_state: Any = 0) -> nn.Sequential:
    """Build the pre-activation ResNet-18 that Sarhan et al. use on CIFAR, without a classifier.

    Parameters
    ----------
    width : float, default=1.0
        Multiplies the number of channels in every layer.
    n_channels : int, default=3
        Channels of the images.
    random_state : int, generator or None, default=0
        Seeds the initial weights.

    Returns
    -------
    torch.nn.Sequential
        It gives 512 × `width` features per image.

    Examples
    --------
    >>> import torch
    >>> resnet18(width=0.125)(torch.zeros(2, 3, 32, 32)).shape
    torch.Size([2, 64])
    """
    with _building(width, random_state, n_channels=n_channels):
        size = _scaled(64, width)
        layers: list[nn.Module] = [nn.Conv2d(n_channels, size, 3, padding=1, bias=False)]
        for channels, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
            before, size = size, _scaled(channels, width)
            layers += [PreActivationBlock(before, size, stride), PreActivationBlock(size, size)]
        pooling = [nn.BatchNorm2d(size), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        return nn.Sequential(*layers, *pooling)


def pair_extractor(width: float = 1.0, *, random_state: Any = 0) -> nn.Sequential:
    """Build E, the feature extractor of the attribute-pair study, for 64 × 64 colour images.

    Parameters
    ----------
    width, random_state
        As for :func:`resnet18`.

    Returns
    -------
    torch.nn.Sequential
        It gives 128 × `width` maps of 16 × 16.

    Examples
    --------
    >>> import torch
    >>> pair_extractor(width=0.125)(torch.zeros(2, 3, 64, 64)).shape
    torch.Size([2, 16, 16, 16])
    """
    with _building(width, random_state):
        return _initialised(_convolutions(3, _EXTRACTOR, width))


def pair_classifier(width: float = 1.0, *, random_state: Any = 0) -> nn.Sequential:
    """Build C, A or VC of the attribute-pair study, which read the maps of :func:`pair_extractor`.

    Parameters
    ----------
    width, random_state
        As for :func:`resnet18`.

    Returns
    -------
    torch.nn.Sequential
        It gives one logit per image. ``[:-1]`` leaves out that last layer.

    Examples
    --------
    >>> import torch
    >>> pair_classifier(width=0.125)(torch.zeros(2, 16, 16, 16)).shape
    torch.Size([2, 1])
    """
    with _building(width, random_state):
        layers = _convolutions(_scaled(128, width), _CLASSIFIER, width)
        return _initialised(layers + _dense(side=4, width=width))


def pair_baseline(width: float = 1.0, *, random_state: Any = 0) -> nn.Sequential:
    """Build BC, the undefended classifier of the attribute-pair study, for 64 × 64 colour images.

    Parameters
    ----------
    width, random_state
        As for :func:`resnet18`.

    Returns
    -------
    torch.nn.Sequential
        It gives one logit per image.

    Examples
    --------
    >>> import torch
    >>> pair_baseline(width=0.125)(torch.zeros(2, 3, 64, 64)).shape
    torch.Size([2, 1])
    """
    with _building(width, random_state):
        layers = _convolutions(3, [*_EXTRACTOR, *_CLASSIFIER, (3, 512)], width)
        return _initialised(layers + _dense(side=2, width=width))


# Each stage's number of convolutions and their channels; a max-pool follows it.
_EXTRACTOR = [(2, 64), (2, 128)]
_CLASSIFIER = [(3, 256), (3, 512)]


@contextmanager
def _building(width: float, random_state: Any, **others: Any) -> Iterator[None]:
    check({"width": width, "random_state": random_state} | others)
    with seeded(draw_seed(random_state)):
        yield


def _scaled(size: int, width: float) -> int:
    return max(1, round(size * width))


def _convolutions(size: int, stages: list[tuple[int, int]], width: float) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for depth, channels in stages:
        for _ in range(depth):
            before, size = size, _scaled(channels, width)
            layers += [nn.Conv2d(before, size, 3, padding=1), nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    return layers


def _dense(side: int, width: float) -> list[nn.Module]:
    n_in, size = _scaled(512, width) * side**2, _scaled(4096, width)
    hidden = [nn.Linear(n_in, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU()]
    return [nn.Flatten(), *hidden, nn.Linear(size, 1)]


def _initialised(layers: list[nn.Module]) -> nn.Sequential:
    """Apply He's initialisation, without which a deep stack with no batch norm barely trains."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)
