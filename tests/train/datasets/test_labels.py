import base64
import contextlib
import io
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from commands import report
from runtime import UNKNOWN, InputError
from runtime.files import write_whole
from runtime.media.images import encode_mask, read_image, write_image
from runtime.media.parallel import refuse
from train.datasets.class_choice import decide_classes
from train.datasets.classes import voc_colour
from train.datasets.discovery import find_photos
from train.datasets.duplicates import group_neighbours, hold_out, thumbnail
from train.datasets.formats.coco import decode_runs
from train.datasets.formats.labelme import read_labelme
from train.datasets.survey import survey_photos

PHOTO = np.random.default_rng(0).integers(256, size=(24, 30, 3), dtype=np.uint8)
MASK = np.repeat(np.arange(3, dtype=np.uint8), 10)[None].repeat(24, 0)
VOC = [voc_colour(number) for number in range(3)]


def load(root, given=(), **options):
    """The class names and each photo's class indices, as training would see them."""
    found = find_photos(root)
    survey = survey_photos(found.photos, found.problems)
    refuse(found.problems)
    classes = decide_classes(survey.counts, given or found.class_list(), **options)
    return classes.names, [classes.indices(photo.read()[1], photo.label_path) for photo in found.photos]


def coloured(colours):
    return np.array(colours, np.uint8)[MASK][..., ::-1]


FORMS = {
    "index": lambda path: write_image(path, MASK),
    "index as RGB": lambda path: write_image(path, np.dstack([MASK] * 3)),
    "16-bit": lambda path: write_image(path, MASK.astype(np.uint16)),
    "palette": lambda path: write_whole(path, encode_mask(MASK, VOC)),
    "RGB": lambda path: write_image(path, coloured(VOC)),
    "RGBA": lambda path: write_image(path, cv2.cvtColor(coloured(VOC), cv2.COLOR_BGR2BGRA)),
    "black palette": lambda path: write_whole(path, encode_mask(MASK, [[0, 0, 0]] * 3)),
}


def data_set(root, *writers):
    for number, writer in enumerate(writers):
        write_image(root / "images" / f"{number}.jpg", PHOTO)
        writer(root / "masks" / f"{number}.png")
    return root


@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("second", ["index", "palette", "RGB"])
def test_every_form_of_mask_reads_alike_even_when_mixed(tmp_path, first, second):
    names, masks = load(data_set(tmp_path, FORMS[first], FORMS[second]), ["a", "b", "c"])
    assert names == ["a", "b", "c"]
    assert all(np.array_equal(mask, MASK) for mask in masks)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 255, 255], {}, [0, 1, 1]),
        ([0, 128, 255], {}, [0, 1, 2]),
        ([0, 1, 255], {}, [0, 1, UNKNOWN]),
        ([0, 1, 255], {"ignore": ()}, [0, 1, 2]),
        ([0, 1, 2], {"ignore": ["0"]}, [UNKNOWN, 0, 1]),
        ([0, 2, 2], {"given": ["a", "b", "c"]}, [0, 2, 2]),
        ([1, 2, 3], {"given": ["a", "b", "c"]}, [0, 1, 2]),
        ([0, 7, 9], {"given": ["rock=9", "coal=0", "rock=7"]}, [1, 0, 0]),
    ],
)
def test_mask_values(tmp_path, values, options, expected):
    data_set(tmp_path, lambda path: write_image(path, np.array(values, np.uint8)[MASK]))
    assert load(tmp_path, **options)[1][0][0, ::10].tolist() == expected


