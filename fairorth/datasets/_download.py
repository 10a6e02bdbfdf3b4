"""Fetch a publisher's file once, into a local cache."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    """A published file, and its place under the data folder."""

    url: str
    digest: str
    path: str
    algorithm: str = "sha256"


def fetch(remote: Remote, data_home: str | os.PathLike[str] | None, download: bool) -> Path:
    """Return the cached file or a gzipped copy of it, downloading it if there is neither."""
    home = data_home or os.environ.get("FAIRORTH_DATA") or "~/.cache/fairorth"
    path = Path(home).expanduser() / remote.path
    for cached in (path, path.with_name(f"{path.name}.gz")):
        if cached.is_file():
            return cached
    advice = f"Download {remote.url} and save it as {path}, or set data_home= or FAIRORTH_DATA."
    if not download:
        raise FileNotFoundError(
            f"{path.name} is not cached and download_if_missing=False. {advice}"
        )
    try:
        with urlopen(remote.url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise OSError(f"Could not fetch {path.name} ({error}). {advice}") from None
    digest = hashlib.new(remote.algorithm, content, usedforsecurity=False).hexdigest()
    if digest != remote.digest:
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
