"""The model folder's format: the manifest, the builds, and the hashes that tie them together."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import ModelError
from runtime.targets import BACKENDS, CPU

FORMAT = 1
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
WEIGHTS = "weights.safetensors"
CALIBRATION = "calibration.npz"
GATE = "gate.npz"
BUILDS = "builds"
RECORD = "build.json"
ENGINE = "model.engine"
TIMING_CACHE = "timing.cache"
BUILD_FILES = (RECORD, GRAPH, ENGINE, TIMING_CACHE)
# A build that is being replaced has this suffix, and stands in until the new one is in its place.
REPLACED = ".replaced"

# The graph's output that is over 1 for a scene unlike the one that was trained on. Folders from 0.1.0 lack it.
UNFAMILIARITY = "unfamiliarity"

NORMAL, LABELLED_ANOMALY, SYNTHETIC_ANOMALY = 0, 1, 2  # the labels of an inspector's reference frames


@dataclass(frozen=True)
class Manifest:
    task: str
    arch: str
    width: int
    height: int
    channels: int
    visibility: dict[str, float]
    classes: list[str] = field(default_factory=list)
    colours: list[list[int]] = field(default_factory=list)  # RGB, one for each class
    labelling: dict[str, int] = field(default_factory=dict)  # how the training masks wrote each class
    thresholds: dict[str, float] = field(default_factory=dict)
    region: list[list[float]] = field(default_factory=list)  # x, y as shares of the frame
    metrics: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    """One runnable form of the model. `gpu` is set only for an engine that was built and checked on a GPU."""

    graph_hash: str
    precision: str
    target: str
    sm: int | None = None
    tensorrt: str | None = None
    gpu: str | None = None
    cpu: str | None = None
    level: int | None = None  # set when a nested network is pruned
    calibration: str | None = None  # the hash of the frames, when they were not the folder's own
    built: float = 0.0
    threshold: float | None = None
    latency_ms: float | None = None
    speed_up: float = 1.0  # on the CPU, over the trained FP32 graph
    gate: dict[str, Any] = field(default_factory=dict)
    float_layers: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def is_engine(self) -> bool:
        return BACKENDS[self.target].runs_engines

    @property
    def key(self) -> str:
        device = self.target, self.sm and f"sm{self.sm}", self.tensorrt
        parts = self.precision, self.level and f"L{self.level}", *device, self.graph_hash[:12]
        return "-".join(str(part) for part in parts if part)


class ModelFolder:
    """A model folder whose manifest and files have been verified. Nothing here writes to it."""

    def __init__(self, path: str | os.PathLike[str], *tasks: str) -> None:
        """With `tasks`, a model for any other is refused."""
        self.path = Path(path)
        self.manifest = read_manifest(self.path, *tasks)
        verify(self.path, self.manifest.files)

    def trained(self, level: int | None = None) -> Build:
        """An FP32 graph that training wrote, which any CPU can run with no further build."""
        threshold = self.manifest.thresholds.get("alarm")
        return Build(self.manifest.files[graph_name(level)], "fp32", CPU, level=level, threshold=threshold)

    def builds(self) -> list[Build]:
        """The published builds of this folder's graphs, oldest first."""
        keys = {path.name.removesuffix(REPLACED) for path in (self.path / BUILDS).glob("[!.]*") if path.is_dir()}
        builds = [self.record(self.build_folder(key)) for key in sorted(keys)]
        own = [build for build in builds if build.graph_hash == self.manifest.files.get(graph_name(build.level))]
        return sorted(own, key=lambda build: build.built)

    def build_folder(self, key: str) -> Path:
        published, replaced = self.path / BUILDS / key, self.path / BUILDS / f"{key}{REPLACED}"
        return replaced if replaced.exists() and not published.exists() else published

    @property
    def levels(self) -> int:
        """How many depths the network can be pruned to; 1 for most."""
        return 1 + sum(graph_name(level) in self.manifest.files for level in range(1, 9))

    @staticmethod
    def record(directory: Path) -> Build:
        try:
            return Build(**_unseal(directory / RECORD))
        except ModelError as error:
            raise ModelError(f"{error} (or delete {directory} and build again)") from error

    def runnable(self, build: Build) -> Path:
        """The verified graph or engine of `build`."""
        if not build.files:
            return self.path / graph_name(build.level)
        directory = self.build_folder(build.key)
        verify(directory, build.files)
        return directory / (ENGINE if build.is_engine else GRAPH)

    def samples(self, name: str, level: int | None = None) -> dict[str, np.ndarray]:
        """The prepared `frames` of `GATE` or `CALIBRATION`, their `labels`, and the trained network's outputs."""
        with np.load(self.path / name, allow_pickle=False) as archive:
            own = {key: key.replace(f".L{level}", "") for key in archive.files}
            return {short: archive[key] for key, short in sorted(own.items()) if "." not in short}


def read_manifest(folder: Path, *tasks: str) -> Manifest:
    """The manifest alone, without the cost of hashing the files that it lists."""
    if not folder.is_dir():
        raise ModelError(f"{folder}: no such model folder; `coal-train` makes one")
    manifest = Manifest(**_unseal(folder / MANIFEST))
    if tasks and manifest.task not in tasks:
        raise ModelError(f"{folder} was trained as `{manifest.task}`, and this needs `{'` or `'.join(tasks)}`")
    return manifest


def graph_name(level: int | None) -> str:
    return f"L{level}.onnx" if level else GRAPH


def hash_files(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}


def verify(directory: Path, files: dict[str, str]) -> None:
    for name, expected in files.items():
        path = directory / name
        if Path(name).name != name:
            raise ModelError(f"{directory}: lists {name!r}, which is outside the folder")
        if not path.is_file():
            raise ModelError(f"{path}: missing; copy the whole model folder again")
        if hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise ModelError(f"{path}: changed or cut short since it was written; copy the model folder again")


def seal(record: Manifest | Build) -> bytes:
    """JSON with a checksum, so that an edit (two class names swapped, say) cannot pass unseen."""
    content = {"format": FORMAT, **asdict(record)}
    return json.dumps({**content, "checksum": _checksum(content)}, indent=2, ensure_ascii=False).encode()


def _unseal(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}; is this a whole model folder?") from error
    except ValueError as error:
        raise ModelError(f"{path}: not valid JSON ({error}); copy the model folder again") from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise ModelError(f"{path}: not written by coal-edge")
    if content["format"] > FORMAT:
        raise ModelError(f"{path}: has format {content['format']}, and this coal-edge reads {FORMAT}; upgrade it")
    if content.pop("checksum", None) != _checksum(content):
        raise ModelError(f"{path}: edited since it was written; restore it from the original model folder")
    del content["format"]
    return content


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
