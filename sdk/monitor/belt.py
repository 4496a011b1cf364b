"""From each frame's verdict to a confirmed, latched alarm."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from sdk.monitor.config import BeltConfig

# An object that is buried for a moment is still the same object.
GONE_SECONDS = 0.5


class BeltAlarm:
    def __init__(self, config: BeltConfig, latched: int | None = None) -> None:
        self.config = config
        self.latched = latched  # the event that must be acknowledged
        self.first_seen: float | None = None  # when the earliest unacknowledged object came into view
        self._window: deque[tuple[float, bool]] = deque(maxlen=config.of)
        self._following = False
        self._clean_frames, self._clean_since = 0, 0.0

    def update(self, seen_at: float, foreign: bool, new_event: Callable[[], int]) -> bool:
        """Take one judged frame. True if it confirms a new object, whose number comes from `new_event`."""
        self._window.append((seen_at, foreign))
        if foreign or not self._clean_frames:
            self._clean_since = seen_at
        self._clean_frames = 0 if foreign else self._clean_frames + 1
        self._following &= not self.view_is_empty
        hits = [time for time, hit in self._window if hit]
        if self._following or len(hits) < self.config.confirm:
            return False
        self.first_seen = hits[0] if self.first_seen is None else self.first_seen
        self._following, self.latched = True, new_event()
        return True

    def interrupt(self) -> None:
        """The picture was lost, so earlier clean frames no longer show that the view is empty."""
        self._clean_frames = 0

    @property
    def ready(self) -> bool:
        return len(self._window) == self.config.of

    @property
    def view_is_empty(self) -> bool:
        return self._clean_frames >= self.config.of and self._window[-1][0] - self._clean_since >= GONE_SECONDS

    def keeps_up(self, speed_m_s: float | None) -> bool:
        """Whether frames are judged often enough that nothing can cross the view unconfirmed."""
        speed, length = speed_m_s or self.config.speed_m_s, self.config.view_length_m
        if not speed or not length or len(self._window) < 2:
            return True
        interval = (self._window[-1][0] - self._window[0][0]) / (len(self._window) - 1)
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