def test_colours_with_no_order_must_be_named(tmp_path):
    data_set(tmp_path, lambda path: write_image(path, coloured([[0, 255, 0], [255, 0, 0], [0, 0, 0]])))
    with pytest.raises(InputError, match="have no order"):
        load(tmp_path, ["coal", "rock", "shadow"])
    assert np.array_equal(load(tmp_path, ["coal=#00FF00", "rock=#ff0000", "shadow=#000000"])[1][0], MASK)


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("train/images/煤 1.JPG", "train/masks/煤 1.PNG", "train"),
        ("images/validation/a.jpg", "annotations/validation/a.png", "val"),
        ("img_dir/test/a.png", "ann_dir/test/a.png", "test"),
        ("Images/a.b.jpeg", "Masks/a.b_mask.png", ""),
        ("VOC2012/JPEGImages/a.jpg", "VOC2012/SegmentationClass/a.png", "val"),
    ],
)
def test_layouts_with_stray_files(tmp_path, image, mask, split):
    write_image(tmp_path / image, PHOTO)
    write_image(tmp_path / mask, MASK)
    for stray in ("Thumbs.db", "._a.jpg", ".DS_Store"):
        (tmp_path / image).with_name(stray).write_bytes(b"junk")
    if "VOC" in image:
        (tmp_path / "VOC2012/ImageSets/Segmentation").mkdir(parents=True)
        (tmp_path / "VOC2012/ImageSets/Segmentation/val.txt").write_bytes(b"a\r\n")
    (tmp_path / "classes.txt").write_bytes("\ufeff煤\r\nrock \r\n\r\nshadow".encode())
    found = find_photos(tmp_path)
    assert ([photo.split for photo in found.photos], found.notes) == ([split], [])
    assert load(tmp_path)[0] == ["煤", "rock", "shadow"]


def test_pictures_as_cameras_save_them(tmp_path):
    grey, exif = PHOTO[..., 0], Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO[..., ::-1])).save(tmp_path / "turned.png", exif=exif)
    saved = {
        "deep.png": PHOTO * np.uint16(257),
        "deep.tif": grey * np.uint16(257),
        "alpha.png": np.dstack([PHOTO, grey]),
    }
    for name, image in saved.items():
        write_image(tmp_path / name, image)
    for name in (*saved, "turned.png"):
        assert np.array_equal(read_image(tmp_path / name), grey if name == "deep.tif" else PHOTO), name


def shape(label, kind, points, **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def encoded(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def labelme(root, shapes, **more):
    write_image(root / "photos" / "a.png", PHOTO)
    (path := root / "json" / "a.json").parent.mkdir(exist_ok=True)
    document = {"shapes": shapes, "imagePath": "..\\photos\\a.png", "imageData": None, **more}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8-sig")
    return path


def test_every_labelme_shape(tmp_path):
    shapes = [
        shape("Coal ", "rectangle", [[9, 9], [0, 0]]),
        {"label": "coal", "points": [[10, 0], [19, 0], [19, 9], [10, 9]]},
        shape("岩石", "circle", [[5, 17], [5, 20]]),
        shape("岩石", "mask", [[20, 12], [23, 15]], mask=encoded(np.ones((4, 4), bool))),
        shape("__ignore__", "rectangle", [[0, 0], [2, 2]]),
        shape("crack", "linestrip", [[0, 0], [29, 23]]),
    ]
    labelme(tmp_path, shapes)
    names, (mask,) = load(tmp_path)
    assert names == ["background", "coal", "岩石"]
    assert mask[[5, 5, 17, 13, 1, 22], [5, 15, 5, 21, 1, 28]].tolist() == [1, 1, 2, 2, UNKNOWN, 0]
    assert load(tmp_path, unlabelled="ignore")[1][0][22, 28] == UNKNOWN


def test_slivers_between_outlines_teach_nothing(tmp_path):
    shapes = [shape("coal", "rectangle", [[0, 0], [13, 23]]), shape("rock", "rectangle", [[15, 0], [29, 23]])]
    labelme(tmp_path, shapes, imagePath="C:\\gone.jpg", imageData=encoded(PHOTO))
    names, (mask,) = load(tmp_path)
    assert (names, mask[0, 13:16].tolist()) == (["coal", "rock"], [0, UNKNOWN, 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"imagePath": "../../outside.png"}, "no files in"), ({"imageWidth": 24, "imageHeight": 30}, "rotated")],
)
def test_labelme_problems(tmp_path, change, cause):
    write_image(tmp_path / "outside.png", PHOTO)
    labelme(tmp_path / "data", [shape("coal", "rectangle", [[0, 0], [9, 9]])], **change)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "data")


JUNK = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner, max_size=4)
)


