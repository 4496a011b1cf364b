"""Each tool's export of one scene: rock in the top quarter, coal in the bottom half, and background between."""

import json

import numpy as np
import pytest

from commands import report, run
from runtime.files import write_whole
from runtime.media.images import write_image
from train.datasets.discovery import find_photos

WIDTH, HEIGHT = 400, 200
MASK = np.repeat([2, 0, 1, 1], HEIGHT // 4)[:, None].repeat(WIDTH, 1).astype(np.uint8)
COAL, ROCK = [0, 100, 400, 100, 400, 200, 0, 200], [0, 0, 400, 0, 400, 49, 0, 49]
SHARES = {"background": 0.25, "coal": 0.5, "rock": 0.25}


def write(root, files):
    for name, content in files.items():
        if isinstance(content, str):  # as Notepad saves it
            write_whole(root / name, content.replace("\n", "\r\n").encode("utf-8-sig"))
        else:
            write_image(root / name, np.full((HEIGHT, WIDTH), 90, np.uint8) if content is None else content)
    return root


def yolo_line(number, corners, end=""):
    return f"{number} {' '.join(map(str, np.divide(corners, [WIDTH, HEIGHT] * 4)))}{end}\n"


def coco(coal=(COAL,), rock=(ROCK,), image_id=1, category=lambda number: number, name="a.jpg"):
    annotations = [
        {"image_id": image_id, "category_id": category(n), "segmentation": s} for n, s in ((1, coal), (2, rock))
    ]
    categories = [{"id": 0, "name": "lumps"}, {"id": 1, "name": "coal"}, {"id": 2, "name": "rock"}]
    return json.dumps({"images": [{"id": 1, "file_name": name}], "categories": categories, "annotations": annotations})


LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncoal:61,245,61::\nrock:250,50,83::\n"
POLYGON = '<polygon label="coal" points="0,100;400,100;400,200;0,200" z_order="1"/>'
BRUSH = '<mask label="rock" rle="0, 20000, 400" left="0" top="0" width="400" height="51"/>'
YOLO = yolo_line(0, COAL) + yolo_line(1, ROCK)
EXPORTS = {
    "yolo": {"data.yaml": "names:\n  0: coal\n  1: rock", "images/train/a.jpg": None, "labels/train/a.txt": YOLO},
    "yolo from roboflow": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['coal', 'rock']",
        "train/images/a.b.jpg": None,
        "train/labels/a.b.txt": YOLO,
    },
    "yolo predictions": {"classes.txt": "coal\nrock", "a.jpg": None, "a.txt": YOLO.replace("\n", " 0.9\n")},
    "cvat masks": {
        "labelmap.txt": LABELMAP,
        "JPEGImages/a.jpg": None,
        "SegmentationClass/a.png": np.array([[0, 0, 0], [61, 245, 61], [83, 50, 250]], np.uint8)[MASK],
        "SegmentationObject/a.png": MASK * 7,
    },
    "cvat index masks": {"labelmap.txt": LABELMAP, "JPEGImages/a.jpg": None, "SegmentationClass/a.png": MASK},
    "cvat xml": {
        "annotations.xml": f'<annotations><image name="a.jpg">{POLYGON}{BRUSH}</image></annotations>',
        "images/default/a.jpg": None,
    },
    "cvat video": {
        "annotations.xml": '<annotations><track label="coal"><polygon frame="7" points="0,100;400,100;400,200;0,200"/>'
        '<polygon frame="8" outside="1" points="0,0;1,1;2,0"/></track><track label="rock">'
        '<box frame="7" xtl="0" ytl="0" xbr="400" ybr="49"/></track></annotations>',
        "images/frame_000007.PNG": None,
    },
    "roboflow masks": {
        "train/_classes.csv": "Pixel Value, Class\n0, background\n1, coal\n2, rock\n",
        "train/a_jpg.rf.9f.jpg": None,
        "train/a_jpg.rf.9f_mask.png": MASK,
    },
    "coco with mixed ids": {"a.jpg": None, "a.json": coco(image_id="1", category=float)},
    "coco with flat and paired corners": {"a.jpg": None, "a.json": coco(COAL, np.reshape(ROCK, (4, 2)).tolist())},
    "coco from a web tool": {
        "images/a b.jpg": None,
        "annotations/instances_default.json": coco(name="C:\\upload\\3\\a%20b.jpg"),
        "annotations/captions_default.json": '{"annotations": [{"caption": "coal"}]}',
    },
}


