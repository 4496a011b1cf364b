"""The thresholds that `coal-run replay --apply` has stored. Each belongs to a camera and a trained network."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path

from runtime import InputError, Inspector
from runtime.files import write_whole
from sdk.monitor.config import CameraConfig

THRESHOLDS = "thresholds.json"
_log = logging.getLogger(__name__)
# CAMERA/BUILD, where a build's key ends in its graph's hash. Released logs have a confirmation after it.
_KEY = re.compile(r"(?P<camera>.*)/(?P<build>[^/]*(?P<graph>[0-9a-f]{12}))(/\d+ of \d+)?", re.DOTALL)


def highest_threshold(model: Inspector) -> float:
    """Above this, it would lose a test object that it catches by default."""
    default = model.default_threshold
    return min((level for level in model.levels.values() if level >= default), default=default)


def threshold_in_force(camera: CameraConfig, folder: Path, model: Inspector) -> float:
    given = camera.belt and camera.belt.threshold
    return given or stored_threshold(folder, camera.name, model) or model.default_threshold


def stored_threshold(folder: Path, camera: str, model: Inspector) -> float | None:
    """For the build that runs, whichever build it was found with."""
    own = [(key, value) for key, value in _read(folder) if key["camera"] == camera]
    fitting = [(key, value) for key, value in own if model.build.graph_hash.startswith(key["graph"])]
    if not fitting:
        if own:
            _log.warning("%s: its commissioned threshold was for another model; run `coal-run replay` again", camera)
        return None
    key, threshold = fitting[-1]
    trained = model.manifest.thresholds["alarm"]
    found_with = next((build.threshold for build in model.folder.builds() if build.key == key["build"]), None)
    threshold += trained + model.build_shift - (found_with or trained)
    if threshold > (highest := highest_threshold(model)) + 1e-6:
        _log.warning(
            "%s: its commissioned threshold of %.3g misses test objects; using %.3g", camera, threshold, highest
        )
    return min(threshold, highest)


def store_threshold(folder: Path, camera: str, model: Inspector, threshold: float) -> None:
    """Under the trained graph's key, since a build may be deleted."""
    thresholds = {key[0]: value for key, value in _read(folder)}
    thresholds.pop(key := f"{camera}/{model.folder.trained().key}", None)  # the last one counts
    thresholds[key] = threshold - model.build_shift
    write_whole(folder / THRESHOLDS, json.dumps(thresholds, indent=2).encode())


def _read(folder: Path) -> list[tuple[re.Match[str], float]]:
    try:
        stored = json.loads((folder / THRESHOLDS).read_bytes())
        return [(key, float(value)) for name, value in stored.items() if (key := _KEY.fullmatch(name))]
    except FileNotFoundError:
        return []
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{folder / THRESHOLDS}: damaged; delete it and run `coal-run replay` again") from error
