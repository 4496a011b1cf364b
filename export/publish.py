"""Writing into a model folder so that a kill, a power cut or a full disk cannot damage it."""

from __future__ import annotations

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from runtime.errors import InputError
from runtime.files import write_whole
from runtime.folder import BUILD_FILES, BUILDS, MANIFEST, RECORD, REPLACED, Build, Manifest, hash_files, seal


def _write_files(directory: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        write_whole(directory / name, content)


def write_folder(directory: Path, manifest: Manifest, files: dict[str, bytes]) -> Manifest:
    manifest = replace(manifest, files=hash_files(files))
    _write_files(directory, files | {MANIFEST: seal(manifest)})
    return manifest


def publish(model: Path, build: Build, files: dict[str, bytes]) -> Build:
    """Make `builds/<key>/` appear, whole, by one rename. The runtime does not look at names that start with a dot."""
    build = replace(build, files=hash_files(files))
    builds = model / BUILDS
    builds.mkdir(exist_ok=True)
    with FileLock(builds / ".lock"):
        staged = builds / f".staged-{uuid.uuid4().hex}"
        published, replaced = builds / build.key, builds / f"{build.key}{REPLACED}"
        if others := sorted(path for path in published.glob("*") if path.name not in BUILD_FILES):
            raise InputError(f"{others[0]}: is no part of the build that it is in, and would be lost with it; move it")
        try:
            staged.mkdir()
            _write_files(staged, files | {RECORD: seal(build)})
            # Wherever this is cut short, one whole build is there under a name that the runtime reads.
            if published.exists():
                _hide(replaced)
                published.rename(replaced)
            staged.rename(published)
            _hide(replaced)
        finally:
            for leftover in builds.glob(".staged-*"):
                shutil.rmtree(leftover, ignore_errors=True)
    return build


def _hide(directory: Path) -> None:
    """Deleting takes many steps, so a folder first gets a name that nothing reads."""
    if directory.exists():
        directory.rename(directory.with_name(f".staged-{uuid.uuid4().hex}"))
