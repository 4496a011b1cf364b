"""The operator's page and the requests behind it."""

from __future__ import annotations

import hmac
import ipaddress
import logging
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import cv2
import waitress
from flask import Flask, Response, abort, redirect, request, send_file
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from runtime.errors import InputError
from runtime.media.images import as_bgr, read_image
from runtime.media.overlays import draw_boxes
from runtime.strict_json import to_json
from sdk.monitor.camera import Camera
from sdk.monitor.config import PageConfig
from sdk.monitor.outputs.metrics import registry
from sdk.monitor.storage.archive import media_path
from sdk.monitor.storage.database import LATCHING
from sdk.monitor.storage.events import EventLog

_SHOWN = (
    *LATCHING,
    "warning",
    "named",
    "stationary",
    "gap",
    "log_rebuilt",
    "acknowledged",
    "marked_false",
    "mark_learnt",
    "mark_refused",
    "model_swapped",
    "model_refused",
    "position_learnt",
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _guard(config: PageConfig) -> Any:
    origin = request.headers.get("Origin")
    if request.method == "POST" and (not request.is_json or (origin and urlsplit(origin).netloc != request.host)):
        abort(403, "refused: the request comes from another web origin")
    if not config.token:
        # Without this, any web site could point a name of its own at 127.0.0.1 and count as the same origin.
        return (
            None if _is_loopback(urlsplit(f"//{request.host}").hostname) else abort(403, "open the page as localhost")
        )
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    given, cookie = request.args.get("token") or bearer, f"token-{config.port}"
    if not hmac.compare_digest(
        (given or request.cookies.get(cookie, "")).encode(), config.token.get_secret_value().encode()
    ):
        abort(401, "open this page once as /?token=... with the token from the monitor's config")
    if request.path == "/" and "token" in request.args:  # out of the address bar and the history
        response = redirect("/")
        response.set_cookie(cookie, given, 400 * 86400, httponly=True, samesite="Lax")
        return response
    return None


def create_app(config: PageConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> Flask:
    app, metrics = Flask(__name__), registry(cameras, log)
    app.before_request(lambda: _guard(config))

    def camera(index: int) -> Camera:
        return cameras[index] if index < len(cameras) else abort(404)

    def as_json(content: object, code: int = 200) -> Response:
        return Response(to_json(content), code, mimetype="application/json")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(InputError)
    def explain(error: InputError) -> Response:
        return as_json({"error": str(error)}, 503)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("page.html")

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(metrics), content_type=CONTENT_TYPE_LATEST)

    @app.get("/api/state")
    def state() -> Response:
        return as_json({"box": box, "log_failing": log.failing, "cameras": [one.status().to_dict() for one in cameras]})

    @app.get("/api/events")
    def events() -> Response:
        def with_media(event: dict[str, Any]) -> dict[str, Any]:
            kinds = {"snapshot": ".jpg", "clip": ".mp4"}
            return event | {
                kind: media_path(log.folder, event["id"], suffix).exists() for kind, suffix in kinds.items()
            }

        return as_json([with_media(event) for event in log.newest(30, _SHOWN)])

    @app.get("/cameras/<int:index>/live.jpg")
    def live(index: int) -> Response:
        return Response(camera(index).recorder.live or abort(404), mimetype="image/jpeg")

    @app.get("/events/<int:event>.<any(jpg, mp4):suffix>")
    def media(event: int, suffix: str) -> Response:
        path, found = media_path(log.folder, event, f".{suffix}"), log.event(event)
        if not found or not path.exists():
            abort(404)
        if suffix == "mp4":
            return send_file(path.resolve())
        picture = draw_boxes(found["detail"].get("boxes") or [], as_bgr(read_image(path)))
        return Response(cv2.imencode(".jpg", picture)[1].tobytes(), mimetype="image/jpeg")

    @app.post("/api/cameras/<int:index>/acknowledge/<int:event>")
    def acknowledge(index: int, event: int) -> Response:
        refusal = camera(index).acknowledge(event, f"page {request.remote_addr}")
        return as_json({"refused": refusal}, 409 if refusal else 200)

    @app.post("/api/cameras/<int:index>/learn-position")
    def learn_position(index: int) -> Response:
        camera(index).learn_position()
        return as_json(
            {"event": log.record(camera(index).name, "position_learnt", source=f"page {request.remote_addr}")}
        )

    @app.post("/api/events/<int:event>/false")
    def mark_false(event: int) -> Response:
        if not (found := log.event(event)) or found["kind"] != "object":
            abort(404)
        return as_json(
            {"event": log.record(found["camera"], "marked_false", event, source=f"page {request.remote_addr}")}
        )

    return app


class PageLink:
    """Waitress buffers each response, so a slow browser holds none of our threads."""

    def __init__(self, config: PageConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app, self._sockets = create_app(config, box, cameras, log), {}  # type: ignore[var-annotated]
        limits = {"max_request_body_size": 4096, "channel_timeout": 20, "threads": 3, "asyncore_use_poll": True}
        try:
            self._server = waitress.create_server(app, self._sockets, host=str(config.host), port=config.port, **limits)
        except OSError as error:
            raise InputError(f"page.port: cannot listen on {config.host}:{config.port} ({error.strerror})") from error
        self._thread = threading.Thread(target=self._server.run, name="page", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown()
        # Its loop ends when its last socket closes, and only its own thread may close them.
        self._server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(self._sockets))
        self._thread.join(5)
