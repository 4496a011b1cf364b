"""A simple model of a real belt, its camera and its PLC, for the monitor's logic to be held against.

It knows where each object and each unseen stretch is. The logic gets only frames and what the PLC writes.
"""

import random
from collections import Counter
from dataclasses import dataclass

from runtime.belt_plane import BeltBox
from sdk.monitor.belt.tracks import Sighting
from sdk.monitor.belt.watch import BeltReading, BeltWatch
from sdk.monitor.config import CameraConfig
from sdk.monitor.outputs.registers import NO_VALUE, decode_machine
from sdk.monitor.status import State
from sdk.monitor.watch import Observation

STEP = 0.04
VIEW_M, USEFUL_M, WIDTH_M, STOP_M = 2.0, 1.5, 1.2, 12.0
TROUBLES = ("gap", "dark", "error", "late", "frozen", "stall", "slow", "self_test_failed", "restart", "kill")


class Logic:
    """The monitor's logic, with the little that it keeps on disk."""

    def __init__(self, clock, belt):
        self.clock, self.config = clock, CameraConfig(name="belt", model="belt", source="a", belt=belt)
        self.kinds, self.watch = [], None
        self._latched = self._pause = None

    def record(self, kind, **detail):
        self.kinds.append(kind)
        return len(self.kinds)

    def start(self):
        self.watch = BeltWatch(self.config, self.clock, 3, self.record)
        if self._latched:
            self.watch.latch.add(self._latched, self.kinds[self._latched - 1])
        if self._pause:
            pause, stopped_at = self._pause
            self.watch.resume(pause._replace(seconds=pause.seconds + self.clock() - stopped_at))

    def stop(self, clean):
        pause = self.watch.pause() if clean else None
        self._latched = self.watch.latched if clean else self.record("unclean_stop")
        self._pause, self.watch = pause and (pause, self.clock()), None

    def see(self, seen_at, problem, boxes, changed):
        reading = None if boxes is None else BeltReading(len(boxes), 0.5, [Sighting(box, 1) for box in boxes])
        self.watch.observe(Observation(seen_at, problem, reading, float(changed)))


@dataclass
class Hazard:
    kind: str
    place: float  # the belt's travel when it came into view
    lane: float = 0.5


class PhysicalBelt:
    """With `sound`, there are no objects, and the stream has only jitter and a lost frame or two."""

    def __init__(self, seed, sound=False, logic=Logic):
        self.rng = rng = random.Random(seed)
        self.sound, self.now, self.travel = sound, 1000.0, 0.0
        self.top_speed = self.speed = self.wanted_speed = rng.uniform(1, 6.5)
        self.plc = rng.choice(["silent", "running", "speed", "whole block"])
        given = {"speed_m_s": self.top_speed, "view_length_m": VIEW_M} if rng.random() < 0.5 else {}
        self.logic = logic(lambda: self.now, given)
        self.logic.start()
        self.hazards, self.counts = [], Counter()
        self._trouble, self._steps_left, self._was_clear = "", 0, False
        self._seen_travel, self._picture, self._held = 0.0, [], None

    def step(self):
        self._move()
        if self.logic.watch:
            self._write_registers()
        self._start_or_end_trouble()
        if self.logic.watch:
            self._send_frame()
        clear = self.logic.watch is not None and self.logic.watch.status().state == State.CLEAR
        self._was_clear |= clear
        self.counts["clear steps"] += clear
        for hazard in [hazard for hazard in self.hazards if self.travel - hazard.place >= STOP_M]:
            assert not clear, f"{hazard.kind} reached the stop point at {self.now:.2f} s while the PLC read clear"
            self.hazards.remove(hazard)
            self.counts[f"{hazard.kind} stopped"] += 1
        if self.logic.watch and self.rng.random() < 0.02:
            self._acknowledge()

    def _move(self):
        rng = self.rng
        if rng.random() < 0.003:
            self.wanted_speed = rng.uniform(0.3, 1) * self.top_speed
            if self.plc != "silent" and rng.random() < 0.4:
                self.wanted_speed = 0
        self.speed += max(-2 * STEP, min(2 * STEP, self.wanted_speed - self.speed))
        self.now, self.travel = self.now + STEP, self.travel + self.speed * STEP
        if not self.sound and self._was_clear and self.speed and rng.random() < 0.003:
            self.hazards.append(Hazard("an object", self.travel, rng.uniform(0.1, 0.9)))

    def _write_registers(self):
        running, speed = int(self.speed > 0), max(round(1000 * self.speed), self.speed > 0)
        words = {"running": [running], "speed": [NO_VALUE if running else 0, speed], "whole block": [running, *[0] * 5]}
        if self.plc in words:
            self.logic.watch.tell(**decode_machine(81, words[self.plc]))

    def _start_or_end_trouble(self):
        self._steps_left -= 1
        if self._trouble and self._steps_left <= 0:
            if self._trouble in ("restart", "kill"):
                self.logic.start()
                self._write_registers()
            self._trouble = ""
        elif not self._trouble and self._steps_left < -1 and self.rng.random() < (0.05 if self.sound else 0.006):
            self._trouble = "gap" if self.sound else self.rng.choice(TROUBLES)
            self._steps_left = self.rng.randint(1, 2 if self.sound else self.rng.choice([5, 15, 100]))
            self.counts[self._trouble] += 1
            if self._trouble in ("restart", "kill"):
                self.logic.stop(clean=self._trouble == "restart")

    def _send_frame(self):
        trouble, seen_at = self._trouble, self.now - self.rng.uniform(0, 0.015)
        if self._held and trouble != "stall":
            self.logic.see(*self._held)
            self._held = None
        if trouble == "gap" or self._held or (trouble == "slow" and self._steps_left % 6):
            return
        if trouble in ("dark", "error"):
            self.logic.see(seen_at, trouble, None, True)
            return
        if trouble != "frozen":
            self._picture = [self._box(one) for one in self.hazards if self._is_in_view(one)]
        if trouble == "self_test_failed":  # it misses everything, and knows that
            self.logic.see(seen_at, trouble, [], self.speed > 0)
            return
        if trouble != "frozen":
            if self.travel - self._seen_travel > VIEW_M and self._was_clear:
                self.hazards.append(Hazard("unwatched belt", max(self._seen_travel, self.travel - STOP_M)))
            self._seen_travel = self.travel
        frame = seen_at, "late" * (trouble == "late"), self._picture, self.speed > 0 and trouble != "frozen"
        if trouble == "stall":
            self._held = frame
        else:
            self.logic.see(*frame)

    def _is_in_view(self, hazard):
        return hazard.kind == "an object" and self.travel - hazard.place <= USEFUL_M

    def _box(self, hazard):
        along = (self.travel - hazard.place) / WIDTH_M
        return BeltBox(hazard.lane - 0.03, along, hazard.lane + 0.03, along + 0.1)

    def _acknowledge(self):
        """The operator has looked at all of the belt that has left the view."""
        event = self.logic.watch.status().latched
        if event and self.logic.watch.acknowledge(event) is None:
            self.hazards = [hazard for hazard in self.hazards if self._is_in_view(hazard)]
            self.counts["acknowledged"] += 1
