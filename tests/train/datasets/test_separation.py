import json

import cv2
import numpy as np
import pytest

from runtime import InputError
from runtime.media.images import write_image
from train.datasets.labelled import load_labelled
from train.settings import Labelling


def lumps_in_labels(data, *separate):
    labelled = load_labelled(data, Labelling(separate=separate), (64, 64), data, lambda _: None)
    mask = (labelled.labels[0] == labelled.classes.names.index("lump")).view(np.uint8)
    return sorted(cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA].tolist())


def test_only_outlines_that_touch_are_parted(tmp_path):
    shapes = [
        {"label": "lump", "points": [[x, y], [x + 40, y], [x + 40, y + 40], [x, y + 40]]}
        for x, y in ((10, 10), (50, 10), (10, 80))
    ]
    for name in "ab":
        write_image(tmp_path / f"{name}.png", np.random.default_rng(ord(name)).integers(0, 255, (128, 128), np.uint8))
        (tmp_path / f"{name}.json").write_text(json.dumps({"imagePath": f"{name}.png", "shapes": shapes}))
    alone, joined = lumps_in_labels(tmp_path)
    *parted, unchanged = lumps_in_labels(tmp_path, "Lump")
    assert (len(parted), unchanged, sum(parted) > 0.85 * joined) == (2, alone, True)
    with pytest.raises(InputError, match="the classes are"):
        lumps_in_labels(tmp_path, "rock")


def test_masks_cannot_be_separated(faces, tmp_path):
    with pytest.raises(InputError, match="polygon"):
        load_labelled(faces, Labelling(separate=("coal",)), (64, 64), tmp_path, lambda _: None)
