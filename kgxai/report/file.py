"""Where a report may go. Only an earlier report is ever replaced, and in one step."""

import os
import secrets
from pathlib import Path

from kgxai.errors import UsageError

MARK = '<meta name="generator" content="kgxai report">'
_HEAD = 1024


def check_out(out: Path) -> None:
    """Refuse a path that could not be written, or that holds something else."""
    try:
        cause = _obstacle(out)
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
    if cause:
        raise UsageError(f"{out} {cause}; name another file with --out")


def _obstacle(out: Path) -> str | None:
    if out.is_dir():
        return "is a folder"
    if out.suffix.lower() not in (".html", ".htm"):
        return "must end in .html, as the report is a web page"
    target = Path(os.path.realpath(out))
    if not target.parent.is_dir():
        return "is in a folder that does not exist"
    if target.exists() or target.is_symlink():
        if not target.is_file() or not _is_replaceable(target):
            return "exists and is not a kgxai report, so it is left alone"
        if not os.access(target, os.W_OK):
            return "is read-only"
    # Permissions do not tell of a full quota or a disk that is mounted read-only.
    (trial := _staged(target)).touch(exist_ok=False)
    trial.unlink()
    return None


def _is_replaceable(file: Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    return not head or MARK.encode() in head


def _staged(target: Path) -> Path:
    return target.with_name(f".kgxai-{secrets.token_hex(4)}")


def write_out(out: Path, page: str) -> None:
    check_out(out)  # again, as the measurements took a while
    staged = _staged(target := Path(os.path.realpath(out)))
    try:
        with staged.open("x", encoding="utf-8") as stream:
            stream.write(page)
            stream.flush()
            os.fsync(stream.fileno())
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)
