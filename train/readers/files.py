"""Writing a file so that a kill or a full disk leaves the old one or none, never half of one."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runtime.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to fill, which becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            error.filename = str(path)
        raise


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_once(path: Path, content: bytes, advice: str) -> None:
    """A command that was stopped may be repeated, but another's work is not written over."""
    if not path.exists():
        write_whole(path, content)
    elif path.read_bytes() != content:
        raise InputError(f"{path}: exists, and holds something else; {advice}")
