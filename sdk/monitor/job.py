"""What a camera is for. A job joins a model to the logic of one machine, and to what that logic stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

import numpy as np

from runtime.model import Model
from runtime.region import Region
from sdk.monitor.config import CameraConfig
from sdk.monitor.sources.picture import Picture
from sdk.monitor.storage.events import EventLog
from sdk.monitor.storage.recorder import Overlay, Recorder
from sdk.monitor.watch import Clock, Reading, Watch


@dataclass(frozen=True)
class Finding(Generic[Reading]):
    problem: str = ""
    reading: Reading | None = None
    overlay: Overlay = lambda picture: picture


@dataclass(frozen=True)
class Site:
    """What the monitor gives to each of its cameras."""

    log: EventLog
    recorder: Recorder
    clock: Clock
    machine_s: float  # for how long a value that the PLC wrote holds


class Job(ABC, Generic[Reading]):
    """`analyse` and `keep` run in the camera's thread, and `use` and `tend` beside it."""

    model_type: ClassVar[Callable[..., Model]]
    model: Model
    watch: Watch[Reading]

    def __init__(self, config: CameraConfig, site: Site) -> None:
        self.config, self._site = config, site

    @classmethod
    def open_model(cls, config: CameraConfig, threads: int | None = None) -> Any:
        """With no deadline, since a result that comes late may still show an object."""
        return cls.model_type(config.model, config.backend, config.precision, config.threads or threads)

    @abstractmethod
    def use(self, model: Any) -> dict[str, Any]:
        """Change over to `model`, or raise `InputError` and change nothing. Gives what the event log says of it."""

    @abstractmethod
    def analyse(self, frame: np.ndarray, now: float) -> Finding[Reading]: ...

    @property
    def region(self) -> Region | None:
        """The part of a fixed camera's view that moves. None for a camera that travels."""
        return None

    def start(self) -> None:
        """Take up what the last run stored."""

    def stop(self) -> None:
        """Store what the next run needs. Only a clean stop gets here."""

    def keep(self, picture: Picture, finding: Finding[Reading], events: list[int]) -> None:
        """Store the pictures of the events that this frame raised."""

    def tend(self) -> None:
        """Work that may take seconds. It is called about once a second."""

    def _problem(self, status: str, latency_ms: float) -> str:
        if status != "ok":
            return status
        return "late" if latency_ms > self.config.deadline_ms else ""
