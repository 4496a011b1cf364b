"""Which stretches of the belt have passed unseen."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Gap:
    """Belt that was not watched. `start` is the odometer's reading where it begins."""

    start: float
    seconds: float = 0.0
    metres: float = 0.0
    cause: str = ""


class Coverage:
    """Opens a gap when more than `hiding_length` of belt passes between two looks at it.

    The gap closes after `steady_frames` good frames in a row, so that a flickering view makes one gap and not many.
    """

    def __init__(self, hiding_length: float, steady_frames: int, now: float) -> None:
        self.gap: Gap | None = None
        self._hiding_length, self._steady_frames = hiding_length, steady_frames
        self._looked_at, self._looked_metres = now, 0.0
        self._good_frames = 0

    @property
    def is_steady(self) -> bool:
        return self._good_frames >= self._steady_frames

    def update(self, now: float, metres: float, looked: bool, standing: bool, cause: str) -> None:
        """`looked` says that this frame showed the belt anew. A still picture of a `standing` belt is good too."""
        if metres - self._looked_metres > self._hiding_length:
            self.gap = self.gap or Gap(self._looked_metres, cause=cause)
            self._move_on(now, metres, self.gap)
            self._good_frames = int(looked)
        elif looked or standing:
            if not self._good_frames and self.gap:
                self._move_on(now, metres, self.gap)
            self._good_frames += 1
        if looked:
            self._looked_at, self._looked_metres = now, metres

    def take_back(self, time: float, metres: float) -> None:
        """The looks since `time` have turned out to be none."""
        if not self.gap and time < self._looked_at:
            self._looked_at, self._looked_metres = time, metres

    def interrupt(self) -> None:
        self._good_frames = 0

    def unseen(self, now: float, metres: float) -> Gap:
        """The open gap, with what has passed since the last look."""
        gap = self.gap or Gap(self._looked_metres)
        return Gap(gap.start, gap.seconds + now - self._looked_at, gap.metres + metres - self._looked_metres, gap.cause)

    def restart(self, now: float, metres: float, gap: Gap | None) -> None:
        """Forget all that came before, but for `gap`."""
        self.gap, self._looked_at, self._looked_metres = gap, now, metres

    def _move_on(self, now: float, metres: float, gap: Gap) -> None:
        gap.seconds += now - self._looked_at
        gap.metres += metres - self._looked_metres
        self._looked_at, self._looked_metres = now, metres
