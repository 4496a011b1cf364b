"""Where the belt usually runs, which is what its drift is measured from."""

from __future__ import annotations

import math

import numpy as np

from sdk.monitor.profile import ROWS, Profile
from sdk.monitor.storage.events import EventLog

POSITION = "belt position"
_LEARN_SECONDS = 30.0  # a belt wanders a little in each revolution
_LONGEST_STEP_SECONDS = 1.0


class UsualPosition:
    """The mean of the belt's centre in each row over its first seconds in view. It is kept across restarts."""

    def __init__(self, log: EventLog, camera: str) -> None:
        self._log, self._fact = log, f"{POSITION}/{camera}"
        stored = log.fact(self._fact)
        self.by_row = np.array(stored, float) if stored else None
        self.is_learnt = self.by_row is not None
        self._sums, self._counts = np.zeros(ROWS), np.zeros(ROWS)
        self._seconds, self._last = 0.0, math.inf

    def learn(self, now: float, profile: Profile) -> None:
        centres = profile.centre_by_row
        if self.is_learnt or not (known := ~np.isnan(centres)).any():
            return
        self._sums[known] += centres[known]
        self._counts += known
        often = self._counts >= self._counts.max() / 2
        self.by_row = np.where(often, self._sums / np.maximum(self._counts, 1), np.nan)
        self._seconds, self._last = self._seconds + min(max(now - self._last, 0), _LONGEST_STEP_SECONDS), now
        if self._seconds >= _LEARN_SECONDS:
            self.is_learnt = True
            self._log.note(self._fact, [None if math.isnan(x) else round(x, 5) for x in self.by_row.tolist()])

    def forgotten(self) -> UsualPosition:
        self._log.note(self._fact, None)
        return UsualPosition(self._log, self._fact.removeprefix(f"{POSITION}/"))
