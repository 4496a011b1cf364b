"""Writing into a model folder so that a kill, a power cut or a full disk cannot damage it."""

from __future__ import annotations

import os
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from runtime.folder import BUILDS, MANIFEST, RECORD, Build, Manifest, hash_files, seal


def write_durably(directory: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with (directory / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def write_folder(directory: Path, manifest: Manifest, files: dict[str, bytes]) -> Manifest:
    manifest = replace(manifest, files=hash_files(files))
    write_durably(directory, files | {MANIFEST: seal(manifest)})
    return manifest


def publish(model: Path, build: Build, files: dict[str, bytes]) -> Build:
    """Make `builds/<key>/` appear, whole, by one rename. The runtime does not look at names that start with a dot."""
    build = replace(build, files=hash_files(files))
    builds = model / BUILDS
    builds.mkdir(exist_ok=True)
    with FileLock(builds / ".lock"):
        staged = builds / f".staged-{uuid.uuid4().hex}"
        try:
            staged.mkdir()
            write_durably(staged, files | {RECORD: seal(build)})
            if (builds / build.key).exists():
                (builds / build.key).rename(f"{staged}-replaced")
            staged.rename(builds / build.key)
        finally:
            for leftover in builds.glob(".staged-*"):
                shutil.rmtree(leftover, ignore_errors=True)
    return build
