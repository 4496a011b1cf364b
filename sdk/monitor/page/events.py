"""The history, its export and summary, and the events' pictures."""

from __future__ import annotations

import io
from datetime import datetime, timezone

from flask import Flask, Response, abort, request, send_file

from runtime.media.images import as_bgr, read_image
from runtime.media.overlays import draw_boxes, draw_region
from sdk.monitor.page.served import Served, as_jpeg, as_json
from sdk.monitor.storage.archive import media_path
from sdk.monitor.storage.database import COLUMNS, Event, write_csv
from sdk.monitor.storage.history import GROUPS, History, Selection

_PAGE, _LARGEST_PAGE = 30, 500
_OUTCOME_COLUMNS = ("status", "ended_at", "ended_by", "marked_false_by")


def _selection() -> Selection:
    """From `camera`, `kind`, `before` (an event), and `from` and `to` in seconds since 1970."""
    given = {key: value for key, value in request.args.items() if value}
    try:
        start, end = (
            datetime.fromtimestamp(float(given[key]), timezone.utc) if key in given else None for key in ("from", "to")
        )
        before = min(abs(int(given.get("before", Selection.before))), Selection.before)
    except (OSError, OverflowError, ValueError):
        abort(400, "from, to and before must be numbers")
    if "kind" in given and given["kind"] not in GROUPS:
        abort(400, f"kind must be one of {', '.join(GROUPS)}")
    return Selection(given.get("camera"), given.get("kind"), start, end, before)


def _doer(event: Event | None) -> str:
    return (event["detail"].get("operator") or event["detail"].get("source") or "") if event else ""


def _with_outcome(event: Event) -> Event:
    ended = event["ended"]
    return event | {
        "ended_at": ended and ended["time"],
        "ended_by": _doer(ended),
        "marked_false_by": _doer(event.get("false")),
    }


def add_events(app: Flask, served: Served) -> None:
    log, history = served.log, History(served.log)

    def with_media(event: Event) -> Event:
        kinds = {"snapshot": ".jpg", "clip": ".mp4"}
        return event | {kind: media_path(log.folder, event["id"], suffix).exists() for kind, suffix in kinds.items()}

    @app.get("/api/events")
    def events() -> Response:
        most = min(max(request.args.get("most", _PAGE, int), 1), _LARGEST_PAGE)
        return as_json([with_media(event) for event in history.page(_selection(), most)])

    @app.get("/api/summary")
    def summary() -> Response:
        return as_json(history.summary(_selection()))

    @app.get("/api/events.csv")
    def export() -> Response:
        write_csv(text := io.StringIO(), map(_with_outcome, history.all(_selection())), (*COLUMNS, *_OUTCOME_COLUMNS))
        content = io.BytesIO(text.getvalue().encode("utf-8-sig", errors="replace"))
        return send_file(content, "text/csv", as_attachment=True, download_name="events.csv")

    @app.get("/events/<int:event>.<any(jpg, mp4):suffix>")
    def media(event: int, suffix: str) -> Response:
        path, found = media_path(log.folder, event, f".{suffix}"), log.event(event)
        if not found or not path.exists():
            abort(404)
        if suffix == "mp4":
            return send_file(path.resolve())
        region = next((camera.job.drawn_region for camera in served.cameras if camera.name == found["camera"]), None)
        return as_jpeg(draw_boxes(found["detail"].get("boxes") or [], draw_region(region, as_bgr(read_image(path)))))
