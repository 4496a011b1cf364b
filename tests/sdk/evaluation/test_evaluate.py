import shutil
import socket

import numpy as np
import pytest
from sklearn import metrics

from commands import report, run
from runtime import Inspector, Segmenter
from runtime.media.images import encode_mask, find_files, read_image, write_image
from sdk.reports.render import Heading, Section, format_cell, write_report
from train.augment.conditions import CONDITIONS
from train.datasets.classes import voc_colour


def evaluate(model, data, *options):
    return report("coal-run", "evaluate", model, data, "--backend", "cpu", *options)


def test_a_segmenters_figures_and_report(segmenter, faces, tmp_path):
    figures, model = evaluate(segmenter, faces, "-o", tmp_path), Segmenter(segmenter, "cpu")
    truth = np.ravel([read_image(path) for path in find_files(faces / "val" / "masks")])
    answer = np.ravel([model(read_image(path)).mask for path in find_files(faces / "val" / "images")])
    assert figures["miou"] == pytest.approx(metrics.jaccard_score(truth, answer, average="macro"))
    assert (figures["split"], list(figures["conditions"])) == ("val", list(CONDITIONS))
    assert "data:image/png" in (tmp_path / "report.html").read_text()


def test_classes_listed_in_another_order_are_read_by_name(segmenter, faces, tmp_path):
    data = shutil.copytree(faces / "val", tmp_path / "other")
    for path in find_files(data / "masks"):
        write_image(path, 2 - read_image(path))
    (data / "classes.txt").write_text("shadow\nrock\ncoal\n")
    assert evaluate(segmenter, data)["miou"] == evaluate(segmenter, faces)["miou"]


def test_coloured_masks_score_as_index_masks_do(segmenter, faces, tmp_path):
    data = shutil.copytree(faces / "val", tmp_path / "coloured")
    for path in find_files(data / "masks"):
        path.write_bytes(encode_mask(read_image(path), [voc_colour(number) for number in range(3)]))
    assert evaluate(segmenter, data)["miou"] == evaluate(segmenter, faces)["miou"]
    shutil.rmtree(data / "masks")
    run("coal-run", "predict", segmenter, data / "images", "-o", data, "--backend", "cpu")
    assert evaluate(segmenter, data)["miou"] == 1


def test_a_label_that_the_model_lacks_is_named(segmenter, faces, tmp_path):
    data = shutil.copytree(faces / "val", tmp_path / "other")
    write_image(data / "masks" / "000.png", np.full((144, 256), 7, np.uint8))
    assert "000.png: has the label 7" in run("coal-run", "evaluate", segmenter, data, "--backend", "cpu", code=2).stderr


def test_an_inspectors_figures_and_report(inspector, belt, tmp_path):
    figures, model = evaluate(inspector, belt, "-o", tmp_path), Inspector(inspector, "cpu")
    paths = find_files(belt / "test")
    results, faults = [model(read_image(path)) for path in paths], [path.parent.name != "good" for path in paths]
    alarms = [result.alarm for result in results]
    assert figures["auroc"] == pytest.approx(metrics.roc_auc_score(faults, [result.score for result in results]))
    assert figures["f1"] == pytest.approx(metrics.f1_score(faults, alarms))
    assert figures["recall"] == pytest.approx(metrics.recall_score(faults, alarms))
    masks = [belt / "ground_truth" / path.parent.name / f"{path.stem}_mask.png" for path in paths]
    truth = np.ravel([read_image(mask) > 0 if mask.exists() else np.zeros((180, 320), bool) for mask in masks])
    heat = np.ravel([result.heatmap for result in results])
    assert figures["pixel_auroc"] == pytest.approx(metrics.roc_auc_score(truth, heat), abs=0.002)
    assert figures["auroc"] > 0.8
    assert figures["classes"]["plank"]["recall"] == 1
    page, missed = (tmp_path / "report.html").read_text(), sum(faults) - sum(np.logical_and(faults, alarms))
    opening = page[: page.index("<section>")]
    assert (f"{missed} of {sum(faults)} objects were missed" if missed else "objects were caught") in opening
    assert all(fact in opening for fact in (model.build.key, socket.gethostname(), f"{len(paths)} frames", "Date"))
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"report.html", "roc.png", "worst.png"}


def test_normal_frames_alone_give_a_false_alarm_rate(inspector, belt):
    figures = evaluate(inspector, belt / "test" / "good")
    assert (figures["auroc"], figures["normal_frames"]) == (None, 20)
    assert figures["false_alarm_rate"] <= 1 / 20  # one frame, which is the least that this few can show


def test_names_stay_text_in_a_page(tmp_path):
    write_report(
        tmp_path,
        Heading("<script>", ["<script>"] * 2, {"<script>": "<script>"}),
        [Section("<script>", "<script>", [["<script>"], ["<script>"]])],
    )
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_a_blind_inspector_fails_evaluate_and_conformance(inspector, belt, tmp_path):
    assert evaluate(inspector, belt)["passed"]
    options = "--backend", "cpu", "--threshold", 50
    assert "This model is blind" in run("coal-run", "evaluate", inspector, belt, *options, code=1).stdout
    quick = "--seconds", 1, "--fps", 2, "--budget-ms", 5000
    checks = report("coal-run", "conformance", inspector, *options, *quick, code=1)["checks"]
    assert [check["name"] for check in checks if not check["passed"]] == ["test objects"]
    assert report("coal-run", "predict", inspector, belt / "test" / "plank", "-o", tmp_path, *options)["alarms"] == 0


def test_a_small_rate_is_not_printed_as_zero():
    assert [format_cell(value) for value in (1.4e-6, 0.0, 0.25)] == ["1.4e-06", "0.000", "0.250"]
