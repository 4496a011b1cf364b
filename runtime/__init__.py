"""What control software embeds. It needs NumPy, OpenCV and a back end's own library, and never torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runtime.errors import BackendError, CheckError, CoalEdgeError, InputError, ModelError

if TYPE_CHECKING:
    from runtime.classifier import Classification, Classifier
    from runtime.frames import UNKNOWN
    from runtime.inspector import Inspection, Inspector
    from runtime.segmenter import Segmentation, Segmenter

__all__ = [
    "UNKNOWN",
    "BackendError",
    "CheckError",
    "Classification",
    "Classifier",
    "CoalEdgeError",
    "InputError",
    "Inspection",
    "Inspector",
    "ModelError",
    "Segmentation",
    "Segmenter",
]


def __getattr__(name: str) -> Any:
    """The models load NumPy and OpenCV on first use, so that `--help` and `doctor` can run without those."""
    for module in ("frames", "segmenter", "inspector", "classifier") if name in __all__ else ():
        if hasattr(home := import_module(f"runtime.{module}"), name):
            return getattr(home, name)
    raise AttributeError(f"module 'runtime' has no attribute {name!r}")
