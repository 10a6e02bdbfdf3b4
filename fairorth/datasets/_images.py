"""The image data sets, read straight from their archives."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from fairorth._utils.messages import listing, require
from fairorth._utils.parameters import COUNT, RULES, check, options
from fairorth.datasets._download import Location, Remote, fetch

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)
# The only digests that the publisher gives.
_CIFAR_MD5 = {10: "c32a1d4ab5d03f1284b67883e8d87530", 100: "03b5dce01913d631647c71ecec9e9cb8"}
_BATCHES = {
    (10, "train"): [f"data_batch_{number}.bin" for number in range(1, 6)],
    (10, "test"): ["test_batch.bin"],
    (100, "train"): ["train.bin"],
    (100, "test"): ["test.bin"],
}
_NAME_FILES = {10: ["batches.meta.txt"], 100: ["coarse_label_names.txt", "fine_label_names.txt"]}
_VEHICLES = [0, 1, 8, 9]  # airplane, automobile, ship and truck
_YALE_NAME = r"yaleB(\d+)_P00A([+-]\d+)E([+-]\d+)\.pgm"
_LIGHTS = ["upper left", "lower left", "upper right", "lower right", "front"]
_UTK_NAME = r"(\d+)_([01])_([0-4])_\d+[^_]*\.jpg"  # the publisher mistyped some endings
_GENDERS = ["male", "female"]
_RACES = ["White", "Black", "Asian", "Indian", "other"]


def read_files(path: Location, pattern: str, expected: str) -> dict[str, bytes]:
    """Return, sorted by base name, the files whose base name matches; `expected` names the set."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Pass the path of {expected}.")
    try:
        files = dict(sorted(_matching(path, re.compile(pattern))))
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is truncated, damaged or not an archive ({error}). Replace it with {expected}."
        ) from None
    if not files:
        raise ValueError(f"{path} holds none of the files of {expected}. Replace it with that.")
    return files


def decode_image(name: str, content: bytes, mode: str, size: int | None = None) -> np.ndarray:
    """Return an image as uint8, in one of Pillow's modes, and resized to a square if asked."""
    pillow = require("PIL.Image", "images")
    try:
        image = pillow.open(io.BytesIO(content), formats=["JPEG", "PPM"]).convert(mode)
    except (OSError, ValueError) as error:
        raise ValueError(f"{name} is not a whole image ({error}). Fetch the data anew.") from None
    return np.asarray(image.resize((size, size), pillow.Resampling.LANCZOS) if size else image)


