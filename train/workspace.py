"""Where a training run keeps its state until the model folder is whole."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from runtime.errors import InputError
from runtime.folder import GRAPH, MANIFEST

_OWN_FILES = {"lock", "checkpoint.safetensors", "checkpoint.partial", "staged", "previous"}


class Workspace:
    """`MODEL.training/`, beside the model folder that it will become."""

    def __init__(self, model: Path, overwrite: bool) -> None:
        self.model, self.overwrite = model.resolve(), overwrite
        self.path = self.model.with_name(self.model.name + ".training")
        self.checkpoint = self.path / "checkpoint.safetensors"
        self._check_destination()
        if self.path.exists() and {path.name for path in self.path.iterdir()} - _OWN_FILES:
            raise InputError(f"{self.path}: is needed for this run, but holds other files; choose another -o")

    def _check_destination(self) -> None:
        if not self.model.exists() or (self.model.is_dir() and not any(self.model.iterdir())):
            return
        if not ((self.model / MANIFEST).exists() and (self.model / GRAPH).exists()):
            raise InputError(f"{self.model}: exists and is not a model folder; choose another place with -o")
        if not self.overwrite:
            raise InputError(f"{self.model}: already holds a model; choose another place with -o, or pass --overwrite")

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.model}: another training run is writing it") from None
        try:
            yield
        finally:
            lock.release()
            if not self.checkpoint.exists():
                shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """An empty folder to fill, which replaces the model only if the block ends well."""
        staged, previous = self.path / "staged", self.path / "previous"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        yield staged
        self._check_destination()
        if self.model.exists():
            shutil.rmtree(previous, ignore_errors=True)
            self.model.rename(previous)
        staged.rename(self.model)
        self.checkpoint.unlink(missing_ok=True)
