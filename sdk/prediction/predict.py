"""Running a model over a picture, a folder or a video, and writing what it sees."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from runtime import InputError, Segmenter
from runtime.media.images import IMAGE_SUFFIXES, encode_image, find_files, read_image
from runtime.media.parallel import read_ahead
from runtime.media.video import VIDEO_SUFFIXES, Video, VideoWriter
from runtime.model import Model
from runtime.output_folder import OutputFolder
from runtime.strict_json import to_json
from sdk.prediction.labelme import LabelMeWriter
from sdk.tasks import Task, task_of

if TYPE_CHECKING:
    from sdk.monitor.config import CameraConfig

_RESULTS = "results.jsonl"
_FILM = "overlay.mp4"
_OWN = ("masks", "overlays", _FILM)


@dataclass(frozen=True)
class _Job:
    number: int
    name: str  # of the output files, without a suffix
    source: Path | np.ndarray | None  # None for a frame in a damaged stretch
    origin: dict[str, Any]

    @property
    def mask_name(self) -> str:
        return f"masks/{self.name}.png"

    @property
    def overlay_name(self) -> str:
        return f"overlays/{self.name}.jpg"


@dataclass
class _Summary:
    statuses: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    damaged: list[dict[str, Any]] = field(default_factory=list)
    alarms: int = 0


def predict(
    model: Model, source: Path, output: Path, labelme: bool = False, camera: CameraConfig | None = None
) -> dict[str, Any]:
    """A file that cannot be read is listed under `errors`, and does not stop the rest.

    Each video in a folder gets a folder of its own name in `output`. `camera` says how a belt is to be measured.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if labelme and not isinstance(model, Segmenter):
        raise InputError("--labelme needs a segmenter")
    task, summary = task_of(model), _Summary()
    if camera:
        task.heed(camera)
    if source.is_file() and source.suffix.lower() not in IMAGE_SUFFIXES:
        _predict_video(task, source, output, labelme, summary)
    else:
        pictures, videos = _picture_jobs(source, output), _videos_in(source, output)
        if not pictures and not videos:
            raise InputError(f"{source}: holds no pictures or videos")
        if pictures:
            _run_all(task, pictures, len(pictures), _open_output(source, output, pictures), labelme, summary)
        for path in videos:
            try:
                _predict_video(task, path, output / path.relative_to(source), labelme, summary)
            except InputError as error:
                summary.errors.append(str(error))
    figures = {"output": output, "frames": summary.statuses.total(), **vars(summary)}
    return {name: value for name, value in figures.items() if name != "alarms" or "alarm" in task.when_unreadable}


def _videos_in(source: Path, output: Path) -> list[Path]:
    videos = find_files(source, VIDEO_SUFFIXES) if source.is_dir() else []
    return [path for path in videos if not (path.name == _FILM and path.resolve().is_relative_to(output.resolve()))]


def _predict_video(task: Task, path: Path, output: Path, labelme: bool, summary: _Summary) -> None:
    video, folder = Video(path), _open_output(path, output, None)
    with folder.growing(_FILM) as place, closing(VideoWriter(place, video.fps)) as film:
        _run_all(task, _frame_jobs(video), video.frame_count, folder, labelme, summary, film)
    for first, end in video.damaged:
        summary.damaged.append({"video": path, "from_seconds": first / video.fps, "to_seconds": end / video.fps})


def _run_all(
    task: Task,
    jobs: Iterable[_Job],
    total: int,
    folder: OutputFolder,
    labelme: bool,
    summary: _Summary,
    film: VideoWriter | None = None,
) -> None:
    with ExitStack() as stack:
        labels = (
            stack.enter_context(closing(LabelMeWriter(folder.path / "labelme", task.model.classes)))
            if labelme
            else None
        )
        results = stack.enter_context(folder.growing(_RESULTS))
        lines = stack.enter_context(results.open("w", buffering=1, encoding="utf-8"))
        done = stack.enter_context(closing(read_ahead(lambda job: _run(task, job, folder, labels), jobs)))
        for job, future in tqdm(done, total=total, unit="frame", leave=False, disable=None):
            try:
                record, overlay = future.result()
                if film and overlay is not None:
                    film.write(overlay)
            except InputError as error:
                summary.errors.append(str(error))
                record = {"status": "unreadable", "error": str(error), **task.when_unreadable}
            summary.statuses[record["status"]] += 1
            summary.alarms += record.get("alarm", False)
            lines.write(to_json(job.origin | record) + "\n")


def _open_output(source: Path, output: Path, pictures: list[_Job] | None) -> OutputFolder:
    """An earlier prediction may be written over. Masks that were corrected, or a data set's, may not."""
    folder = OutputFolder(output)
    for own in (output / name for name in _OWN):
        if own.exists() and (not (output / _RESULTS).exists() or source.resolve().is_relative_to(own.resolve())):
            raise InputError(f"{own}: exists, and would be written over; choose another place with -o")
    if pictures is None:
        folder.check([_RESULTS, _FILM, *(f"masks/{path.name}" for path in output.glob(f"masks/{'[0-9]' * 6}.png"))])
    else:
        folder.check([_RESULTS, *(name for job in pictures for name in (job.mask_name, job.overlay_name))])
    return folder


def _frame_jobs(video: Video) -> Iterable[_Job]:
    def job(index: int, frame: np.ndarray | None) -> _Job:
        return _Job(index, f"{index:06}", frame, {"frame": index, "seconds": round(index / video.fps, 3)})

    following = 0
    for index, frame in video.frames():
        yield from (job(lost, None) for lost in range(following, min(index, following + video.frame_count)))
        yield job(index, frame)
        following = index + 1
    if video.damaged:
        yield from (job(lost, None) for lost in range(following, video.damaged[-1].end))


def _picture_jobs(source: Path, output: Path) -> list[_Job]:
    root, paths = (source, find_files(source)) if source.is_dir() else (source.parent, [source])
    if source.is_dir() and (output / _RESULTS).exists():
        own = [(output / name).resolve() for name in (*_OWN, "labelme")]
        paths = [path for path in paths if not any(map(path.resolve().is_relative_to, own))]
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    jobs = []
    for number, path in enumerate(paths):
        relative = path.relative_to(root)
        name = relative if stems[str(path.with_suffix("")).casefold()] > 1 else relative.with_suffix("")
        jobs.append(_Job(number, name.as_posix(), path, {"source": relative.as_posix()}))
    return jobs


def _run(
    task: Task, job: _Job, output: OutputFolder, labels: LabelMeWriter | None
) -> tuple[dict[str, Any], np.ndarray | None]:
    if job.source is None:
        return {"status": "damaged", **task.when_unreadable}, None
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
