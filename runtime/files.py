"""Writing a file so that a kill or a full disk leaves the old one or none, never half of one."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runtime.errors import InputError


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A hidden file to fill, which becomes `path` if the block ends well.

    A `durable` one also survives a power cut. That costs milliseconds, which results that can be made again may save.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as partial:
        partial.write_bytes(content)


def write_once(path: Path, content: bytes, advice: str) -> None:
    """A command that was stopped may be repeated, but another's work is not written over."""
    if not path.exists():
        write_whole(path, content, durable=False)
    elif path.read_bytes() != content:
        raise InputError(f"{path}: exists, and holds something else; {advice}")
