"""CIFAR-10 and CIFAR-100, from the publisher's binary archives."""

import os
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from fairorth._messages import listing
from fairorth._parameters import check, options
from fairorth.datasets._archives import read_files
from fairorth.datasets._download import Remote, fetch

SOURCES = {
    size: Remote(
        f"https://www.cs.toronto.edu/~kriz/cifar-{size}-binary.tar.gz",
        digest,
        f"cifar{size}/cifar-{size}-binary.tar.gz",
        algorithm="md5",  # the only digest that the publisher gives
    )
    for size, digest in [
        (10, "c32a1d4ab5d03f1284b67883e8d87530"),
        (100, "03b5dce01913d631647c71ecec9e9cb8"),
    ]
}
_BATCHES = {
    (10, "train"): [f"data_batch_{number}.bin" for number in range(1, 6)],
    (10, "test"): ["test_batch.bin"],
    (100, "train"): ["train.bin"],
    (100, "test"): ["test.bin"],
}
_NAME_FILES = {10: ["batches.meta.txt"], 100: ["coarse_label_names.txt", "fine_label_names.txt"]}
_VEHICLES = [0, 1, 8, 9]  # airplane, automobile, ship and truck


def fetch_cifar10(
    subset: str = "train",
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
) -> Any:
    """Load CIFAR-10, with "living or not" as the target and the ten classes as the attribute.

    From Krizhevsky, "Learning Multiple Layers of Features from Tiny Images" (2009).

    Parameters
    ----------
    subset : {"train", "test"}, default="train"
        The publisher's 50,000 training images, or the 10,000 test images.
    data_home, download_if_missing
        As for :func:`fetch_compas`.

    Returns
    -------
    Bunch
        `data` is uint8 of shape (n, 32, 32, 3). `target` and `sensitive_features` are positions
        in `target_names` and `sensitive_names`.

    Examples
    --------
    >>> fetch_cifar10(data_home="empty", download_if_missing=False)
    Traceback (most recent call last):
    FileNotFoundError: cifar-10-binary.tar.gz is not cached ...
    """
    images, (fine,), (names,) = _read(10, subset, data_home, download_if_missing)
    return Bunch(
        data=images,
        target=(~np.isin(fine, _VEHICLES)).astype(int),
        sensitive_features=fine,
        target_names=["non-living", "living"],
        sensitive_names=names,
    )


def fetch_cifar100(
    subset: str = "train",
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
) -> Any:
    """Load CIFAR-100, with its 20 coarse classes as the target and 100 fine ones as the attribute.

    Parameters
    ----------
    subset, data_home, download_if_missing
        As for :func:`fetch_cifar10`.

    Returns
    -------
    Bunch
        As for :func:`fetch_cifar10`. Fit with ``sensitive_bins=None``, so that the 100 numbers are
        read as groups.

    Examples
    --------
    >>> fetch_cifar100(data_home="empty", download_if_missing=False)
    Traceback (most recent call last):
    FileNotFoundError: cifar-100-binary.tar.gz is not cached ...
    """
    images, (coarse, fine), names = _read(100, subset, data_home, download_if_missing)
    return Bunch(
        data=images,
        target=coarse,
        sensitive_features=fine,
        target_names=names[0],
        sensitive_names=names[1],
    )


def _read(
    size: int, subset: str, data_home: Any, download: bool
) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
    """Return the images, a row of labels per kind of label, and the names of each kind."""
    check({"subset": subset}, {"subset": options("train", "test")})
    source, batches, name_files = SOURCES[size], _BATCHES[size, subset], _NAME_FILES[size]
    path = fetch(source, data_home, download)
    files = read_files(path, "|".join(batches + name_files), source.url)
    advice = f"Replace it with {source.url}."
    absent = [name for name in batches + name_files if name not in files]
    if absent:
        raise ValueError(f"{path} lacks {listing(absent)}. {advice}")
    names = [files[name].decode(errors="replace").split() for name in name_files]
    record = len(names) + 3 * 32 * 32
    cut = [name for name in batches if not files[name] or len(files[name]) % record]
    if cut:
        raise ValueError(f"In {path}, {cut[0]} does not hold whole images. {advice}")
    records = np.frombuffer(b"".join(files[name] for name in batches), np.uint8).reshape(-1, record)
    labels = records[:, : len(names)].T.astype(int)
    if (labels.max(axis=1) >= list(map(len, names))).any():
        raise ValueError(f"{path} holds labels that have no name. {advice}")
    images = records[:, len(names) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return images.copy(), labels, names
