from itertools import islice

import numpy as np
import pytest

from commands import run
from runtime import UNKNOWN, Inspector, Segmenter
from train.augment.conditions import dust, low_light
from train.simulation.belt import belt_frames
from train.simulation.face import simulate_face


@pytest.fixture(scope="module")
def scenes():
    rng = np.random.default_rng(9)
    faces = [simulate_face(rng, 256, 144).frame for _ in range(30)]
    return {"face": faces, "belt": list(islice(belt_frames(9, 320, 180, step=20), 30))}


def share_unfamiliar(model, frames):
    return np.mean([model(frame).status == "unfamiliar" for frame in frames])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_segmenter_knows_its_scene_at_each_precision(model, scenes, precision):
    run("coal-export", "build", model, "--precision", precision, "--target", "cpu")
    rng, segmenter = np.random.default_rng(0), Segmenter(model, "cpu", precision)
    own = [
        change(frame, rng, strength)
        for frame in scenes["face"]
        for change, strength in ((dust, 0.6), (low_light, 0.6), (dust, 0))
    ]
    assert share_unfamiliar(segmenter, own) < 0.03
    checkerboard = np.kron(rng.integers(256, size=(9, 16, 3), dtype=np.uint8), np.ones((16, 16, 1), np.uint8))
    result = segmenter(checkerboard)
    assert (result.status, np.unique(result.mask).tolist()) == ("unfamiliar", [UNKNOWN])


def test_an_inspector_tells_another_scene_from_a_large_object(inspector, scenes):
    model = Inspector(inspector, "cpu")
    assert (share_unfamiliar(model, scenes["belt"]), share_unfamiliar(model, scenes["face"])) == (0, 1)
    for frame in map(np.copy, scenes["belt"]):
        frame[100:160, 115:205] = 30, 90, 200
        assert (model(frame).status, len(model(frame).boxes) > 0) == ("ok", True)
