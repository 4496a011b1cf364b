"""The set-up view's requests: the plain picture, recordings, and a millimetre grid for the points drawn so far."""

from __future__ import annotations

import math

import numpy as np
from flask import Flask, Response, abort, send_from_directory
from pydantic import ValidationError

from runtime.errors import InputError
from sdk.monitor.calibration import Calibration
from sdk.monitor.config import CalibrationConfig
from sdk.monitor.face.calibration import FaceCalibration
from sdk.monitor.page.access import body
from sdk.monitor.page.served import Served, as_jpeg, as_json
from sdk.monitor.storage.footage import FOOTAGE, MAX_MINUTES

_MOST_LINES = 20  # each way


def _grid(calibration: Calibration) -> dict[str, object]:
    """Lines at round millimetres over the points' extent, as shares of the frame."""
    places = np.array(calibration.config.points)[:, 2:]
    low, high = places.min(0), places.max(0)
    least = float((high - low).max()) / _MOST_LINES
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(least))) >= least)
    xs, ys = (np.arange(math.ceil(low[axis] / step), math.floor(high[axis] / step) + 1) * step for axis in (0, 1))
    lines = [[(x, low[1]), (x, high[1])] for x in xs] + [[(low[0], y), (high[0], y)] for y in ys]
    return {"step_mm": step, "lines": calibration.shares(np.reshape(lines, (-1, 2))).reshape(-1, 4).tolist()}


def add_setup(app: Flask, served: Served) -> None:
    @app.get("/cameras/<int:index>/frame.jpg")
    def frame(index: int) -> Response:
        return as_jpeg((served.camera(index).newest or abort(404)).pixels())

    @app.get("/api/cameras/<int:index>/recording")
    def recording(index: int) -> Response:
        return as_json(served.camera(index).footage.state())

    @app.post("/api/cameras/<int:index>/recording")
    def record(index: int) -> Response:
        """With 0 `minutes`, it ends the recording."""
        footage, minutes = served.camera(index).footage, body().get("minutes")
        if not isinstance(minutes, int | float) or not 0 <= minutes <= MAX_MINUTES:
            abort(400, f"minutes must be from 0 to {MAX_MINUTES}")
        if minutes:
            footage.start(minutes)
        else:
            footage.close()
        return as_json(footage.state())

    @app.get("/footage/<name>")
    def download(name: str) -> Response:
        return send_from_directory((served.log.folder / FOOTAGE).absolute(), name, as_attachment=True)

    @app.post("/api/grid/<any(belt, face):surface>")
    def grid(surface: str) -> Response:
        try:
            config = CalibrationConfig(size=body().get("size"), points=body().get("points"))  # type: ignore[arg-type]
            return as_json(_grid(FaceCalibration(config) if surface == "face" else Calibration(config, "calibration")))
        except (InputError, ValidationError):
            return as_json({"refused": "bad_points"}, 409)
