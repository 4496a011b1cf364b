"""Running a model over a picture, a folder or a video, and writing what it sees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from runtime import InputError, Segmenter
from runtime.media.images import IMAGE_SUFFIXES, encode_image, find_files, read_image
from runtime.media.parallel import read_ahead
from runtime.media.video import Video, VideoWriter
from runtime.model import Model
from runtime.output_folder import OutputFolder
from runtime.strict_json import to_json
from sdk.prediction.labelme import LabelMeWriter
from sdk.tasks import Task, task_of

_RESULTS = "results.jsonl"
_OWN = ("masks", "overlays", "overlay.mp4")


@dataclass(frozen=True)
class _Job:
    number: int
    name: str  # of the output files, without a suffix
    source: Path | np.ndarray
    origin: dict[str, Any]

    @property
    def mask_name(self) -> str:
        return f"masks/{self.name}.png"

    @property
    def overlay_name(self) -> str:
        return f"overlays/{self.name}.jpg"


def predict(model: Model, source: Path, output: Path, labelme: bool = False) -> dict[str, Any]:
    """A picture that cannot be read is listed under `errors`, and does not stop the rest."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    video = Video(source) if source.is_file() and source.suffix.lower() not in IMAGE_SUFFIXES else None
    jobs = _frame_jobs(video) if video else _picture_jobs(source, output)
    folder = _open_output(source, output, None if video else list(jobs))
    if labelme and not isinstance(model, Segmenter):
        raise InputError("--labelme needs a segmenter")
    statuses: Counter[str] = Counter()
    task, errors, alarms = task_of(model), [], 0
    with ExitStack() as stack:
        labels = LabelMeWriter(output / "labelme", model.manifest.classes) if labelme else None
        if labels:
            stack.callback(labels.close)
        results = stack.enter_context(folder.growing(_RESULTS))
        lines = stack.enter_context(results.open("w", buffering=1, encoding="utf-8"))
        film = None
        if video:
            film = VideoWriter(stack.enter_context(folder.growing("overlay.mp4")), video.fps)
            stack.callback(film.close)
        done = stack.enter_context(closing(read_ahead(lambda job: _run(task, job, folder, labels), jobs)))
        total = video.frame_count if video else len(list(jobs))
        for job, future in tqdm(done, total=total, unit="frame", leave=False, disable=None):
            try:
                record, overlay = future.result()
                if film:
                    film.write(overlay)
            except InputError as error:
                errors.append(str(error))
                record = {"status": "unreadable", "error": str(error)}
                record |= task.when_unreadable
            statuses[record["status"]] += 1
            alarms += record.get("alarm", False)
            lines.write(to_json(job.origin | record) + "\n")
    summary = {"output": output, "frames": statuses.total(), "statuses": statuses, "errors": errors}
    return summary | ({"alarms": alarms} if "alarm" in task.when_unreadable else {})


def _open_output(source: Path, output: Path, pictures: list[_Job] | None) -> OutputFolder:
    """An earlier prediction may be written over. Masks that were corrected, or a data set's, may not."""
    folder = OutputFolder(output)
    for own in (output / name for name in _OWN):
        if own.exists() and (not (output / _RESULTS).exists() or source.resolve().is_relative_to(own.resolve())):
            raise InputError(f"{own}: exists, and would be written over; choose another place with -o")
    if pictures is None:
        folder.check(
            [_RESULTS, "overlay.mp4", *(f"masks/{path.name}" for path in output.glob(f"masks/{'[0-9]' * 6}.png"))]
        )
    else:
        folder.check([_RESULTS, *(name for job in pictures for name in (job.mask_name, job.overlay_name))])
    return folder


def _frame_jobs(video: Video) -> Iterable[_Job]:
    for index, frame in video.frames():
        yield _Job(index, f"{index:06}", frame, {"frame": index, "seconds": round(index / video.fps, 3)})


def _picture_jobs(source: Path, output: Path) -> list[_Job]:
    root, paths = (source, find_files(source)) if source.is_dir() else (source.parent, [source])
    if source.is_dir() and (output / _RESULTS).exists():
        own = [(output / name).resolve() for name in (*_OWN, "labelme")]
        paths = [path for path in paths if not any(map(path.resolve().is_relative_to, own))]
    if not paths:
        raise InputError(f"{source}: holds no pictures")
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    jobs = []
    for number, path in enumerate(paths):
        relative = path.relative_to(root)
        name = relative if stems[str(path.with_suffix("")).casefold()] > 1 else relative.with_suffix("")
        jobs.append(_Job(number, name.as_posix(), path, {"source": relative.as_posix()}))
    return jobs


def _run(
    task: Task, job: _Job, output: OutputFolder, labels: LabelMeWriter | None
) -> tuple[dict[str, Any], np.ndarray]:
    frame = read_image(job.source) if isinstance(job.source, Path) else job.source
    result = task.model(frame)
    prediction = task.describe(frame, result)
    record = {"status": result.status, "latency_ms": result.latency_ms}
    if prediction.mask:
        output.write(job.mask_name, prediction.mask)
        record["mask"] = job.mask_name
    if labels:
        labels.add(job.number, job.name.replace("/", "_"), frame, result)
    if isinstance(job.source, Path):
        output.write(job.overlay_name, encode_image(job.overlay_name, prediction.overlay))
    return record | prediction.record, prediction.overlay
