"""From each frame's sightings to the things that deserve an event, and to whether the view is empty."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sdk.monitor.belt.tracks import GONE_SECONDS, Sighting, Track, Tracker

# Flare comes and goes for minutes in one place, and is logged once in this time.
_FAINT_REPEAT_SECONDS = 60.0


class ObjectAlarm:
    def __init__(self, confirm: int, of: int) -> None:
        self.tracker = Tracker(confirm, of)
        self.ready = False  # it has seen enough since the last interruption to say that nothing is there
        self._window = of
        self._frames = self._clean_frames = 0
        self._clean_since = self._newest = self._faint_logged_at = -math.inf

    def update(
        self, now: float, sightings: Sequence[Sighting], travel: float, repeat: bool, partial: bool = False
    ) -> list[Track]:
        """Take one analysed frame, as `Tracker.update` does. Gives the tracks that need an event."""
        if not self._frames and now - self._newest > GONE_SECONDS:
            self.tracker.forget_objects()
        self._frames, self._newest = self._frames + 1, now
        changed = self.tracker.update(now, sightings, travel, repeat, partial)
        reported = [track for track in changed if self._is_news(track)]
        tracks = self.tracker.tracks
        self.ready |= self._frames >= self._window and all(track.verdict or not any(track.hits) for track in tracks)
        foreign = any(track.hits[-1] and track.verdict != "faint" for track in tracks)
        if foreign or not self._clean_frames:
            self._clean_since = now
        self._clean_frames = 0 if foreign else self._clean_frames + 1
        return reported

    def _is_news(self, track: Track) -> bool:
        if track.test:
            return track.is_object
        if not track.is_object:
            if self._newest - self._faint_logged_at < _FAINT_REPEAT_SECONDS:
                return False
            self._faint_logged_at = self._newest
        return True

    def interrupt(self) -> None:
        """The picture was lost, so earlier frames no longer show what is in view."""
        self.ready, self._frames, self._clean_frames = False, 0, 0

    @property
    def stationary_in_view(self) -> bool:
        return any(track.verdict in ("stationary", "faint") for track in self.tracker.tracks)

    @property
    def view_is_empty(self) -> bool:
        return self._clean_frames >= self._window and self._newest - self._clean_since >= GONE_SECONDS
