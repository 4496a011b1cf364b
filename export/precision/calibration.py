"""Frames of the user's own to calibrate a build on."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from runtime.errors import InputError
from runtime.folder import ModelFolder
from runtime.frames import prepare
from runtime.media.footage import Footage
from runtime.media.generated import only_real
from runtime.region import Region
from runtime.visibility import Visibility

_CALIBRATION_FRAMES, _FEWEST_CALIBRATION_FRAMES = 64, 4


def calibration_frames(source: Path, folder: ModelFolder) -> np.ndarray:
    """Prepared frames that the model could judge."""
    manifest = folder.manifest
    region, visibility = Region(manifest.region), Visibility(**manifest.visibility)
    shape = manifest.height, manifest.width, manifest.channels
    footage = Footage(source)
    footage.pictures = only_real(footage.pictures, source)
    frames = (prepare(region.crop(f), np.empty(shape, np.uint8)) for f in footage.sample(_CALIBRATION_FRAMES))
    usable = [frame for frame in frames if visibility.status(frame) == "ok"]
    if len(usable) < _FEWEST_CALIBRATION_FRAMES:
        raise InputError(
            f"{source}: has {len(usable)} frames that are not dark, blinded or covered, "
            f"and calibration needs {_FEWEST_CALIBRATION_FRAMES}"
        )
    return np.stack(usable)
