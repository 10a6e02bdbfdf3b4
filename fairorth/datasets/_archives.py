"""Read the files in an archive or a folder, in memory. Nothing is ever unpacked to disk."""

import gzip
import io
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from fairorth._optional import require

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def read_files(path: str | os.PathLike[str], pattern: str, expected: str) -> dict[str, bytes]:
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
