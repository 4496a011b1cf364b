"""What control software embeds. It needs NumPy, OpenCV and a back end's own library, and never torch."""

from runtime.classifier import Classification, Classifier
from runtime.errors import BackendError, CheckError, CoalEdgeError, InputError, ModelError
from runtime.inspector import Inspection, Inspector
from runtime.segmenter import UNKNOWN, Segmentation, Segmenter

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
