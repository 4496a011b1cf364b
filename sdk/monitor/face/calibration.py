"""From the picture to millimetres along and up the face."""

from __future__ import annotations

import numpy as np

from runtime.errors import InputError
from sdk.monitor.calibration import Calibration
from sdk.monitor.config import CalibrationConfig


class FaceCalibration(Calibration):
    def __init__(self, config: CalibrationConfig) -> None:
        super().__init__(config, "face.calibration")
        middle = np.array([[0.5, 0.4], [0.5, 0.6]])
        if np.diff(self.millimetres(middle)[:, 1])[0] >= 0:
            raise InputError("face.calibration.points: height must rise towards the top of the picture")
