"""Noticing that a model is being scored on pictures that it was trained on."""

from __future__ import annotations

import numpy as np

from runtime.folder import CALIBRATION
from runtime.frames import prepare
from runtime.model import Model

WARNING = "Some of these pictures were trained on, so the figures flatter the model. Score it on a val or test folder."


class TrainingOverlap:
    """Goes by the training frames that the model folder keeps for calibration."""

    def __init__(self, model: Model) -> None:
        frames = model.folder.samples(CALIBRATION)["frames"]
        self._shape, self._known = frames.shape[1:], {frame.tobytes() for frame in frames}
        self.found = False

    def see(self, picture: np.ndarray) -> np.ndarray:
        """Gives the picture back."""
        if not self.found and prepare(picture, np.empty(self._shape, np.uint8)).tobytes() in self._known:
            self.found = True
        return picture

    @property
    def lines(self) -> list[str]:
        return [WARNING] * self.found
