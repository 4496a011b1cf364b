"""What an operator can do. Each request answers `refused`: null, or the reason."""

from __future__ import annotations

import threading

from flask import Flask, Response, abort

from sdk.monitor.page.served import Served, as_json, who


def _answer(refusal: str | None) -> Response:
    return as_json({"refused": refusal}, 409 if refusal else 200)


def add_actions(app: Flask, served: Served) -> None:
    log, marking = served.log, threading.Lock()

    @app.post("/api/cameras/<int:index>/acknowledge/<int:event>")
    def acknowledge(index: int, event: int) -> Response:
        return _answer(served.camera(index).acknowledge(event, **who()))

    @app.post("/api/cameras/<int:index>/learn-position")
    def learn_position(index: int) -> Response:
        return _answer(served.camera(index).learn_position(**who()))

    @app.post("/api/cameras/<int:index>/test-alarm")
    def test_alarm(index: int) -> Response:
        return _answer(served.camera(index).test_alarm(**who()))

    @app.post("/api/events/<int:event>/<any(false, real):verdict>")
    def mark(event: int, verdict: str) -> Response:
        if not (found := log.event(event)) or found["kind"] != "object":
            abort(404)
        with marking:  # saying it twice logs it once
            if bool(log.false_marks([event])) != (verdict == "false"):
                log.record(found["camera"], "marked_false" if verdict == "false" else "unmarked_false", event, **who())
        return _answer(None)
