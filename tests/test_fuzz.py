"""Whatever a file holds, each reader that we wrote gives a result or an error that names the file."""

import contextlib
import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runtime import CoalEdgeError, Segmenter
from runtime.folder import read_manifest
from runtime.media.images import encode_image, encode_mask, read_image, write_image
from sdk.monitor.config import load_config
from train.datasets.class_choice import decide_classes
from train.datasets.classes import LabelCounts
from train.datasets.discovery import find_photos
from train.datasets.formats.masks import read_mask
from train.inspection.frames import read_region

FIXTURE = Path(__file__).parent / "fixtures" / "format-1" / "face"
many = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
values = st.recursive(
    scalars | st.sampled_from(["../x", 10**9, -1]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)

LABELME = {
    "imagePath": "a.png",
    "imageData": None,
    "imageWidth": 8,
    "imageHeight": 6,
    "shapes": [{"label": "coal", "shape_type": kind, "points": [[1, 1], [5, 4]]} for kind in ("rectangle", "circle")],
}
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 6}],
    "categories": [{"id": 1, "name": "coal"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "segmentation": outline}
        for outline in ([[0, 0, 5, 0, 5, 5]], {"size": [6, 8], "counts": [8, 40]}, {"size": [6, 8], "counts": "8X1"})
    ],
}


def places(node):
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def mutated(document, data):
    """`document` with one value changed or gone."""
    document = copy.deepcopy(document)
    spots = list(places(document))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(values)
    else:
        del node[key]
    return document


@contextlib.contextmanager
def result_or_error_naming(text):
    try:
        yield
    except CoalEdgeError as error:
        assert str(text) in str(error)


@pytest.mark.parametrize("document", [LABELME, COCO])
@many
@given(data=st.data())
def test_annotations(tmp_path, document, data):
    write_image(tmp_path / "a.png", np.zeros((6, 8), np.uint8))
    (tmp_path / "a.json").write_text(json.dumps(mutated(document, data)))
    with result_or_error_naming(tmp_path):
        found = find_photos(tmp_path)
        assert all("a.json" in problem for problem in found.problems)
        assert all(photo.read()[1].pixels.shape == (6, 8) for photo in found.photos)


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("name", ["mask.png", "a.png", "a.jpg", "a.bmp", "a.tif", "a.webp"])
@many
@given(changes=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_pictures_and_masks(tmp_path, name, changes):
    path, mask = tmp_path / name, np.eye(12, dtype=np.uint8)
    path.write_bytes(
        encode_mask(mask, [[0, 0, 0], [9, 9, 0]]) if name == "mask.png" else encode_image(path, np.dstack([mask] * 3))
    )
    content = bytearray(path.read_bytes())
    for place, value in changes:
        content[place % len(content)] = value
    path.write_bytes(content)
    with result_or_error_naming(path):
        assert read_image(path).dtype == np.uint8
        assert read_mask(path).pixels.ndim == 2


@many
@given(data=st.data())
def test_manifests(tmp_path, data):
    model = shutil.copytree(FIXTURE, tmp_path / "face", dirs_exist_ok=True)
    (model / "manifest.json").write_text(
        json.dumps(mutated(json.loads((FIXTURE / "manifest.json").read_bytes()), data))
    )
    with result_or_error_naming(model), Segmenter(model, "cpu", "fp32", 1) as segmenter:
        assert segmenter.manifest == read_manifest(FIXTURE)


@many
@given(data=st.data())
def test_configs(tmp_path, data):
    lines = (
        (Path(__file__).parents[1] / "docs" / "config.md")
        .read_text("utf-8")
        .split("```toml")[1]
        .split("```")[0]
        .splitlines()
    )
    number = data.draw(st.integers(0, len(lines) - 1))
    value = data.draw(
        values.map(json.dumps) | st.sampled_from(["nan", "inf", "'~nobody/x'", "1979-05-27", '"\\u0000"'])
    )
    lines[number] = f"{lines[number].partition('=')[0]}= {value}"
    (path := tmp_path / "site.toml").write_text("\n".join(lines), encoding="utf-8")
    with result_or_error_naming(path):
        assert load_config(path).camera


@many
@given(st.text("0123456789,.- x", max_size=24))
def test_regions(text):
    with result_or_error_naming("region"):
        assert len(read_region(text, 640, 360)) >= 3


@many
@given(st.lists(st.text("ab01#=f 煤", max_size=9), max_size=4))
def test_class_lists(tmp_path, names):
    write_image(tmp_path / "a.png", np.eye(4, dtype=np.uint8))
    tally = LabelCounts()
    tally.add(read_mask(tmp_path / "a.png"), tmp_path / "a.png")
    with result_or_error_naming(""):
        classes = decide_classes(tally, names)
        assert len(set(classes.names)) == len(classes.colours) >= 2
