"""Fetch a publisher's file once, into a local cache."""

import hashlib
import io
import os
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.request import urlopen

import pandas as pd

Location = str | os.PathLike[str]
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    """A published file, and its place under the data folder."""

    url: str
    digest: str | None  # None if only the table in it can be checked
    path: str
    algorithm: str = "sha256"
    member: str | None = None  # the name of the file, if `url` is a zip that holds it

    @property
    def source(self) -> str:
        return f"{self.member} in {self.url}" if self.member else self.url


def fetch(remote: Remote, data_home: Location | None, download: bool) -> Path:
    """Return the cached file or a gzipped copy of it, downloading it if there is neither."""
    home = data_home or os.environ.get("FAIRORTH_DATA") or "~/.cache/fairorth"
    path = Path(home).expanduser() / remote.path
    for cached in (path, path.with_name(f"{path.name}.gz")):
        if cached.is_file():
            return cached
    advice = f"Download {remote.source} and save it as {path}, or set data_home= or FAIRORTH_DATA."
    if not download:
        raise FileNotFoundError(
            f"{path.name} is not cached and download_if_missing=False. {advice}"
        )
    try:
        with urlopen(remote.url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
        content = _unzipped(content, remote.member) if remote.member else content
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        raise OSError(f"Could not fetch {path.name} ({error}). {advice}") from None
    digest = hashlib.new(remote.algorithm, content, usedforsecurity=False).hexdigest()
    if remote.digest not in (None, digest):
        raise OSError(
            f"The download of {path.name} has the {remote.algorithm} digest {digest}, not "
            f"{remote.digest}, and was discarded. {advice}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.write_bytes(content)
        partial.replace(path)
    return path


def table_digest(table: pd.DataFrame) -> str:
    """Return a digest of a table's cells, however its file was written."""
    text = table.to_csv(index=False, float_format="%g", lineterminator="\n")
    return hashlib.sha256(text.encode()).hexdigest()


def read_published(
    path: Path, remote: Remote, columns: list[str], digest: str, **layout: Any
) -> pd.DataFrame:
    """Read some columns of a cached file, if their `table_digest` is the publisher's."""
    problem = f"{path} is damaged, or is not the table {remote.source}. Delete or replace it."
    try:
        table = pd.read_csv(path, usecols=columns, **layout)[columns]
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(problem) from error
    if table_digest(table) != digest:
        raise ValueError(problem)
    return table


def _unzipped(archive: bytes, member: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
        for name in zipped.namelist():
            if PurePosixPath(name).name == member:
                return zipped.read(name)
    raise FileNotFoundError(f"the archive has no {member}")
