"""A simulated shift through the monitor's own logic, on a simulated clock: scars, flare, dust and a changing load.

The inspector is trained on 3 minutes of another seed, with no option but the region. An object passes every 20 s, each
test object in turn. An operator acknowledges each stop, and marks it false if no object was there.
"""

from __future__ import annotations

import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2

from harness import ROOT, parser, show, trained
from runtime.sensitivity.pieces import KINDS, PIECES, TONES, Piece
from sdk.monitor.status import State
from train.simulation.belt import FPS, REGION, SimulatedBelt, write_belt_video

sys.path.append(str(ROOT / "tests" / "support"))
from hand_cranked import hand_cranked

EVERY_SECONDS, PASSAGE_SECONDS = 20, 2


def run_shift(model: Path, hours: float, seed: int, gouge: bool) -> None:
    belt, turns = SimulatedBelt(seed, harsh=True), itertools.cycle(PIECES)
    passed, latched, events, reasons, false_stops = Counter(), Counter(), Counter(), Counter(), []
    with tempfile.TemporaryDirectory() as folder, hand_cranked(model, Path(folder)) as camera:
        reason = ""
        for index, frame in zip(range(round(hours * 3600 * FPS)), belt, strict=False):
            since = (index - FPS * EVERY_SECONDS // 2) % (FPS * EVERY_SECONDS)
            if not since:
                belt.put(piece := next(turns))
                passed[piece], stops = passed[piece] + 1, 0
            if gouge and index == 60 * FPS:
                belt.gouge()
            for event in camera.see(frame):
                if since < PASSAGE_SECONDS * FPS:
                    stops += 1
                    latched[piece] += stops == 1
                    events["more than one for an object"] += stops == 2
                else:
                    false_stops.append(f"{belt.seconds / 60:.1f}")
                    camera.mark_false(event)
            status = camera.acknowledge()
            if status.reason != reason and status.state in (State.UNKNOWN, State.FAULT):
                reasons[status.reason] += 1
            reason = status.reason
        events.update(event["kind"] for event in camera.events() if event["kind"] not in ("object", "acknowledged"))
    rows = [(kind, *(f"{latched[Piece(kind, t)]} of {passed[Piece(kind, t)]}" for t in TONES)) for kind in KINDS]
    show(f"{hours:g} simulated hours: {latched.total()} of {passed.total()} objects latched", [("", *TONES), *rows])
    print(f"{len(false_stops)} false stops, at minutes:", *false_stops)
    print("stops for an unknown state:", dict(reasons), "\nother events:", dict(events))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--hours", type=float, default=8)
    arguments.add_argument("--seed", type=int, default=202)
    arguments.add_argument(
        "--gouge", action="store_true", help="after a minute, the belt gets a scar that training lacked"
    )
    options = arguments.parse_args()
    if not (video := options.runs / "shift.mp4").exists():
        write_belt_video(video, 180, seed=201, harsh=True)
    trained(video, model := options.runs / "shift", region=" ".join(f"{x},{y}" for x, y in REGION)).close()
    cv2.setNumThreads(1)
    run_shift(model, options.hours, options.seed, options.gouge)


if __name__ == "__main__":
    main()
