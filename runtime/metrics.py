"""Figures of merit for masks and for anomaly scores."""

from __future__ import annotations

import math
from functools import reduce

import cv2
import numpy as np

from runtime.frames import UNKNOWN


class Confusion:
    """Pixels by true class (rows) and answer (columns). The last column is "unknown", which counts as wrong."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, classes + 1), np.int64)

    def add(self, truth: np.ndarray, answer: np.ndarray) -> Confusion:
        classes = len(self.counts)
        (truths, answers), lengths = runs_of(truth, answer)
        cells = np.minimum(truths.astype(np.intp), classes) * 256 + answers
        table = np.bincount(cells, lengths, (classes + 1) * 256).reshape(-1, 256)
        self.counts += table[:classes, [*range(classes), UNKNOWN]].astype(np.int64)
        return self

    @property
    def iou(self) -> np.ndarray:
        """By class; NaN for a class that is in neither the labels nor the answers."""
        hits = self.counts.diagonal()
        union = self.counts.sum(1) + self.counts.sum(0)[:-1] - hits
        return np.where(union > 0, hits / np.maximum(union, 1), np.nan)

    @property
    def miou(self) -> float:
        return float(np.nanmean(self.iou)) if self.counts.any() else math.nan

    @property
    def pixel_accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum()) if self.counts.any() else math.nan


def boundary_error(truth: np.ndarray, answer: np.ndarray) -> float:
    """The mean distance in pixels from each mask's class boundaries to the other's; NaN if either has none."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    scored = cv2.dilate(truth, cross) != UNKNOWN
    first, second = ((cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, cross) > 0) & scored for mask in (truth, answer))
    if not first.any() or not second.any():
        return math.nan
    left, top, width, height = cv2.boundingRect((first | second).view(np.uint8))
    first, second = (edges[top : top + height, left : left + width] for edges in (first, second))
    distances = (
        cv2.distanceTransform((~there).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[here].mean()
        for here, there in ((first, second), (second, first))
    )
    return float(sum(distances) / 2)


class RocCurve:
    """How well scores put faults above normal cases. `anomalies` and `normals` count the cases at each score."""

    def __init__(self, scores: np.ndarray, anomalies: np.ndarray, normals: np.ndarray | None = None) -> None:
        anomalies = np.asarray(anomalies, np.float64)
        _, levels = np.unique(-np.asarray(scores, np.float64), return_inverse=True)
        self.hits = np.r_[0, np.bincount(levels, anomalies).cumsum()]
        self.false_alarms = np.r_[0, np.bincount(levels, 1 - anomalies if normals is None else normals).cumsum()]

    @property
    def auroc(self) -> float:
        pairs = self.hits[-1] * self.false_alarms[-1]
        area = np.diff(self.false_alarms) @ (self.hits[1:] + self.hits[:-1]) / 2
        return float(area / pairs) if pairs else math.nan

    @property
    def average_precision(self) -> float:
        precision = self.hits[1:] / np.maximum(self.hits + self.false_alarms, 1e-9)[1:]
        return float(np.diff(self.hits) @ precision / self.hits[-1]) if self.hits[-1] else math.nan


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95 % confidence interval of a share."""
    z = 1.96
    centre, spread = count + z * z / 2, z * math.sqrt(count * (total - count) / max(total, 1) + z * z / 4)
    return max(0.0, (centre - spread) / (total + z * z)), min(1.0, (centre + spread) / (total + z * z))


def runs_of(*masks: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Each mask's values, and the lengths, of the runs over which none changes. There are far fewer than pixels."""
    flats = [mask.ravel() for mask in masks]
    changes = reduce(np.logical_or, (flat[1:] != flat[:-1] for flat in flats))
    starts = np.r_[0, 1 + np.flatnonzero(changes)]
    return [flat[starts] for flat in flats], np.diff(starts, append=flats[0].size)


def count_values(mask: np.ndarray) -> list[int]:
    (values,), lengths = runs_of(mask)
    return np.bincount(values, lengths, 256).astype(np.int64).tolist()