@given(JUNK, st.sampled_from(["polygon", "rectangle", "circle", "mask", "blob", None]), JUNK)
def test_any_labelme_shape_is_drawn_or_refused(tmp_path_factory, label, kind, points):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps({"shapes": [shape(label, kind, points, mask=label)]}))
    with contextlib.suppress(InputError):
        assert read_labelme(path, 30, 24).pixels.shape == (24, 30)


def test_compact_run_lengths():
    """The string is pycocotools' encoding of this mask."""
    mask = np.zeros((24, 30), bool)
    mask[3:20, 4:9], mask[10:12, 20:] = True, True
    assert np.array_equal(decode_runs("S3a070000000_8APH00000000000000000F", 30, 24), mask)


def test_coco_draws_small_objects_on_top(tmp_path):
    write_image(tmp_path / "train2017" / "a.png", PHOTO)
    outlines = [(7, {"size": [24, 30], "counts": [48, 48, 624]}), (3, [[0, 0, 29, 0, 29, 23, 0, 23]])]
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 30, "height": 24}],
        "categories": [{"id": 7, "name": "lump"}, {"id": 3, "name": "the belt"}, {"id": 0, "name": "unused"}],
        "annotations": [{"image_id": 1, "category_id": kind, "segmentation": outline} for kind, outline in outlines],
    }
    (tmp_path / "instances_train2017.json").write_text(json.dumps(document))
    names, (mask,) = load(tmp_path)
    assert (names, mask[5, :5].tolist()) == (["the belt", "lump"], [0, 0, 1, 1, 0])
    assert find_photos(tmp_path).photos[0].split == "train"


def test_check_reports_every_problem_at_once(tmp_path):
    soft = cv2.resize(np.random.default_rng(0).integers(2, size=(5, 5), dtype=np.uint8) * 255, (30, 24))
    writers = [lambda path, mask=mask: write_image(path, mask) for mask in (MASK, MASK[:9], soft, MASK, MASK)]
    train = data_set(tmp_path / "data" / "train", *writers)
    data_set(tmp_path / "data" / "val", FORMS["index"])
    (train / "images" / "3.jpg").write_bytes((train / "images" / "3.jpg").read_bytes()[:900])
    (train / "masks" / "4.png").unlink()
    found = report("coal-train", "check", tmp_path / "data", "--sheet", tmp_path / "sheet.png", code=1)
    for problem, words in zip(
        found["problems"], ["1.png: is 30x9", "anti-aliasing", "3.jpg: cannot be read"], strict=True
    ):
        assert words in problem
    assert "4.jpg: has no mask" in found["notes"][0]
    assert len(found["near_duplicates"]) == 1
    assert list(found["class_shares"].values()) == pytest.approx([1 / 3] * 3)
    assert (tmp_path / "sheet.png").exists()


@given(st.lists(st.integers(1, 4), min_size=2, max_size=60), st.floats(0.05, 0.3))
def test_a_hold_out_has_both_sides_and_parts_no_group(sizes, share):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    held_out = hold_out(groups, share)
    assert held_out.any()
    assert not held_out.all()
    assert set(groups[held_out]).isdisjoint(groups[~held_out])


def test_one_scene_at_two_exposures_is_one_group(face):
    frames = face[0], face[0] // 2, face[0][::-1]
    assert group_neighbours(np.stack([thumbnail(frame) for frame in frames]), 9).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "splits", "classes"),
    [
        ("coal-gangue", {"train": 160, "val": 36}, ["class_0", "class_1", "class_2"]),
        ("ore-belt", {"train": 174, "val": 31}, ["background", "banda", "roca", "glomero"]),
        ("labelme", {"no split": 3}, ["background", "不导电", "角位漏底"]),
    ],
)
def test_the_public_sets(public_data, tmp_path, name, splits, classes):
    found = report("coal-train", "check", public_data / name, "--sheet", tmp_path / "sheet.png")
    assert (found["splits"], list(found["class_shares"])) == (splits, classes)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_large_picture_is_read_whole(tmp_path, mode):
    image = Image.fromarray(np.tile(PHOTO, (37, 50, 1))).convert(mode)
    image.save(tmp_path / "large.png", compress_level=0)
    assert np.array_equal(read_image(tmp_path / "large.png")[..., ::-1], image.convert("RGB"))
