"""An inspector's accuracy: how it ranks frames and pixels, and what it does at its threshold."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from runtime import InputError, Inspector
from runtime.media.images import read_image
from runtime.media.overlays import inspection_overlay
from runtime.media.parallel import read_all, refuse
from runtime.media.sheets import caption, sheet, tile
from runtime.metrics import RocCurve, wilson_interval
from runtime.sensitivity.summary import catch_table, describe_catches
from sdk.reports.identity import identity
from sdk.reports.render import Heading, Section, Table, plot, text_table, write_report
from train.datasets.mvtec import Case, scoring_cases

_WORST = 8
_TRIAL_FRAMES = 50
# Pixels are counted by their heat's top 16 bits, so memory does not grow with the data set.
_LEVELS = 2**15
_IN_WORDS = {
    "threshold": "Threshold: a frame that scores more alarms",
    "recall": "Share of the objects caught (recall)",
    "false_alarm_rate": "Share of the normal frames that alarm",
    "false_alarm_interval": "The same, with 95 % confidence",
    "false_alarm_rate_asked": "The share that training aimed for",
    "located": "Share of the catches whose box touches the object",
    "auroc": "Chance that an object outscores a normal frame (AUROC)",
    "ap": "Average precision",
    "f1": "F1 score",
    "pixel_auroc": "AUROC of the pixels",
    "pixel_ap": "Average precision of the pixels",
}


def evaluate_inspector(model: Inspector, data: Path, report: Path | None = None) -> tuple[dict[str, Any], list[str]]:
    cases, rows = scoring_cases(data), []
    pixels = np.zeros((2, _LEVELS))
    problems: list[str] = []
    progress = tqdm(cases, unit="frame", leave=False, disable=None)
    for _, (row, counts) in read_all(lambda case: _judge(model, case), progress, problems):
        rows.append(row)
        pixels += counts
    refuse(problems)
    scores, located = np.array(rows).T
    # A frame that could not be judged stops the belt too, but it is neither a detection nor a false alarm.
    anomalies, judged = np.array([case.is_anomaly for case in cases]), np.isfinite(scores)
    alarms = judged & (scores > model.threshold)
    images, by_pixel = RocCurve(scores[judged], anomalies[judged]), RocCurve(np.arange(_LEVELS), pixels[1], pixels[0])
    false_alarms, normals = int(np.sum(alarms & ~anomalies)), int(np.sum(~anomalies & judged))
    figures: dict[str, Any] = detection_metrics(scores, anomalies, alarms) | {
        "false_alarm_rate": _share(alarms[~anomalies & judged]),
        "false_alarm_interval": [round(bound, 4) for bound in wilson_interval(false_alarms, normals)],
        "false_alarm_rate_asked": model.manifest.training["false_alarm_rate"],
        "pixel_auroc": by_pixel.auroc,
        "pixel_ap": by_pixel.average_precision,
        "located": _share(located[alarms & ~np.isnan(located)]),
        "threshold": model.threshold,
        "normal_frames": int(np.sum(~anomalies)),
        "fault_frames": int(anomalies.sum()),
        "unjudged": int(np.sum(~judged)),
        "unjudged_faults": int(np.sum(~judged & anomalies)),
        "backend": model.backend,
        "precision": model.precision,
    }
    figures |= {"caught": int(np.sum(alarms & anomalies)), "false_alarms": false_alarms}
    summary: Table = [("figure", "value"), *((words, figures[key]) for key, words in _IN_WORDS.items())]
    normal = [case.path for case in cases if not case.is_anomaly]
    trial, normal_scores = model.try_on_frames(map(read_image, normal[:: 1 + len(normal) // _TRIAL_FRAMES]))
    blindness, catches = trial.blindness(model.threshold, normal_scores), catch_table(trial, model.threshold)
    verdict = [f"FAILED. This model is blind: {blindness}."] if blindness else []
    verdict += [_decisions(figures, normals), *describe_catches(trial, model.threshold)]
    if not judged.all():
        verdict.append(f"{figures['unjudged']} of {len(cases)} frames could not be judged, and count as no detection.")
    heading = Heading(
        "Evaluation of an inspector", verdict, identity(model, f"{len(cases)} frames of {data.absolute()}")
    )
    figures |= {"passed": not blindness, "blind": blindness, "test_objects_caught": trial.share_caught(model.threshold)}
    figures["test_objects"] = {str(piece): share for piece, share in trial.caught(model.threshold).items()}
    kinds = np.array([case.kind for case in cases])
    picks = {str(kind): (kinds == kind) | ~anomalies for kind in np.unique(kinds[anomalies])}
    figures["classes"] = {kind: detection_metrics(scores[p], anomalies[p], alarms[p]) for kind, p in picks.items()}
    by_class: Table = [
        ("fault", "AUROC", "AP", "F1", "recall"),
        *((kind, *own.values()) for kind, own in figures["classes"].items()),
    ]
    if report:
        order = np.argsort(scores, kind="stable")
        worst = [*order[anomalies[order]][:_WORST], *order[~anomalies[order]][::-1][: _WORST // 2]]
        pictures = {"roc": _roc(images), "worst": sheet([_tile(model, cases[index]) for index in worst], 4)}
        legend = "The faults that scored lowest, outlined in yellow, then the normal frames that scored highest."
        sections = [Section("Test objects", "The share that is caught, when drawn on the normal frames.", catches)]
        sections += [Section("Summary", table=summary), Section("By kind", table=by_class)]
        sections += [Section("ROC", picture=pictures["roc"]), Section("Worst", legend, picture=pictures["worst"])]
        write_report(report, heading, sections, **pictures)
    return figures, [*heading.lines, *text_table(catches), "", *text_table(summary), "", *text_table(by_class)]


def _decisions(figures: dict[str, Any], normals: int) -> str:
    objects, missed = figures["fault_frames"], figures["fault_frames"] - figures["caught"]
    if not objects:
        catches = "No frame with a real object was given"
    else:
        catches = f"{missed} of {objects} objects were missed" if missed else f"All {objects} objects were caught"
    return f"{catches}, and {figures['false_alarms']} of {normals} normal frames raised a false alarm."


def detection_metrics(scores: np.ndarray, anomalies: np.ndarray, alarms: np.ndarray) -> dict[str, Any]:
    judged = np.isfinite(scores)
    ranking = RocCurve(scores[judged], anomalies[judged])
    f1 = float(2 * np.sum(alarms & anomalies) / (alarms.sum() + anomalies.sum())) if anomalies.any() else math.nan
    return {"auroc": ranking.auroc, "ap": ranking.average_precision, "f1": f1, "recall": _share(alarms[anomalies])}


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if flags.size else math.nan


def _truth(case: Case, frame: np.ndarray) -> np.ndarray | None:
    if case.mask is None:
        return None if case.is_anomaly else np.zeros(frame.shape[:2], bool)
    mask = np.atleast_3d(read_image(case.mask)).max(2)
    if mask.shape != frame.shape[:2]:
        raise InputError(f"{case.mask}: is not the size of {case.path.name}")
    return mask > mask.max() // 2  # 0/1, 0/255 and soft edges alike


def _judge(model: Inspector, case: Case) -> tuple[tuple[float, float], np.ndarray]:
    """The score, whether a box touches the fault, and the counts of normal and faulty pixels by heat."""
    frame = read_image(case.path)
    result, truth = model(frame), _truth(case, frame)
    if truth is None or result.status != "ok":
        return (result.score, math.nan), np.zeros((2, _LEVELS))
    levels = (np.abs(result.heatmap).view(np.uint32) >> 16) + truth * np.uint32(_LEVELS)
    located = any(truth[y1:y2, x1:x2].any() for x1, y1, x2, y2 in result.boxes) if truth.any() else math.nan
    return (result.score, located), np.bincount(levels.ravel(), minlength=2 * _LEVELS).reshape(2, -1)


def _roc(ranking: RocCurve) -> np.ndarray:
    x, y = (counts / max(counts[-1], 1) for counts in (ranking.false_alarms, ranking.hits))
    return plot(lambda axes: axes.plot(x, y), xlabel="false-alarm rate", ylabel="recall")


def _tile(model: Inspector, case: Case) -> np.ndarray:
    frame = read_image(case.path)
    result, truth = model(frame), _truth(case, frame)
    picture = inspection_overlay(frame, result, model.region)
    if truth is not None:
        contours, _ = cv2.findContours(truth.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, contours, -1, (0, 255, 255), 1 + frame.shape[1] // 640)
    return caption(tile(picture), f"{result.score:.2f} {case.kind}/{case.path.stem}")
