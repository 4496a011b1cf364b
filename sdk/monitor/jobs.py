"""Which job a camera has."""

from __future__ import annotations

from typing import Any

from runtime.errors import InputError
from runtime.folder import read_manifest
from sdk.monitor.belt.job import BeltJob
from sdk.monitor.config import CameraConfig
from sdk.monitor.face.job import FaceJob
from sdk.monitor.job import Job

# By the model's task: the job, and the name of its table in the config.
JOBS: dict[str, tuple[type[Job[Any]], str]] = {"inspector": (BeltJob, "belt"), "segmenter": (FaceJob, "face")}


def job_type(config: CameraConfig) -> type[Job[Any]]:
    task = read_manifest(config.model, *JOBS).task
    job, own_table = JOBS[task]
    for _, table in JOBS.values():
        if table != own_table and getattr(config, table):
            raise InputError(f"camera {config.name}: [camera.{table}] does not fit its model, a {task}")
    return job
