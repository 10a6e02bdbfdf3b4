"""The image data sets and their splits. A smoke run draws its own, so that it needs no files."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from fairorth.datasets import fetch_cifar10, fetch_cifar100, load_utkface, load_yaleb

HOME = Path(os.environ.get("FAIRORTH_DATA", "~/.cache/fairorth")).expanduser()


class Images(NamedTuple):
    """Inputs with their target and their attribute."""

    X: np.ndarray
    y: np.ndarray
    s: np.ndarray

    def take(self, rows):
        return Images(*(part[rows] for part in self))


def stripes(shape, classes, rng):
    """Return noisy images with a bright band whose place tells the class, wrongly in a fifth."""
    n_classes = classes.max() + 1
    wrong = (classes + rng.integers(1, n_classes, len(classes))) % n_classes
    shown = np.where(rng.random(len(classes)) < 0.2, wrong, classes)
    bands = np.arange(shape[0]) * n_classes // shape[0] == shown[:, None]
    images = rng.integers(56, size=(len(classes), *shape), dtype=np.uint8)
    images[bands] += 200
    return images


def stand_ins(shape, n_classes, n_groups, nested=False):
    """Return training and test images; `nested` groups each belong to one class."""
    rng, rows = np.random.default_rng(0), np.arange(120)
    s = rows % n_groups
    y = (s if nested else rows // n_groups) % n_classes
    return [Images(stripes(shape, y, rng), y, s) for _ in range(2)]


@cache
def yaleb(smoke):
    """Return 24 × 21 faces: 190 to train on, a validation set, and the test set.

    With `yaleb/yaleb_split.npz` in the data folder, this is the split that Roy and Boddeti
    published, and its unused images are the validation set. Otherwise a like split is drawn from
    `yaleb/CroppedYale.zip`: one image per person and direction, and a fifth of the rest.
    """
    if smoke:
        train, test = stand_ins((24, 21), 4, 5)
        return train, test, test
    if (path := HOME / "yaleb/yaleb_split.npz").exists():
        file = np.load(path)
        parts = ("train", "extra", "test")
        return [Images(*(file[f"{n}_{part}"] for n in ("X", "y", "light"))) for part in parts]
    found = load_yaleb(HOME / "yaleb/CroppedYale.zip")
    faces = Images(found.data[:, ::8, ::8], found.target, found.sensitive_features)
    faces = faces.take(np.random.default_rng(0).permutation(len(faces.y)))
    first = np.unique(5 * faces.y + faces.s, return_index=True)[1]
    rest = np.delete(np.arange(len(faces.y)), first)
    return [faces.take(rows) for rows in (first, *np.split(rest, [len(rest) // 5]))]


@cache
def cifar(task):
    """Return the training and test images: all of them, or a fifth of each fine class.

    A ready-made fifth in `cifar10/cifar10_subset.npz`, or its like, spares the download.
    """
    if task.smoke:
        return stand_ins((32, 32, 3), 2, 4, nested=True)
    if not task.full and (path := HOME / task.table / f"{task.table}_subset.npz").exists():
        file = np.load(path)
        parts = ("train", "test")
        return [Images(*(file[f"{n}_{part}"] for n in ("X", "coarse", "fine"))) for part in parts]
    fetch = fetch_cifar10 if task.table == "cifar10" else fetch_cifar100
    parts = [Images(b.data, b.target, b.sensitive_features) for b in map(fetch, ("train", "test"))]
    return parts if task.full else [hold_out(part, 0.2)[1] for part in parts]


@cache
def utkface(smoke):
    """Return the distinct 64 × 64 faces, and three binary attributes by name."""
    if smoke:
        rng = np.random.default_rng(0)
        flags = dict(
            zip(("female", "White", "35 or older"), rng.random((3, 900)) < 0.5, strict=True)
        )
        return stripes((64, 64, 3), 1 * flags["female"], rng), flags
    archives = sorted(HOME.glob("utkface/UTKFace*.tar.gz")) or [HOME / "utkface/UTKFace.tar.gz"]
    found = load_utkface(archives[0])
    age, gender, race = (found.attributes[name].to_numpy() for name in ("age", "gender", "race"))
    flags = {"female": gender == "female", "White": race == "White", "35 or older": age >= 35}
    return found.data, flags


def hold_out(images, share):
    rows = np.arange(len(images.y))
    parts = train_test_split(rows, test_size=share, random_state=0, stratify=images.s)
    return [images.take(part) for part in parts]
