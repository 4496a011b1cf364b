"""What the jobs over a conveyor belt share: the latch across restarts, the snapshots, and a segmenter's profile."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from runtime.belt_plane import BeltPlane
from runtime.frames import fits_shape
from runtime.media.overlays import draw_boxes, draw_region
from sdk.monitor.belt.alarm_test import AlarmTest
from sdk.monitor.belt.drawing import draw_profile
from sdk.monitor.belt.position import UsualPosition
from sdk.monitor.belt.profile_config import ProfileConfig
from sdk.monitor.belt.profiler import Profiler
from sdk.monitor.belt.scale import Scale
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading, BeltWatch, Pause
from sdk.monitor.calibration import Calibration
from sdk.monitor.config import CameraConfig
from sdk.monitor.job import Finding, Job, Site
from sdk.monitor.profile import Profile
from sdk.monitor.sources.picture import Picture
from sdk.monitor.storage.database import LATCHING
from sdk.monitor.storage.recorder import Overlay

_DRIFT_MARGIN = 0.1  # of the frame's width


class BeltJob(Job[BeltReading]):
    watch: BeltWatch
    may_latch = True

    def __init__(self, config: CameraConfig, site: Site, inspected: bool) -> None:
        super().__init__(config, site)
        config.check_belt_is_covered()
        profiled = config.profile is not None or not inspected
        self._profile_config = config.profile or ProfileConfig()
        record = partial(site.log.record, config.name)
        self.watch = BeltWatch(config, site.clock, site.machine_s, record, inspected)
        # The belt's own edges are no landmarks for a camera that measures how they move.
        self.landmark_margin = _DRIFT_MARGIN if profiled else 0
        self._position = UsualPosition(site.log, config.name)
        self._profile: Profile | None = None  # the newest, unless the segmenter has failed since
        self._evidence: Picture | None = None  # the newest frame with boxes, while something is followed
        self._was_tracking, self._test = False, AlarmTest()
        calibration = self.watch.belt.calibration
        self._calibrated = calibration and Scale(Calibration(calibration, "belt.calibration").millimetres)
        self._aspects = [calibration.size[0] / calibration.size[1]] if calibration else None

    def _run_segmenter(self, profiler: Profiler, frame: np.ndarray, now: float) -> tuple[str, np.ndarray | None]:
        """Sets `_profile`. Gives the problem, and the mask if there is one."""
        self._profile, position = None, self._position
        if (result := profiler.model(frame)).status != "ok":
            return result.status, None
        if learns := self._profile_config.position is None:
            if position.by_row is None:
                position.learn(now, profiler.belt.profile(result.mask))
            profiler.belt.position = position.by_row
        self._profile = profiler.belt.profile(result.mask)
        if learns:
            position.learn(now, self._profile)
        return self._problem(result.status, result.latency_ms), result.mask

    def _has_wrong_shape(self, frame: np.ndarray) -> bool:
        return not fits_shape(frame, self._aspects)

    def _hazard_sightings(self, plane: BeltPlane) -> list[Sighting]:
        if not (profile := self._profile):
            return []
        assert self.region
        sightings = []
        for hazard in profile.hazards:
            place = plane.locate(self.region.within_box(hazard.box))[0]
            size_mm = (hazard.length, hazard.breadth) if profile.unit == "mm" else None
            sightings.append(Sighting(place, 0, strong=True, name=hazard.name, area=hazard.area, size_mm=size_mm))
        return sightings

    def _overlay(self, boxes: Sequence[Sequence[float]]) -> Overlay:
        profile, sideways, region = self._profile, self._profile_config.sideways, self.drawn_region

        def draw(picture: np.ndarray) -> np.ndarray:
            draw_region(region, picture)
            return draw_boxes(boxes, draw_profile(profile, sideways, picture) if profile else picture)

        return draw

    def start_test(self, who: dict[str, str]) -> None:
        self._test.request(who)

    def _with_test(self, reading: BeltReading, frame: np.ndarray) -> BeltReading:
        if not (source := self._test.source):
            return reading
        sightings, boxes = self._test_sightings(frame)
        return reading._replace(sightings=[*reading.sightings, *sightings], test_boxes=boxes, test_source=source)

    @abstractmethod
    def _test_sightings(self, frame: np.ndarray) -> tuple[list[Sighting], list[list[float]]]:
        """Of a test alarm's object, with their boxes."""

    def _end_test(self, now: float) -> None:
        if not (source := self._test.source):
            return
        if self.watch.latched is None:
            if not self._test.has_run_out(now):
                return
            self._site.log.record(self.config.name, "test_failed", None, **source)
        self._test.end()

    def keep(self, picture: Picture, finding: Finding[BeltReading], events: list[int]) -> None:
        # A verdict may come some frames after the thing was last seen.
        if self._evidence is None or not self._was_tracking or (finding.reading and finding.reading.sightings):
            self._evidence = picture
        self._was_tracking = bool(self.watch.alarm.tracker.tracks)
        latch, drawn = self.watch.latch, self._test.picture
        for event in events:
            is_test = (event, "test") == (latch.event, latch.cause)
            self._site.recorder.keep(event, drawn.copy if is_test and drawn is not None else self._evidence.pixels)
        self._end_test(picture.seen_at)

    def learn_position(self) -> None:
        self._position = self._position.forgotten()

    def start(self) -> None:
        log, name = self._site.log, self.config.name
        if log.fact(f"running/{name}"):  # an object may have passed, or been seen and never written down
            log.record(name, "unclean_stop")
        elif stored := log.fact(f"pause/{name}"):
            last_look, unseen_metres, standing = stored
            self.watch.resume(Pause(time.time() - last_look, unseen_metres, standing))
        if event := log.latching_event(name):
            self.watch.latch.add(event["id"], event["kind"])
            for earlier in log.unacknowledged(name, (*LATCHING, "named")):
                named = earlier["about"] if earlier["kind"] == "named" else earlier["id"]
                self.watch.latch.note(named, earlier["detail"])
        log.note(f"running/{name}", True)

    def stop(self) -> None:
        log, name, pause = self._site.log, self.config.name, self.watch.pause()
        log.note(f"pause/{name}", pause and [time.time() - pause.seconds, pause.unseen_metres, pause.standing])
        log.note(f"running/{name}", False)
