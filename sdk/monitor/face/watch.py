"""The state of a camera on the face."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from sdk.monitor.config import CameraConfig, FaceConfig
from sdk.monitor.horizon import Horizon
from sdk.monitor.status import Status
from sdk.monitor.steering import Advice, Steering
from sdk.monitor.watch import Clock, Observation, Watch

_TRAVEL_SECONDS = 1.0  # a shearer whose position has changed within this time is not standing
_POSITION_NOISE_MM = 20


@dataclass(frozen=True, kw_only=True)
class FaceStatus(Status):
    kind = "face"
    advice: Advice | None

    def to_dict(self) -> dict[str, Any]:
        advice = self.advice and {k: v for k, v in vars(self.advice).items() if not k.endswith("_by_column")}
        return super().to_dict() | {"advice": advice}


class FaceWatch(Watch[Horizon]):
    def __init__(self, config: CameraConfig, clock: Clock, machine_s: float) -> None:
        super().__init__(config, clock, machine_s)
        self._steering = Steering(config.face or FaceConfig())
        self._advice: Advice | None = None
        self._position_mm: int | None = None
        self._travelled_at = -math.inf

    def tell(self, **machine: Any) -> None:
        super().tell(**machine)
        if (position := machine.get("position_mm")) is None:
            return
        if self._position_mm is None:
            self._position_mm = position
        elif abs(position - self._position_mm) > _POSITION_NOISE_MM:
            self._position_mm, self._travelled_at = position, self._clock()

    def _is_standing(self) -> bool:
        now = self._clock()
        return self.machine_at(now).direction == 0 and now - self._travelled_at > _TRAVEL_SECONDS

    def _update(self, observation: Observation[Horizon]) -> list[int]:
        self._advice = None
        if observation.reading and not observation.problem and not self._freeze.frozen:
            machine = self.machine_at(self._clock())
            self._advice = self._steering.update(observation.seen_at, observation.reading, machine)
        return []

    def _own_reason(self) -> str:
        if self._freeze.frozen:
            return "frozen"
        return "roof_hidden" if self._advice is None or math.isnan(self._advice.roof) else ""

    def _status(self, **common: Any) -> FaceStatus:
        return FaceStatus(**common, advice=None if common["reason"] else self._advice)
