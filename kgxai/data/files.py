"""Opening an input file, packed or not, within limits that turn a hostile one away early."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from kgxai.errors import DataError

MIB = 2**20
LONGEST_LINE = 16 * MIB
LARGEST_UNPACKED = 16 * 1024 * MIB
# Real tables shrink 3 to 30 times and bombs about 1,000 times. A small file may shrink freely.
LARGEST_RATIO = 200
_FREE_BYTES = 24 * MIB
# The ratio holds for each stretch of a stream, so that an ordinary start cannot pay for a bomb.
_STRETCH = MIB // 4
_PACKED = (".gz", ".zip")
_NOT_READ = (
    *(".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".npy", ".npz", ".pt", ".rds", ".rdata", ".h5"),
    *(".feather", ".arrow", ".avro", ".orc", ".db", ".sqlite"),
    *(".bz2", ".xz", ".zst", ".lz4", ".7z", ".rar", ".tar", ".tgz"),
)


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Give the bytes of a plain file, a .gz or a .zip of one file. Failed reads are DataErrors."""
    try:
        with ExitStack() as stack:
            stored = stack.enter_context(path.open("rb"))
            check_size(path, path.stat().st_size, path.stat().st_size)
            if (ending := Path(unpacked_name(path)).suffix) in _NOT_READ:
                raise DataError(
                    f"{path} is a {ending} file, which is not read; give CSV, TSV or Parquet, "
                    "plain or packed as .gz or .zip"
                )
            stream: Any = stored
            if path.suffix.lower() == ".gz":
                stream = stack.enter_context(gzip.open(stored))
            elif path.suffix.lower() == ".zip":
                stream = stack.enter_context(_only_member(path, zipfile.ZipFile(stored)))
            yield io.BufferedReader(_Limited(path, stream, stored), MIB)
    except FileNotFoundError:
        raise DataError(f"{path} does not exist; check the name and the folder") from None
    except IsADirectoryError:
        raise DataError(f"{path} is a folder; give one file, with all the rows in it") from None
    except UnicodeDecodeError:
        raise DataError(
            f"{path}, line {_first_undecodable(path)}: this is not UTF-8 text; "
            'save it again as UTF-8 ("CSV UTF-8" in Excel)'
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} cannot be read: {error}; restore it or export it again") from None


@contextmanager
def open_text(path: Path, encoding: str = "utf-8-sig") -> Iterator[IO[str]]:
    """Give the text of `open_input`, with no byte-order mark and every line ending in LF."""
    with open_input(path) as stream:
        yield io.TextIOWrapper(stream, encoding=encoding)


def read_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
    """Yield the number, from 1, and the stripped text of each line that is not blank."""
    check_ahead(path, 2 * _FREE_BYTES)
    with open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            if stripped := line.strip():
                yield number, stripped


def check_ahead(path: Path, most: int = LARGEST_UNPACKED) -> None:
    """Unpack `most` bytes of a .gz and keep none, which finds a bomb far sooner than parsing."""
    if path.suffix.lower() == ".gz":
        with open_input(path) as stream:
            while most >= 0 and stream.read(MIB):
                most -= MIB


def unpacked_name(path: Path) -> str:
    """Return a file's name in lower case, without the ending that says how it is packed.

    >>> unpacked_name(Path("data/Ratings.CSV.gz"))
    'ratings.csv'
    """
    return (path.stem if path.suffix.lower() in _PACKED else path.name).lower()


def check_size(path: Path, unpacked: int, stored: int) -> None:
    """Refuse a file of which `stored` bytes have grown, or would grow, to `unpacked` bytes."""
    if unpacked > LARGEST_UNPACKED:
        raise DataError(
            f"{path} holds more than the limit of {LARGEST_UNPACKED // MIB // 1024} GiB unpacked; "
            "use a part of it"
        )
    if unpacked > _FREE_BYTES + LARGEST_RATIO * stored:
        raise DataError(
            f"{path} unpacks to more than the limit of {LARGEST_RATIO} times its size; "
            "if you trust it, give it as a text file that is not packed"
        )


def _first_undecodable(path: Path) -> int:
    with open_input(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", errors="replace")
        return next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not {"__MACOSX", ".DS_Store"} & set(PurePosixPath(member.filename).parts)
    ]
    if len(members) != 1:
        raise DataError(
            f"{path} holds {len(members):,} files, not one; unzip it and give the folder"
        )
    # zipfile unpacks bzip2 and LZMA a whole block at a time, so the limits could not stop them.
    plain = members[0].compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if not plain or members[0].flag_bits & 1:
        raise DataError(f"{path} is encrypted, or packed in a rare way; unzip it first")
    check_size(path, members[0].file_size, members[0].compress_size)
    return archive.open(members[0])


class _Limited(io.RawIOBase):
    """Passes a stream on, and checks the limits after each mebibyte."""

    def __init__(self, path: Path, stream: IO[bytes], stored: IO[bytes]) -> None:
        self.path, self.stream, self.stored = path, stream, stored
        self.size = self.line_length = 0
        self.line = 1
        self.stretch = (0, 0)  # where it began: unpacked, stored

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(min(len(buffer), MIB))
        self.size += len(data)
        if self.stream is not self.stored:
            self._check_growth()
        # Only a line that began in an earlier piece can be too long.
        end = b"\n" if b"\n" in data else b"\r"
        head, found, _ = data.partition(end)
        self.line_length += len(head)
        if self.line_length > LONGEST_LINE:
            raise DataError(
                f"{self.path}, line {self.line}: the line is longer than the limit of "
                f"{LONGEST_LINE // MIB} MiB; the file must have one record on each line"
            )
        if found:
            self.line += data.count(end)
            self.line_length = len(data) - data.rfind(end) - 1
        buffer[: len(data)] = data
        return len(data)

    def _check_growth(self) -> None:
        stored = self.stored.tell()
        check_size(self.path, self.size, stored)
        check_size(self.path, self.size - self.stretch[0], stored - self.stretch[1])
        if stored - self.stretch[1] >= _STRETCH:
            self.stretch = (self.size, stored)
