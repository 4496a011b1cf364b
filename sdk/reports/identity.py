"""Which model a report is about, and where and when it was tried."""

from __future__ import annotations

import socket
from datetime import datetime
from pathlib import Path

from runtime.backends.cpu import cpu_name
from runtime.model import Model


def device_of(model: Model) -> str:
    return (model.build.gpu or "an RTX card") if model.build.is_engine else cpu_name()


def identity(model: Model | Path, length: str) -> dict[str, str]:
    """A path is for a model that could not be opened. `length` says how much was tried."""
    if isinstance(model, Path):
        facts = {"Model": str(model.absolute()), "Machine": socket.gethostname()}
    else:
        manifest = model.manifest
        network = f"{manifest.arch} {manifest.task}, {manifest.width}x{manifest.height}"
        facts = {
            "Model": f"{model.folder.path.absolute()} ({network})",
            "Build": f"{model.build.key} ({model.precision} on {model.backend})",
            "Machine": f"{socket.gethostname()}, {device_of(model)}",
        }
    return facts | {"Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}", "Length": length}