@pytest.mark.parametrize("files", EXPORTS.values(), ids=EXPORTS)
def test_an_export_is_read_as_its_tool_means_it(tmp_path, files):
    figures = report("coal-train", "check", write(tmp_path / "data", files), "--sheet", tmp_path / "sheet.png")
    assert figures["class_shares"] == pytest.approx(SHARES, abs=0.01)
    assert list(figures["class_shares"]) == list(SHARES)


@pytest.mark.parametrize(
    "files",
    [
        {"images/a.jpg": None, "labels/a.txt": "0 0.5 0.5 0.2 0.2"},
        {"a.jpg": None, "a.json": coco([], []).replace('"segmentation"', '"bbox": [1, 1, 9, 9], "segmentation"')},
        {"a.jpg": None, "a.xml": "<annotation><object><bndbox/></object></annotation>"},
        {"a.jpg": None, "a.xml": '<annotations><image name="a.jpg"><box label="coal"/></image></annotations>'},
    ],
    ids=["yolo", "coco", "voc", "cvat"],
)
def test_boxes_alone_are_named(tmp_path, files):
    assert (
        "only boxes"
        in run("coal-train", "segmenter", write(tmp_path / "data", files), "-o", tmp_path / "m", code=2).stderr
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0 0 400 0 400 200", "shares of the picture"),
        (yolo_line(5, COAL), "class 5"),
        (YOLO + "0 .5 .5 .1 .1", "a box"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    data = write(tmp_path / "data", EXPORTS["yolo"] | {"labels/train/a.txt": line})
    assert cause in report("coal-train", "check", data, "--sheet", tmp_path / "s.png", code=1)["problems"][0]


def test_yolos_splits_come_from_its_yaml_and_an_empty_file_is_background(tmp_path):
    files = {
        "data.yaml": "path: /elsewhere\ntrain: /elsewhere/images/monday\nval: list.txt\nnames: [no]",
        "list.txt": "./images/b/b.jpg",
    }
    files |= {
        "images/monday/a.jpg": None,
        "images/b/b.jpg": None,
        "labels/monday/a.txt": yolo_line(0, COAL),
        "labels/b/b.txt": "",
    }
    photos = find_photos(write(tmp_path, files)).photos
    assert [(photo.split, list(photo.read()[1].counts)) for photo in photos] == [
        ("val", ["__unlabelled__"]),
        ("train", ["__unlabelled__", "no"]),
    ]


def test_a_rotated_cvat_ellipse_turns_clockwise(tmp_path):
    ellipse = '<ellipse label="coal" cx="200" cy="100" rx="90" ry="10" rotation="45"/>'
    files = {"a.jpg": None, "a.xml": f'<annotations><image name="a.jpg">{ellipse}</image></annotations>'}
    pixels = find_photos(write(tmp_path, files)).photos[0].read()[1].pixels
    assert (pixels[150, 250], pixels[50, 250]) == (1, 0)


@pytest.mark.parametrize(
    ("export", "name", "text"),
    [("cvat masks", "labelmap.txt", "rock:250;50;83::"), ("roboflow masks", "train/_classes.csv", "coal,1")],
)
def test_a_bad_line_in_a_list_of_classes_is_named(tmp_path, export, name, text):
    data = write(tmp_path / "data", EXPORTS[export] | {name: text})
    assert f"line 1 is {text!r}" in run("coal-train", "check", data, "--sheet", tmp_path / "s.png", code=2).stderr


def test_the_real_yolo_set(public_data, tmp_path):
    figures = report("coal-train", "check", public_data / "belt-camera", "--sheet", tmp_path / "sheet.png")
    assert (figures["splits"], list(figures["class_shares"])) == ({"train": 266, "val": 47}, ["background", "belt"])
