"""From an operator's "false alarm" to a mark that the belt's camera knows."""

from __future__ import annotations

import logging
import shutil
import time
from pathlib import Path
from urllib.parse import quote
from zipfile import BadZipFile

from runtime import Inspector
from runtime.files import replacing
from runtime.media.images import read_image
from sdk.monitor.belt.marks import View, read_views
from sdk.monitor.belt.sightings import refusal_to_learn
from sdk.monitor.belt.tracks import Track
from sdk.monitor.storage.archive import media_path
from sdk.monitor.storage.events import EventLog

VIEWS = ".npz"
_log = logging.getLogger(__name__)
_UNREADABLE = OSError, ValueError, EOFError, KeyError, BadZipFile
_MOST_VIEWS = 48
_VIEWS_APART = 0.04  # belt widths
_LONGEST_PASSAGE_SECONDS = 10.0
_WAIT_FOR_VIEWS_SECONDS = 2 * _LONGEST_PASSAGE_SECONDS


class Passages:
    """Collects the views of each track on its way through the picture, since any event may be marked false later."""

    def __init__(self) -> None:
        self._views: dict[Track, list[View] | None] = {}  # None once they have been handed over

    def update(self, now: float, tracks: list[Track]) -> list[tuple[int, list[View]]]:
        """The events whose passage has ended, with their views."""
        for track in tracks:
            views = self._views.setdefault(track, [])
            if views is not None and len(views) < _MOST_VIEWS:
                fresh = [sighting.view for sighting in track.sightings if sighting.view]
                views += [new for new in fresh if all(_differs(new, old) for old in views)]
        ended = []
        for track, views in list(self._views.items()):
            if views and track.event and (track not in tracks or now - track.first_seen > _LONGEST_PASSAGE_SECONDS):
                ended.append((track.event, views))
                self._views[track] = None
            if track not in tracks:
                del self._views[track]
        return ended


def _differs(view: View, other: View) -> bool:
    return max(abs(view.middle - other.middle), abs(view.lane - other.lane)) > _VIEWS_APART


def _marks_folder(log_folder: Path, camera: str) -> Path:
    return log_folder / "marks" / quote(camera, safe="").replace(".", "%2E")[:200]


def learnt_marks(log_folder: Path, camera: str) -> list[list[View]]:
    marks = []
    for path in sorted(_marks_folder(log_folder, camera).glob(f"*{VIEWS}")):
        try:
            marks.append(read_views(path))
        except _UNREADABLE as error:  # a mark that is forgotten can only stop the belt again
            _log.warning("%s: is left out (%s)", path, error)
    return marks


class MarkLearner:
    """Keeps each learnt mark as `marks/CAMERA/EVENT.npz` in the log folder. Deleting that file forgets it."""

    def __init__(self, camera: str, log: EventLog) -> None:
        self._camera, self._log = camera, log
        self._folder = _marks_folder(log.folder, camera)
        self._loaded = sorted(self._folder.glob(f"*{VIEWS}"))
        self.marks = learnt_marks(log.folder, camera)  # replaced whole, so that the camera's thread may read it
        # An event is settled if the last word on it is the monitor's own, and not an operator's.
        last_words = reversed(log.newest(-1, ("marked_false", "mark_learnt", "mark_refused")))
        kinds = {event["about"]: event["kind"] for event in last_words if event["camera"] == camera}
        self._settled = {event for event, kind in kinds.items() if kind != "marked_false"}
        self._waiting_since: dict[int, float] = {}

    def update(self, model: Inspector) -> None:
        marked = {event for event, mark in self._log.false_marks().items() if mark["camera"] == self._camera}
        for event in self._settled - marked:  # the operator has taken it back
            (self._folder / f"{event}{VIEWS}").unlink(missing_ok=True)
            self._settled.discard(event)
        for event in sorted(marked - self._settled):
            self._learn(model, event)
        if (paths := sorted(self._folder.glob(f"*{VIEWS}"))) != self._loaded:
            self._loaded, self.marks = paths, learnt_marks(self._log.folder, self._camera)

    def _learn(self, model: Inspector, event: int) -> None:
        source, snapshot = (media_path(self._log.folder, event, suffix) for suffix in (VIEWS, ".jpg"))
        waited = time.monotonic() - self._waiting_since.setdefault(event, time.monotonic())
        if not source.exists() and waited < _WAIT_FOR_VIEWS_SECONDS:  # it may still be passing
            return
        try:
            refusal = refusal_to_learn(model, read_image(snapshot), read_views(source))
        except _UNREADABLE:
            refusal = "its pictures were not kept"
        if not refusal:
            with replacing(self._folder / f"{event}{VIEWS}") as partial:
                shutil.copyfile(source, partial)
        self._settled.add(event)
        _log.info("%s: event %d is %s", self._camera, event, f"not learnt: {refusal}" if refusal else "learnt")
        self._log.record(self._camera, "mark_refused" if refusal else "mark_learnt", event, reason=refusal)
