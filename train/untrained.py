"""Networks with random weights, to time before any is trained."""

from __future__ import annotations

from pkgutil import resolve_name

from torch import nn

from runtime.folder import Manifest
from train.segmentation.graph import SegmenterGraph, create_segmenter
from train.settings import INSPECTORS


def _segmenter(arch: str, width: int, height: int) -> nn.Module:
    return SegmenterGraph(create_segmenter(arch, 3, 3))


def _inspector(arch: str, width: int, height: int) -> nn.Module:
    return resolve_name(INSPECTORS[arch]).load_graph(Manifest("inspector", arch, width, height, 3, {}), None)


UNTRAINED = {"segmenter": _segmenter, "inspector": _inspector}
