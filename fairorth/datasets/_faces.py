"""Face data sets. Their terms rule out an automatic download, so each loader takes a path."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from fairorth._parameters import COUNT, RULES, check
from fairorth.datasets._archives import decode_image, read_files

_YALE_NAME = r"yaleB(\d+)_P00A([+-]\d+)E([+-]\d+)\.pgm"
_LIGHTS = ["upper left", "lower left", "upper right", "lower right", "front"]
_UTK_NAME = r"(\d+)_([01])_([0-4])_\d+[^_]*\.jpg"  # the publisher mistyped some endings
_GENDERS = ["male", "female"]
_RACES = ["White", "Black", "Asian", "Indian", "other"]


def load_yaleb(path: str | os.PathLike[str]) -> Any:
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


def load_utkface(
    path: str | os.PathLike[str], *, size: int = 64, drop_duplicates: bool = True
) -> Any:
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


def load_celeba_attributes(path: str | os.PathLike[str]) -> pd.DataFrame:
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
