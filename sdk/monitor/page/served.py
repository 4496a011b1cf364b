"""What the page's requests work on, and how they answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from flask import Response, abort, request

from runtime.strict_json import to_json
from sdk.monitor.camera import Camera
from sdk.monitor.page.access import body
from sdk.monitor.storage.events import EventLog

_LONGEST_NAME = 64


@dataclass(frozen=True)
class Served:
    cameras: Sequence[Camera]
    log: EventLog

    def camera(self, index: int) -> Camera:
        """A POST may also name it, which keeps a page from before a change of config off another camera."""
        if index >= len(self.cameras):
            abort(404)
        camera = self.cameras[index]
        return camera if request.method != "POST" or body().get("camera", camera.name) == camera.name else abort(404)


def who() -> dict[str, str]:
    """For the event that a POST makes. The operator's name is as they typed it, and proves nothing."""
    name = " ".join(str(body().get("operator") or "").split())[:_LONGEST_NAME]
    return {"source": f"page {request.remote_addr}"} | ({"operator": name} if name else {})


def as_json(content: object, code: int = 200) -> Response:
    return Response(to_json(content), code, mimetype="application/json")


def as_jpeg(picture: np.ndarray) -> Response:
    return Response(cv2.imencode(".jpg", picture)[1].tobytes(), mimetype="image/jpeg")
