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

    model_types: ClassVar[tuple[Callable[..., Model], ...]]  # for each of the config's `models`
    models: tuple[Model, ...]
    # Change over to these models, or raise `InputError` and change nothing. Gives what the event log says of it.
    use: Callable[..., dict[str, Any]]
    watch: Watch[Reading]
    may_latch = False
    landmark_margin = 0.0  # around `region`, as a share of the frame's width, in which nothing is sure to hold still

    def __init__(self, config: CameraConfig, site: Site) -> None:
        self.config, self._site = config, site

    @classmethod
    def open_models(cls, config: CameraConfig, threads: int | None = None) -> list[Any]:
        """With no deadline, since a result that comes late may still show an object."""
        options = config.backend, config.precision, config.threads or threads
        return [model_type(path, *options) for model_type, path in zip(cls.model_types, config.models, strict=False)]

    @property
    def least_frame_size(self) -> tuple[int, int]:
        widths, heights = zip(*(model.least_frame_size for model in self.models), strict=True)
        return max(widths), max(heights)

    @abstractmethod
    def analyse(self, frame: np.ndarray, now: float) -> Finding[Reading]: ...

    @property
    def region(self) -> Region | None:
        """The part of a fixed camera's view that moves. None for a camera that travels."""
        return None

    @property
    def drawn_region(self) -> Region | None:
        """The region that the user gave, which overlays show."""
        return None

    def start_test(self, who: dict[str, str]) -> str | None:
        """Begin a test alarm. None if it has begun, and else why not."""
        return "no_alarm_to_test"

    def start(self) -> None:
        """Take up what the last run stored."""

    def stop(self) -> None:
        """Store what the next run needs. Only a clean stop gets here."""

    def keep(self, picture: Picture, finding: Finding[Reading], events: list[int]) -> None:
        """Store the pictures of the events that this frame raised."""

    def learn_position(self) -> None:
        """The camera has been moved on purpose."""

    def tend(self) -> None:
        """Work that may take seconds. It is called about once a second."""

    def _problem(self, status: str, latency_ms: float) -> str:
        if status != "ok":
            return status
        return "late" if latency_ms > self.config.deadline_ms else ""
