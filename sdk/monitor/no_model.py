"""A camera that has no model yet. It shows its picture, so that it can be aimed and can record footage to train on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdk.monitor.config import CameraConfig
from sdk.monitor.job import Finding, Job, Site
from sdk.monitor.status import Status
from sdk.monitor.watch import Observation, Watch


@dataclass(frozen=True, kw_only=True)
class NoModelStatus(Status):
    kind = "none"


class _Watch(Watch[None]):
    def _is_standing(self) -> bool:
        return False

    def _update(self, observation: Observation[None]) -> list[int]:
        return []

    def _own_reason(self) -> str:
        return "no_model"

    def _status(self, **common: Any) -> NoModelStatus:
        return NoModelStatus(**common)


class NoModelJob(Job[None]):
    model_types = models = ()
    may_latch = True  # it may have been a belt's, and become one again

    def __init__(self, config: CameraConfig, site: Site) -> None:
        super().__init__(config, site)
        self.watch = _Watch(config, site.clock, site.machine_s)

    def use(self) -> dict[str, Any]:
        return {}

    @property
    def least_frame_size(self) -> tuple[int, int]:
        return 640, 360

    def analyse(self, frame: np.ndarray, now: float) -> Finding[None]:
        return Finding("no_model")
