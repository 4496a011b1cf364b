"""The operator's page and the requests behind it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence

import waitress
from flask import Flask, Response, abort
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from runtime.errors import InputError
from sdk.monitor.camera import Camera
from sdk.monitor.config import PageConfig
from sdk.monitor.outputs.metrics import registry
from sdk.monitor.page.access import guard
from sdk.monitor.page.actions import add_actions
from sdk.monitor.page.events import add_events
from sdk.monitor.page.served import Served, as_json
from sdk.monitor.page.setup import add_setup
from sdk.monitor.storage.events import EventLog

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_app(config: PageConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> Flask:
    app, served, metrics = Flask(__name__), Served(cameras, log), registry(cameras, log)
    guard(app, config)
    for add_requests in (add_actions, add_events, add_setup):
        add_requests(app, served)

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
        statuses = [camera.status().to_dict() for camera in cameras]
        return as_json({"box": box, "log_failing": log.failing, "has_token": bool(config.token), "cameras": statuses})

    @app.get("/cameras/<int:index>/live.jpg")
    def live(index: int) -> Response:
        return Response(served.camera(index).recorder.live or abort(404), mimetype="image/jpeg")

    return app


class PageLink:
    """Waitress buffers each response, so a slow browser holds none of our threads."""

    def __init__(self, config: PageConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app, self._sockets = create_app(config, box, cameras, log), {}  # type: ignore[var-annotated]
        limits = {"max_request_body_size": 16384, "channel_timeout": 20, "threads": 6, "asyncore_use_poll": True}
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
