"""Where a training run keeps its state until the model folder is whole."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from runtime.errors import InputError
from runtime.folder import MANIFEST, WEIGHTS

_OWN_FILES = re.compile(r"lock|staged|previous|checkpoint-\d+\.(safetensors|partial)")


class Workspace:
    """`MODEL.training/`, beside the model folder that it will become."""

    def __init__(self, model: Path, overwrite: bool) -> None:
        self.model, self.overwrite = model.resolve(), overwrite
        self.path = self.model.with_name(self.model.name + ".training")
        self._check_destination()
        if self.path.exists() and not all(_OWN_FILES.fullmatch(path.name) for path in self.path.iterdir()):
            raise InputError(f"{self.path}: is needed for this run, but holds other files; choose another -o")

    def checkpoint(self, part: int = 0) -> Path:
        return self.path / f"checkpoint-{part}.safetensors"

    def _check_destination(self) -> None:
        if not self.model.exists() or (self.model.is_dir() and not any(self.model.iterdir())):
            return
        if not ((self.model / MANIFEST).exists() and (self.model / WEIGHTS).exists()):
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
            if (self.path / "previous").exists() and not self.model.exists():  # killed between the two renames
                (self.path / "previous").rename(self.model)
                self._check_destination()
            yield
        finally:
            lock.release()
            set_aside = (self.path / "previous").exists() and not self.model.exists()
            if not self.checkpoint().exists() and not set_aside:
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
        self.checkpoint().unlink(missing_ok=True)
