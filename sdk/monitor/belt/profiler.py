"""One segmenter on one belt camera: its profile of a frame, and the names that it gives to what is seen."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from runtime import InputError, Segmenter
from runtime.folder import GATE
from runtime.metrics import count_values
from runtime.region import Region
from sdk.monitor.belt.figures import FIGURES
from sdk.monitor.belt.profile_config import ProfileConfig
from sdk.monitor.belt.roles import BARE, LOAD
from sdk.monitor.config import BeltConfig, CameraConfig
from sdk.monitor.profile import Belt

# Shares of a box. A rod that lies corner to corner fills little of it, while lumps and gangue are everywhere.
_THING_SHARE, _LOAD_SHARE = 0.02, 0.25
_LEAST_REGION = 0.05  # of the frame


def configured_belt(camera: CameraConfig, classes: Sequence[str]) -> Belt:
    """Raises `InputError` unless every class has a role, and every limit a figure that can be measured."""
    config, geometry = camera.profile or ProfileConfig(), camera.belt or BeltConfig()
    belt = Belt(
        classes,
        config.belt,
        config.load,
        config.gangue,
        config.lumps,
        config.hazards,
        width_mm=geometry.width_mm,
        calibration=geometry.calibration,
        position=config.position,
        big_lump=config.big_lump,
        sideways=config.sideways,
    )
    ignored = [belt.roles.index(name, "ignore") for name in config.ignore]
    if forgotten := [classes[index] for index in belt.roles.unassigned if index not in ignored]:
        raise InputError(
            f"camera {camera.name}: the class {forgotten[0]!r} would stop nothing; list it under [camera.profile] "
            "as one of hazards, belt, load, gangue, lumps or ignore"
        )
    for name in config.limits:
        for role in FIGURES[name].roles:
            if not (belt.roles.has(LOAD) if role == "load" else belt.roles.of[role]):
                raise InputError(f"camera {camera.name}: a limit on {name} needs profile.{role} to name a class")
    return belt


class Profiler:
    def __init__(self, camera: CameraConfig, model: Segmenter) -> None:
        self.model, self.belt = model, configured_belt(camera, model.classes)
        self._priorities = (camera.profile or ProfileConfig()).hazards

    def name_under(self, mask: np.ndarray, box: Sequence[float]) -> str:
        """The most urgent hazard in the box, else the commonest class with no role, else lumps or gangue."""
        x1, y1, x2, y2 = np.rint(np.multiply(box, mask.shape[::-1] * 2)).astype(int).tolist()
        if not (window := mask[y1:y2, x1:x2]).size:
            return ""
        roles, shares = self.belt.roles, np.divide(count_values(window), window.size)
        if hazards := [name for index, name in roles.hazards.items() if shares[index] >= _THING_SHARE]:
            return min(hazards, key=self._priorities.__getitem__)
        others = [index for index in roles.unassigned if shares[index] >= _THING_SHARE]
        others = others or [one for one in (*roles.of["lumps"], *roles.of["gangue"]) if shares[one] >= _LOAD_SHARE]
        return roles.classes[max(others, key=shares.__getitem__)] if others else ""

    def usual_region(self) -> Region:
        """Where the belt lies in most of the model's reference frames, or the whole frame."""
        masks = self.model.folder.samples(GATE, self.model.build.level)["mask"]
        usual = ((self.belt.roles.table[masks] & (BARE | LOAD)) > 0).mean(0) > 0.5
        outlines = cv2.findContours(usual.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        largest = max(outlines, key=cv2.contourArea, default=None)
        if largest is None or cv2.contourArea(largest) < _LEAST_REGION * usual.size:
            return Region()
        return Region((cv2.convexHull(largest)[:, 0] / np.subtract(usual.shape[::-1], 1)).tolist())
