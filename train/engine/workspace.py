"""Where a training run keeps its state until the model folder is whole."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from runtime.errors import InputError, ModelError
from runtime.folder import BUILD_FILES, BUILDS, GRAPH, MANIFEST, WEIGHTS, read_manifest, verify

_OWN_FILES = re.compile(r"lock|staged|previous|checkpoint-\d+\.safetensors|.*\.partial.*")


class Workspace:
    """`MODEL.training/`, beside the model folder that it will become."""

    def __init__(self, model: Path, overwrite: bool) -> None:
        self.model, self.overwrite = model.resolve(), overwrite
        self.path = self.model.with_name(self.model.name + ".training")
        self._previous = self.path / "previous"
        self._check_destination()
        if self.path.exists() and not all(_OWN_FILES.fullmatch(path.name) for path in self.path.iterdir()):
            raise InputError(f"{self.path}: is needed for this run, but holds other files; choose another -o")

    def checkpoint(self, part: int = 0) -> Path:
        return self.path / f"checkpoint-{part}.safetensors"

    def _check_destination(self) -> None:
        if not self.model.exists() or (self.model.is_dir() and not any(self.model.iterdir())):
            return
        if not ((self.model / MANIFEST).exists() and any((self.model / name).exists() for name in (WEIGHTS, GRAPH))):
            raise InputError(f"{self.model}: exists and is not a model folder; choose another place with -o")
        if not self.overwrite:
            raise InputError(f"{self.model}: already holds a model; choose another place with -o, or pass --overwrite")
        try:
            verify(self.model, {n: h for n, h in read_manifest(self.model).files.items() if (self.model / n).exists()})
        except ModelError as error:
            cause = str(error).partition(";")[0]
            raise InputError(f"{cause}, so --overwrite will not replace it; move it, or choose another -o") from error

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.model}: another training run is writing it") from None
        try:
            if self._previous.exists():  # an earlier run was killed while it published
                if self.model.exists():
                    self._clear_previous()
                else:
                    self._previous.rename(self.model)
                self._check_destination()
            yield
        finally:
            lock.release()
            if not self.checkpoint().exists() and not self._previous.exists():
                shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """An empty folder to fill, which replaces the model only if the block ends well. Other files there stay."""
        staged = self.path / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        yield staged
        self._check_destination()
        if self.model.exists():
            own = _model_files(self.model)
            for path in (self.model / new.name for new in staged.iterdir()):
                if path.exists() and path not in own:
                    raise InputError(f"{path}: is not the old model's, and the new one needs its name; move it")
            self.model.rename(self._previous)
        staged.rename(self.model)
        if self._previous.exists():
            self._clear_previous()
        self.checkpoint().unlink(missing_ok=True)

    def _clear_previous(self) -> None:
        """Delete the old model's files, and move all else back. The manifest goes last, so this can be repeated."""
        for path in _model_files(self._previous):
            path.unlink(missing_ok=True)
        for folder in (*self._previous.glob(f"{BUILDS}/*"), self._previous / BUILDS):
            with suppress(OSError):  # it still holds something of the user's
                folder.rmdir()
        for path in list(self._previous.iterdir()):
            if (self.model / path.name).exists():
                raise InputError(f"{path}: cannot be moved back to {self.model}, which has that name; move it yourself")
            # What is left of a build is no build, and under its own name would make the folder look damaged.
            path.rename(self.model / ("kept-from-builds" if path.name == BUILDS else path.name))
        self._previous.rmdir()


def _model_files(model: Path) -> list[Path]:
    """Those that training and building wrote, with the manifest last."""
    if not (model / MANIFEST).exists():
        return []
    built = [path for path in model.glob(f"{BUILDS}/*/*") if path.name in BUILD_FILES]
    trained = [model / name for name in read_manifest(model).files if Path(name).name == name]
    return [*built, model / BUILDS / ".lock", *trained, model / MANIFEST]
