"""`kgxai data list` and `kgxai data fetch`. Neither imports torch."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from kgxai.core.progress import log
from kgxai.data.catalogue import CATALOGUE, PublicData, PublicFile
from kgxai.errors import DataError, UsageError, unknown

_LONGEST_WAIT = 86_400


@dataclass(frozen=True)
class Fetched:
    """`downloaded` and `reused` name the files in `folder`. `command` builds their graph."""

    name: str
    folder: str
    downloaded: list[str]
    reused: list[str]
    credit: str
    terms: str
    source: str
    command: str


def list_data() -> list[PublicData]:
    """Return the public datasets that `fetch_data` can download."""
    return list(CATALOGUE.values())


def fetch_data(
    name: str,
    *,
    to: str | os.PathLike[str] | None = None,
    mirror: str | None = None,
    timeout: float = 30,
) -> Fetched:
    """Download a public dataset into the folder `to`, or else into one called `name`.

    A file that is there with the right SHA-256 is kept, and any other is replaced once the right
    one has arrived. A `mirror` has the files at `mirror/name/file`. `timeout` is how many seconds
    the server may stay silent.
    """
    if name not in CATALOGUE:
        raise unknown("dataset", name, CATALOGUE)
    if not 0 < timeout <= _LONGEST_WAIT:
        raise UsageError(f"--timeout {timeout:g} must be above 0 and at most {_LONGEST_WAIT:,}")
    data, folder = CATALOGUE[name], Path(name if to is None else to).expanduser()
    url = f"{_checked(mirror).rstrip('/')}/{name}" if mirror else data.url
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder with --to")

    wanted = [file for file in data.files if not _is_there(file, folder)]
    with _made(folder):
        for file in wanted:
            _download(file, f"{url}/{file.name}", folder, timeout)
    return Fetched(
        name=name,
        folder=str(folder),
        downloaded=[file.name for file in wanted],
        reused=[file.name for file in data.files if file not in wanted],
        credit=data.credit,
        terms=data.terms,
        source=data.source,
        command=f"kgxai build-graph {shlex.quote(str(folder))}",
    )


def _checked(mirror: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(mirror)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return mirror
    raise UsageError("--mirror must be an address such as https://example.org/datasets")


def _is_there(file: PublicFile, folder: Path) -> bool:
    import pooch

    path = folder / file.name
    return path.exists() and pooch.file_hash(path) == file.sha256


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder, and take it away again if nothing arrives in it."""
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if new and not any(folder.iterdir()):
            folder.rmdir()


def _download(file: PublicFile, url: str, folder: Path, timeout: float) -> None:
    """pooch writes to a temporary file, and renames it only if its hash is right."""
    import pooch
    import requests

    def stream(url: str, temporary: str, _: object) -> None:
        os.remove(temporary)  # made anew, it gets ordinary permissions in place of private ones
        with open(temporary, "xb") as target:
            get = pooch.HTTPDownloader(timeout=timeout, chunk_size=2**16)
            get(url, _Bounded(target, file.bytes), None)

    host = urlsplit(url).netloc.rpartition("@")[2]  # without any password
    differs = ", to replace one that is not as published" * (folder / file.name).exists()
    log.info("Downloading %s (%s bytes) from %s%s.", file.name, f"{file.bytes:,}", host, differs)
    level = pooch.get_logger().level
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, f"sha256:{file.sha256}", file.name, folder, downloader=stream)
        return
    except requests.HTTPError as error:
        cause = f"it answered with status {getattr(error.response, 'status_code', 'unknown')}"
    except requests.exceptions.SSLError:
        cause = "no trusted TLS connection could be made; behind a proxy, set REQUESTS_CA_BUNDLE"
    except requests.Timeout:
        cause = f"it did not answer within {timeout:g} s (--timeout)"
    except requests.RequestException:
        cause = "it could not be reached, or the transfer stalled or broke off; check the network"
    except ValueError:
        cause = "what it sent does not have the published SHA-256, and was deleted"
    finally:
        pooch.get_logger().setLevel(level)
    raise DataError(
        f"{file.name} could not be fetched from {host}: {cause}. Run the command again to fetch "
        "what is missing, or name another server with --mirror"
    )


class _Bounded:
    """A file that refuses more than its published size, so a wrong answer cannot fill the disk."""

    def __init__(self, target: BinaryIO, size: int) -> None:
        self._target, self._size, self.flush = target, size, target.flush

    def write(self, chunk: bytes) -> None:
        if self._target.tell() + len(chunk) > self._size:
            raise ValueError("too long")
        self._target.write(chunk)
