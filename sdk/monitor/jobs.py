"""Which job a camera has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from runtime.errors import InputError
from runtime.folder import read_manifest
from sdk.monitor.belt.inspector_job import InspectorJob
from sdk.monitor.belt.roles import shows_a_belt
from sdk.monitor.belt.segmenter_job import SegmenterJob
from sdk.monitor.config import CameraConfig, FaceConfig
from sdk.monitor.face.job import FaceJob
from sdk.monitor.job import Job
from sdk.monitor.no_model import NoModelJob


class _Row(NamedTuple):
    job: type[Job[Any]]
    task: str  # of the camera's model
    tables: tuple[str, ...]  # of the config that it heeds
    suits: Callable[[list[str]], bool] = lambda classes: True  # for a camera that has no table


def _is_of_a_belt(classes: list[str]) -> bool:
    face = FaceConfig()
    return shows_a_belt(classes) and not {*face.coal, *face.rock} <= {name.casefold() for name in classes}


# The first that fits is taken.
JOBS = (
    _Row(InspectorJob, "inspector", ("belt", "profile")),
    _Row(SegmenterJob, "segmenter", ("belt", "profile"), _is_of_a_belt),
    _Row(FaceJob, "segmenter", ("face",)),
)


def job_type(config: CameraConfig) -> type[Job[Any]]:
    if not config.model:
        return NoModelJob
    manifest = read_manifest(config.model, *dict.fromkeys(row.task for row in JOBS))
    given = {table for row in JOBS for table in row.tables if getattr(config, table)}
    for row in JOBS:
        if row.task == manifest.task and given <= {*row.tables} and (given or row.suits(manifest.classes)):
            _check_second_model(config, wanted=len(row.job.model_types) > 1)
            return row.job
    tables = " with ".join(f"[camera.{table}]" for table in sorted(given))
    raise InputError(f"camera {config.name}: {tables} does not fit its model, a {manifest.task}")


def _check_second_model(config: CameraConfig, wanted: bool) -> None:
    if not (profile := config.profile):
        return
    if wanted and not profile.model:
        raise InputError(f"camera {config.name}: beside an inspector, give profile.model, the segmenter's folder")
    if not wanted and (keys := sorted({"model", "fps"} & profile.model_fields_set)):
        raise InputError(f"camera {config.name}: profile.{keys[0]} is only for a segmenter beside an inspector")
