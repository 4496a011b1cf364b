"""The default inspector's decisions on a real belt camera, with drawn objects. The only option given is the region.

It is trained on the train split, once as photos and once as a video of a frame a second, and scored on val.
"""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

import numpy as np

import other_objects
from harness import parser, show, trained
from runtime import Inspector
from runtime.media.images import find_files, read_image
from runtime.media.video import VideoWriter
from runtime.sensitivity.pieces import KINDS, TONES, Piece, draw_on_frame

REGION = "0.25,0 0.74,0 0.72,1 0.25,1"  # inside the belt wherever it wanders in the train split


def caught(model: Inspector, frame: np.ndarray, mask: np.ndarray) -> bool:
    """An alarm counts only if one of its boxes touches the object."""
    return any(mask[y1:y2, x1:x2].any() for x1, y1, x2, y2 in model(frame).boxes)


def score(name: str, model: Inspector, paths: list[Path]) -> None:
    rng, frames = np.random.default_rng(7), [read_image(path) for path in paths]
    shares = np.array(
        [
            [
                np.mean([caught(model, *draw_on_frame(one, model.region, Piece(kind, tone), rng)) for one in frames])
                for tone in TONES
            ]
            for kind in KINDS
        ]
    )
    rows = [(kind, *own, own.mean()) for kind, own in zip(KINDS, shares, strict=True)]
    rows.append(("all", *shares.mean(0), shares.mean()))
    show(f"{name}: share caught at {model.threshold:.3f}", [("", *TONES, "all"), *rows])
    others = {
        kind: np.mean([caught(model, *other_objects.paste_object(one, kind, rng, (0.33, 0.65))) for one in frames])
        for kind in other_objects.KINDS
    }
    show("objects drawn by other code", [(*others, "all"), (*others.values(), np.mean(list(others.values())))])
    results = {path.name: model(frame) for path, frame in zip(paths, frames, strict=True)}
    alarms = [f"{name} ({one.status}, {one.score:.2f})" for name, one in results.items() if one.alarm]
    print(f"{len(alarms)} of {len(frames)} clean frames alarm:", *alarms)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--forms", nargs="+", choices=("photos", "video"), default=("photos", "video"))
    options = arguments.parse_args()
    photos, video = options.data / "belt-camera" / "train" / "images", options.runs / "belt-camera.mp4"
    if "video" in options.forms and not video.exists():
        options.runs.mkdir(exist_ok=True)
        with closing(VideoWriter(video, 1)) as writer:
            for path in find_files(photos):
                writer.write(read_image(path))
    for form in options.forms:
        model = trained(photos if form == "photos" else video, options.runs / f"belt-camera-{form}", region=REGION)
        score(f"trained on {form}", model, find_files(options.data / "belt-camera" / "val" / "images"))


if __name__ == "__main__":
    main()
