"""Prometheus metrics, worked out when they are scraped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sdk.monitor.belt.status import BeltStatus
from sdk.monitor.camera import Camera
from sdk.monitor.storage.events import EventLog

_LEVELS = ("ok", "warn", "stop", "unknown", "no_load")


class _Cameras(Collector):
    def __init__(self, cameras: Sequence[Camera], log: EventLog) -> None:
        self._cameras, self._log = cameras, log

    def collect(self) -> Iterator[Metric]:
        families = [
            GaugeMetricFamily("coal_state", "0 starting, 1 clear, 2 alarm, 3 unknown, 4 fault", labels=["camera"]),
            GaugeMetricFamily("coal_alarm_latched", "1 until acknowledged", labels=["camera"]),
            GaugeMetricFamily("coal_result_age_seconds", "since the newest judged frame was taken", labels=["camera"]),
            GaugeMetricFamily("coal_latency_p99_seconds", "decoded frame to state, lately", labels=["camera"]),
            GaugeMetricFamily("coal_score", "the inspector's newest score", labels=["camera"]),
            CounterMetricFamily("coal_results", "fresh, usable results", labels=["camera"]),
        ]
        statuses = [camera.status() for camera in self._cameras]
        for camera, status in zip(self._cameras, statuses, strict=True):
            p99, score = np.percentile(list(camera.latencies_ms) or np.nan, 99), status.to_dict().get("score", np.nan)
            values = status.state, status.latched is not None, status.age_ms / 1e3, p99 / 1e3, score
            for family, value in zip(families, (*values, status.heartbeat), strict=True):
                family.add_metric([camera.name], float(value))  # type: ignore[attr-defined]
        yield from families
        yield from _profile_metrics([status for status in statuses if isinstance(status, BeltStatus)])
        yield GaugeMetricFamily("coal_log_failing", "1 while events cannot be written to disk", self._log.failing)


def _profile_metrics(statuses: Sequence[BeltStatus]) -> list[Metric]:
    by_figure = ["camera", "figure"]
    figures = GaugeMetricFamily("coal_belt_figure", "a figure of the belt's profile; NaN if not seen", labels=by_figure)
    levels = GaugeMetricFamily("coal_belt_level", "0 in range, 1 warn, 2 stop, 3 unknown, 4 no load", labels=by_figure)
    causes = GaugeMetricFamily("coal_latch_cause", "1 for each cause that is latched", labels=["camera", "cause"])
    for status in statuses:
        for name, value in (status.profile or {}).items():
            if isinstance(value, int | float):
                figures.add_metric([status.name, name], float(value))
        for name, level in status.levels.items():
            levels.add_metric([status.name, name], _LEVELS.index(level))
        for cause in dict.fromkeys(filter(None, (status.cause, status.hazard, *status.tripped))):
            causes.add_metric([status.name, cause], 1)
    return [figures, levels, causes]


def registry(cameras: Sequence[Camera], log: EventLog) -> CollectorRegistry:
    own = CollectorRegistry()
    own.register(_Cameras(cameras, log))
    ProcessCollector(registry=own)
    return own
