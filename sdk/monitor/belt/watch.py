"""The state of a camera over a belt. It is clear only if all of the belt since the last acknowledge was watched."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from runtime.region import Region
from sdk.monitor.belt.alarm import ObjectAlarm
from sdk.monitor.belt.coverage import Coverage, Gap
from sdk.monitor.belt.latch import Latch
from sdk.monitor.belt.limits import LimitAlarm
from sdk.monitor.belt.odometer import Odometer, is_standing
from sdk.monitor.belt.profile_config import ProfileConfig
from sdk.monitor.belt.reporter import Reporter
from sdk.monitor.belt.status import BeltStatus
from sdk.monitor.belt.tracks import Sighting, Track
from sdk.monitor.config import BeltConfig, CameraConfig
from sdk.monitor.freeze import REPEAT
from sdk.monitor.profile import Profile
from sdk.monitor.steering import Machine
from sdk.monitor.watch import Clock, Observation, Watch

# A belt that stood when the monitor stopped and stands when it is back has not moved, if that was this soon.
_LONGEST_STANDING_RESTART = 600.0
_WAIT_FOR_PLC_SECONDS = 10.0
_SLOWEST_SHARE = 2 / 3  # of the configured frame rate, which is enough whenever the belt's own figures are not given


class BeltReading(NamedTuple):
    score: float
    threshold: float
    sightings: Sequence[Sighting] = ()
    boxes: Sequence[Sequence[float]] = ()  # as shares of the frame
    profile: Profile | None = None  # if a segmenter ran on this frame
    test_boxes: Sequence[Sequence[float]] = ()  # of a test alarm's object
    test_source: Mapping[str, str] = {}  # who asked for that test


class Pause(NamedTuple):
    """From the last look before a clean stop until now."""

    seconds: float
    unseen_metres: float  # up to the stop
    standing: bool  # as the PLC said at the stop


class BeltWatch(Watch[BeltReading]):
    """`record(kind, **detail)` logs an event and gives its number. Unless `inspected`, only a segmenter looks."""

    def __init__(
        self, config: CameraConfig, clock: Clock, machine_s: float, record: Callable[..., int], inspected: bool = True
    ) -> None:
        super().__init__(config, clock, machine_s)
        self.belt = belt = config.belt or BeltConfig()
        self.alarm = ObjectAlarm(belt.confirm, belt.of)
        self._fps = config.fps
        self._odometer = Odometer(self._started, belt.assumed_speed_m_s)
        self._coverage = Coverage(belt.hiding_length_m, belt.of, self._started)
        self.latch, self._inspected = Latch(), inspected
        self._profile_config = config.profile or ProfileConfig()
        self._limits = LimitAlarm(self._profile_config) if config.profile or not inspected else None
        self._report = Reporter(belt, self._profile_config.hazards, self.latch, record)
        self.profile_interval_s = 0.0  # the longest that a segmenter may now rest
        self._pause: Pause | None = None
        self._has_watched = False  # before the first steady view there is no gap
        self._intervals: deque[float] = deque(maxlen=belt.of)
        self._reading = self._evidence = BeltReading(math.nan, math.nan)
        self._repeat = False

    def follow(self, region: Region) -> None:
        self.alarm.tracker.any_direction = region.direction == "unknown"

    @property
    def latched(self) -> int | None:
        return self.latch.event

    def acknowledge(self, event: int) -> str | None:
        if event != self.latched:
            return "not_latched"
        if self._reason(self._clock()):
            return "cannot_see"
        if not self.alarm.view_is_empty:
            return "in_view"
        if self._limits:
            if self._limits.is_over:
                return "over_limit"
            self._limits.acknowledge()
        self.latch.release()
        return None

    def tell(self, **machine: Any) -> None:
        super().tell(**machine)
        now = self._clock()
        times = sorted({now, *(expires for expires, _ in self._told.values() if expires > now)})
        self._odometer.plan((time, self.machine_at(time)) for time in times)
        self._odometer.forget_before(now)

    def pause(self) -> Pause | None:
        """What the next run must know. None if there has been no steady view yet."""
        now = self._clock()
        if self._pause:
            seconds = self._pause.seconds + now - self._started
            return Pause(seconds, self._pause.unseen_metres, self._pause.standing and self._is_standing())
        unseen = self._coverage.unseen(now, self._odometer.metres_at(now))
        return Pause(unseen.seconds, unseen.metres, self._is_standing()) if self._has_watched else None

    def resume(self, pause: Pause) -> None:
        """Go on from a run that stopped cleanly."""
        self._pause, self._has_watched = pause, True

    def _is_standing(self) -> bool:
        return is_standing(self.machine_at(self._clock()))

    def _update(self, observation: Observation[BeltReading]) -> list[int]:
        now, reading = observation.seen_at, observation.reading
        metres, silent = self._odometer.metres_at(now), False
        if self._last:
            self._intervals.append(now - self._last.seen_at)
            silent = self._intervals[-1] > self._max_age_s
        self._repeat = self._freeze.frozen or observation.change < REPEAT
        events = self._check_limits(now, metres, reading) if reading else []
        problem = observation.problem
        if problem in ("", "late") and self._limits and self._limits.is_blind:
            problem = "unmeasured"
        # A late frame was still looked at. A view that is off its mark can show an object, but not a clear belt.
        usable = reading is not None and problem in ("", "late")
        partial = self._profile_config.watches_what_passes and not (reading and reading.profile)
        cause = problem or ("frozen" if self._repeat else "no_picture")
        if self._freeze.frozen:
            self._coverage.take_back(self._freeze.since, self._odometer.metres_at(self._freeze.since))
        looked = usable and not self._repeat and not partial
        self._coverage.update(now, metres, looked, usable and self._is_standing(), cause)
        if silent or not usable:
            self.alarm.interrupt()
            self._coverage.interrupt()
        if reading:
            self._reading, self._evidence = reading, reading if reading.sightings else self._evidence
            travel = metres / self.belt.hiding_length_m
            tracks = self.alarm.update(now, reading.sightings, travel, self._repeat, partial)
            events += [self._report_track(track) for track in tracks if not track.test]
            if any(track.test for track in tracks):
                events += self._report.test(boxes=reading.test_boxes, **reading.test_source)
            self._report.new_names(self.alarm.tracker.tracks)
        self.profile_interval_s = self._profile_interval()
        self._settle_pause(now, metres)
        if self._coverage.is_steady and not self._pause and self._keeps_up():
            if self._coverage.gap and self._has_watched:
                measured = self.belt.speed_m_s or self.machine_at(self._clock()).belt_speed_m_s
                self._report.gap(self._coverage.gap, speed_assumed=not measured)
            self._coverage.gap, self._has_watched = None, True
        return events

    def _check_limits(self, now: float, metres: float, reading: BeltReading) -> list[int]:
        if not (self._limits and reading.profile):
            return []
        crossings = self._limits.update(now, reading.profile, self._is_standing(), self._seconds_in_view())
        events = [self._report.crossing(crossing, reading.profile, metres) for crossing in crossings]
        return [event for event, crossing in zip(events, crossings, strict=True) if crossing.level == "stop"]

    def _seconds_in_view(self) -> float:
        return self.belt.hiding_length_m / self._odometer.running_speed(self.machine_at(self._clock()))

    def _profile_interval(self) -> float:
        following = any(any(track.hits) for track in self.alarm.tracker.tracks)
        if not self._limits or self._limits.is_blind or self._limits.is_timing_a_lump or following:
            return 0
        usual = 1 / self._profile_config.fps
        if not self._profile_config.watches_what_passes:
            return usual
        # A camera may send each frame twice, and a look at the copy counts for nothing.
        looked_at_a_copy = self._repeat and self._reading.profile is not None and not self._is_standing()
        return 0 if looked_at_a_copy else min(usual, self._seconds_in_view() / self.belt.confirm)

    def _settle_pause(self, now: float, metres: float) -> None:
        if not (pause := self._pause):
            return
        may_have_stood = pause.standing and 0 <= pause.seconds < _LONGEST_STANDING_RESTART
        heard = self.machine_at(self._clock()) != Machine()
        if may_have_stood and not heard and now - self._started < _WAIT_FOR_PLC_SECONDS:
            return
        seconds, unseen = max(pause.seconds, 0) + now - self._started, pause.unseen_metres
        if not (stood := may_have_stood and self._is_standing()):
            unseen += seconds * self._odometer.running_speed(self.machine_at(self._clock()))
        hidden = not stood or unseen > self.belt.hiding_length_m
        gap = Gap(metres - unseen, seconds, unseen, "restart") if hidden else None
        self._coverage.restart(now, metres if hidden else metres - unseen, gap)
        self._pause = None

    def _report_track(self, track: Track) -> int:
        start = track.entered * self.belt.hiding_length_m
        context = {"threshold": self._reading.threshold, "boxes": self._evidence.boxes}
        return self._report.track(track, start, **context, stop_in_s=self._seconds_to_stop_point(start))

    def _keeps_up(self) -> bool:
        """Whether frames come often enough for an object to be confirmed while it crosses the view."""
        if len(self._intervals) < 2:
            return True
        speed = self._odometer.running_speed(self.machine_at(self._clock()))
        longest = self.belt.assumed_view_length_m / speed / self.belt.confirm
        if not self.belt.view_length_m:
            longest = max(longest, 1 / (_SLOWEST_SHARE * self._fps))
        return statistics.median_low(self._intervals) <= longest

    def _own_reason(self) -> str:
        if not self._keeps_up():
            return "too_few_frames"
        if self._limits and self._limits.is_blind:
            return "unmeasured"
        unsettled = self._coverage.gap is not None and (self.belt.latch_unwatched or not self._has_watched)
        if self._coverage.gap and self._repeat and not self._is_standing():
            return "frozen"
        return "starting" if unsettled or self._pause or not (self._has_watched and self.alarm.ready) else ""

    def _seconds_to_stop_point(self, start: float | None) -> float | None:
        """At the present speed, or the usual one while it stands, and from the view's far end."""
        if start is None or not self.belt.stop_distance_m:
            return None
        now = self._clock()
        left = self.belt.stop_distance_m - (self._odometer.metres_at(now) - start)
        return max(left, 0) / self._odometer.running_speed(self.machine_at(now))

    def _status(self, **common: Any) -> BeltStatus:
        hazards = self._profile_config.hazards
        hazard, trusted = self.latch.most_urgent(hazards), common["reason"] in ("", "unmeasured")
        levels = self._limits.levels if self._limits else {}
        return BeltStatus(
            **common,
            inspected=self._inspected,
            cause=self.latch.cause,
            hazard=hazard,
            hazard_number=list(hazards).index(hazard) + 1 if hazard else 0,
            priority=hazards.get(hazard, 0),
            tripped=list(self.latch.figures),
            score=math.nan if common["reason"] else self._reading.score,
            threshold=self._reading.threshold,
            in_view=self.latched is not None and not self.alarm.view_is_empty,
            stationary_in_view=self.alarm.stationary_in_view,
            observe_only=self.belt.observe_only,
            stop_in_s=self._seconds_to_stop_point(self.latch.start),
            profile=(dict(self._limits.figures) if trusted else {}) if self._limits else None,
            levels=levels if trusted else dict.fromkeys(levels, "unknown"),
        )