def _matching(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        files = (file for file in path.rglob("*") if pattern.fullmatch(file.name))
        yield from ((file.name, file.read_bytes()) for file in files if file.is_file())
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            for member in zipped.namelist():
                name = PurePosixPath(member).name
                if pattern.fullmatch(name):
                    yield name, zipped.read(member)
    else:
        opener = open if path.suffix.lower() == ".tar" else gzip.open
        with opener(path, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as tarred:
            for entry in tarred:
                name = PurePosixPath(entry.name).name
                file = tarred.extractfile(entry) if entry.isfile() else None
                if file and pattern.fullmatch(name):
                    yield name, file.read()
            stream.read()  # gzip checks the length and the checksum only at the very end


def fetch_cifar10(
    subset: str = "train", *, data_home: Location | None = None, download_if_missing: bool = True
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
    subset: str = "train", *, data_home: Location | None = None, download_if_missing: bool = True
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
    archive = f"cifar-{size}-binary.tar.gz"
    url = f"https://www.cs.toronto.edu/~kriz/{archive}"
    source = Remote(url, _CIFAR_MD5[size], f"cifar{size}/{archive}", algorithm="md5")
    batches, name_files = _BATCHES[size, subset], _NAME_FILES[size]
    path = fetch(source, data_home, download)
    files = read_files(path, "|".join(batches + name_files), url)
    advice = f"Replace it with {url}."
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


def load_yaleb(path: Location) -> Any:
    """Load the cropped Extended Yale Face Database B, with the light's direction as the attribute.

    From Georghiades, Belhumeur and Kriegman (PAMI 2001), cropped by Lee, Ho and Kriegman (PAMI
    2005). It is free for research that acknowledges it. Images lit from none of the five
    directions are left out, as are ambient shots and those marked bad. Left and right are as seen
    in the picture, so a light at "upper left" falls on the person's own right side.

    Parameters
    ----------
    path : str or path
        The publisher's ``CroppedYale.zip``, or the folder it unpacks to.

    Returns
    -------
    Bunch
        `data` is uint8 of shape (n, 192, 168), `target` the subject's number, and
        `sensitive_features` a position in `sensitive_names`. Also `filenames`.

    Examples
    --------
    >>> load_yaleb("CroppedYale.zip")
    Traceback (most recent call last):
    FileNotFoundError: CroppedYale.zip does not exist...
    """
    files = read_files(path, _YALE_NAME, "CroppedYale.zip from the Extended Yale Face Database B")
    subject, azimuth, elevation = _fields(_YALE_NAME, files).T
    left, right, upper, lower = azimuth >= 60, azimuth <= -60, elevation >= 40, elevation <= -20
    front = (np.abs(azimuth) <= 50) & (elevation >= -10) & (elevation <= 20)
    directions = [left & upper, left & lower, right & upper, right & lower, front]
    light = np.select(directions, list(range(len(_LIGHTS))), -1)
    names = np.array(list(files))[light >= 0]
    images = [decode_image(name, files[name], "L") for name in names]
    shapes = {image.shape for image in images}
    if len(shapes) != 1:
        found = f"images of the sizes {shapes}" if shapes else "none of the five directions"
        raise ValueError(f"{path} holds {found}. Pass the whole cropped set.")
    return Bunch(
        data=np.stack(images),
        target=subject[light >= 0],
        sensitive_features=light[light >= 0],
        sensitive_names=list(_LIGHTS),
        filenames=names,
    )


def load_utkface(path: Location, *, size: int = 64, drop_duplicates: bool = True) -> Any:
    """Load UTKFace: aligned faces with their age, gender and race.

    From Zhang, Song and Qi (CVPR 2017), for non-commercial research only. The labels were
    estimated by a model and checked by an annotator; they are not self-reported. The three files
    whose names lack a label are left out.

    Parameters
    ----------
    path : str or path
        The publisher's ``UTKFace.tar.gz``, a zip of it, or the folder it unpacks to.
    size : int, default=64
        The side to which images are resized.
    drop_duplicates : bool, default=True
        Whether to keep one copy of a repeated picture, and none if its copies' labels disagree.

    Returns
    -------
    Bunch
        `data` is uint8 of shape (n, size, size, 3). `attributes` is a DataFrame of "age",
        "gender" and "race", indexed by file name.

    Examples
    --------
    >>> load_utkface("UTKFace.tar.gz")
    Traceback (most recent call last):
    FileNotFoundError: UTKFace.tar.gz does not exist...
    """
    check({"size": size, "drop_duplicates": drop_duplicates}, RULES | {"size": COUNT})
    files = read_files(path, _UTK_NAME, "UTKFace.tar.gz, the aligned and cropped UTKFace images")
    age, gender, race = _fields(_UTK_NAME, files).T
    labels = {"age": age, "gender": np.take(_GENDERS, gender), "race": np.take(_RACES, race)}
    table = pd.DataFrame(labels, index=list(files))
    if drop_duplicates:
        pictures = table.assign(picture=pd.factorize(pd.Series(list(files.values())))[0])
        table = pictures.drop_duplicates().drop_duplicates("picture", keep=False)[list(labels)]
    if table.empty:
        raise ValueError(f"{path} holds only copies whose labels disagree. Pass the whole set.")
    images = [decode_image(name, files[name], "RGB", size) for name in table.index]
    return Bunch(data=np.stack(images), attributes=table)


def load_celeba_attributes(path: Location) -> pd.DataFrame:
    r"""Load the attribute list of CelebA (Liu, Luo, Wang and Tang, ICCV 2015).

    Parameters
    ----------
    path : str or path
        The publisher's ``list_attr_celeba.txt``.

    Returns
    -------
    DataFrame
        A boolean column per attribute, indexed by file name.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "list_attr_celeba.txt")
    ...     _ = path.write_text("1\nBald Smiling\n000001.jpg -1  1\n")
    ...     load_celeba_attributes(path).to_dict("index")
    {'000001.jpg': {'Bald': False, 'Smiling': True}}
    """
    path, advice = Path(path).expanduser(), "Replace it with CelebA's list_attr_celeba.txt."
    try:
        with path.open(encoding="utf-8") as file:
            n_images, table = int(file.readline()), pd.read_csv(file, sep=r"\s+")
    except ValueError as error:
        raise ValueError(f"{path} is not an attribute list ({error}). {advice}") from None
    n_whole = table.isin([-1, 1]).all(axis=1).sum()
    if n_whole != n_images or len(table) != n_images:
        raise ValueError(
            f"{path} announces {n_images:,} images, but has {len(table):,} rows, of which "
            f"{n_whole:,} hold -1 or 1 for every attribute. {advice}"
        )
    return table == 1


def _fields(pattern: str, files: dict[str, bytes]) -> np.ndarray:
    return np.array([re.findall(pattern, name)[0] for name in files]).astype(int)
