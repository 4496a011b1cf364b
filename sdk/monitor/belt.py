"""From each frame's verdict to a confirmed, latched alarm."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence

from runtime.region import Region
from sdk.monitor.config import BeltConfig
from sdk.monitor.tracks import GONE_SECONDS, Sighting, Track, Tracker

# Flare comes and goes for minutes in one place, and is logged once in this time.
_FAINT_REPEAT_SECONDS = 60.0


class BeltAlarm:
    def __init__(self, config: BeltConfig, latched: int | None = None, region: Region | None = None) -> None:
        self.config = config
        self.latched = latched  # the event that must be acknowledged
        self.first_seen: float | None = None  # when the earliest unacknowledged object came into view
        self.tracker = Tracker(config.confirm, config.of, any_direction=not region or region.direction == "unknown")
        self._times: deque[float] = deque(maxlen=config.of)
        self._clean_frames, self._clean_since = 0, 0.0
        self._faint_logged_at = -math.inf

    def update(self, seen_at: float, sightings: Sequence[Sighting], new_event: Callable[[Track], int]) -> list[Track]:
        """Take one judged frame. Gives the tracks that it made events of, with numbers from `new_event`."""
        self._times.append(seen_at)
        raised = []
        for track in self.tracker.update(seen_at, sightings):
            if track.is_object:
                self.first_seen = track.first_seen if self.first_seen is None else self.first_seen
                self.latched = track.event = new_event(track)
            elif seen_at - self._faint_logged_at >= _FAINT_REPEAT_SECONDS:
                self._faint_logged_at, track.event = seen_at, new_event(track)
            else:
                continue
            raised.append(track)
        foreign = any(track.hits[-1] and track.verdict != "faint" for track in self.tracker.tracks)
        if foreign or not self._clean_frames:
            self._clean_since = seen_at
        self._clean_frames = 0 if foreign else self._clean_frames + 1
        return raised

    @property
    def stationary_in_view(self) -> bool:
        return any(track.verdict in ("stationary", "faint") for track in self.tracker.tracks)

    def interrupt(self) -> None:
        """The picture was lost, so earlier clean frames no longer show that the view is empty."""
        self._clean_frames = 0

    @property
    def ready(self) -> bool:
        return len(self._times) == self.config.of

    @property
    def view_is_empty(self) -> bool:
        return self._clean_frames >= self.config.of and self._times[-1] - self._clean_since >= GONE_SECONDS

    def keeps_up(self, speed_m_s: float | None) -> bool:
        """Whether frames are judged often enough that nothing can cross the view unconfirmed."""
        speed, length = speed_m_s or self.config.speed_m_s, self.config.view_length_m
        if not speed or not length or len(self._times) < 2:
            return True
        interval = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
        return interval * self.config.confirm <= length / speed

    def seconds_to_stop_point(self, now: float, speed_m_s: float | None) -> float | None:
        """The object is taken to have been at the view's far end, the soonest that it can arrive."""
        speed = speed_m_s or self.config.speed_m_s
        if self.first_seen is None or not speed or not self.config.stop_distance_m:
            return None
        return max(0.0, self.first_seen + self.config.stop_distance_m / speed - now)

    def acknowledge(self, event: int) -> str | None:
        """Release the latch, or say why not."""
        if event != self.latched:
            return "not_latched"
        if not self.view_is_empty:
            return "in_view"
        self.latched = self.first_seen = None
        return None
