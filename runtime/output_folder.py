"""A folder for a command's results, in which it replaces only what it wrote itself and nobody has edited since."""

from __future__ import annotations

import hashlib
import json
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runtime.errors import InputError
from runtime.files import write_whole

RECORD = ".coal-edge-files"
_GROWING = "growing"  # in place of a hash, for a file that a killed command may have left half written


class OutputFolder:
    """Keeps the hash of each file in a hidden record, a line for each. Safe from several threads."""

    def __init__(self, path: Path, advice: str = "choose another place with -o") -> None:
        self.path, self._advice = path, advice
        self._lock = threading.Lock()
        # A hash is noted before its file is in place, so after a kill the file may still have the one before.
        self._hashes: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=2))
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (path / RECORD).read_bytes().splitlines():
                with suppress(TypeError, ValueError):  # a line that was cut short
                    name, digest = json.loads(line)
                    self._hashes[name].append(digest)
        self._compacted = False

    def check(self, names: Iterable[str]) -> None:
        """Raise `InputError` if writing any of these would lose someone's work."""
        for name in names:
            if not (path := self.path / name).exists():
                continue
            known = self._hashes.get(name) or deque[str]()
            if _GROWING not in list(known)[-1:] and _hash_file(path) not in known:
                cause = "was edited since it was written" if known else "is not known to be this command's own"
                raise InputError(f"{path}: {cause}, and would be written over; move it, or {self._advice}")

    def write(self, name: str, content: bytes) -> None:
        digest, path = hashlib.sha256(content).hexdigest(), self.path / name
        if path.is_file() and _hash_file(path) == digest:
            self._note(name, digest)
            return
        self.check([name])
        self._note(name, digest)
        write_whole(path, content, durable=False)

    def write_all(self, files: dict[str, bytes]) -> None:
        """Nothing is written if any is refused."""
        self.check(files)
        for name, content in files.items():
            self.write(name, content)

    @contextmanager
    def growing(self, name: str) -> Iterator[Path]:
        """The place for a file that is written bit by bit."""
        self.check([name])
        self._note(name, _GROWING)
        try:
            yield self.path / name
        finally:
            with suppress(OSError):
                self._note(name, _hash_file(self.path / name))

    def _note(self, name: str, digest: str) -> None:
        with self._lock:
            if not self._compacted:
                lines = (_line(known, one) for known, digests in self._hashes.items() for one in digests)
                write_whole(self.path / RECORD, b"".join(lines))
                self._compacted = True
            if digest not in list(self._hashes[name])[-1:]:
                with (self.path / RECORD).open("ab") as record:
                    record.write(_line(name, digest))
                self._hashes[name].append(digest)


def _line(name: str, digest: str) -> bytes:
    return json.dumps([name, digest]).encode() + b"\n"


def _hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
