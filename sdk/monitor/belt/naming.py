"""What a followed object is called, from the names that a segmenter gave it in each frame."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping

_MEMORY_SECONDS = 0.5
_RIVAL_SHARE = 0.3  # of the best name's evidence, with which a more urgent name is taken instead
_LEAST_AREA = 1e-5  # of the frame; what a name counts for when it has no outline


class Naming:
    """Each name counts by its area, since a thing that is far away or cut off is easily taken for another."""

    def __init__(self) -> None:
        self._evidence: dict[str, float] = {}
        self._frames: Counter[str] = Counter()
        self._time = -math.inf

    def add(self, now: float, areas: Iterable[tuple[str, float]]) -> None:
        """The names in one frame, each with its share of that frame."""
        kept, self._time = math.exp(-max(now - self._time, 0) / _MEMORY_SECONDS), now
        self._evidence = {name: kept * evidence for name, evidence in self._evidence.items()}
        named = [(name, area) for name, area in areas if name]
        for name, area in named:
            self._evidence[name] = self._evidence.get(name, 0) + max(area, _LEAST_AREA)
        self._frames.update({name for name, _ in named})

    def likeliest(self, priorities: Mapping[str, int], frames: int) -> str:
        """Of the names that it has had in so many `frames`; or nothing."""
        steady = {name: evidence for name, evidence in self._evidence.items() if self._frames[name] >= frames}
        rivals = [name for name, evidence in steady.items() if evidence >= _RIVAL_SHARE * max(steady.values())]
        return min(rivals, key=lambda name: (priorities.get(name, math.inf), -steady[name]), default="")
