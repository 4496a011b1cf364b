import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from commands import contents, run
from runtime import UNKNOWN, BackendError, InputError, Inspector, ModelError, Segmenter
from runtime.folder import GATE, GRAPH, MANIFEST, WEIGHTS


@pytest.fixture(scope="module")
def opened(segmenter):
    with Segmenter(segmenter, "cpu") as opened:
        yield opened


def test_it_finds_the_seam(opened, face):
    frame, truth, *_ = face
    result = opened(frame)
    assert (result.status, opened.classes) == ("ok", ["coal", "rock", "shadow"])
    assert result.mask.dtype == np.uint8
    assert np.mean(result.mask == truth) > 0.8
    assert 1 / 3 <= result.confidence.min() <= result.confidence.max() <= 1.001
    assert result.latency_ms == pytest.approx(sum(result.stages_ms.values()))


@pytest.mark.parametrize("size", [(320, 212), (1920, 1080), (97, 301)])
def test_any_size_grey_or_colour(opened, face, size):
    frame = cv2.resize(face[0], size)
    assert opened(frame).mask.shape == opened(frame[..., 1]).mask.shape == size[::-1]


def blind_frames():
    noise = np.random.default_rng(0).normal(0, 4, (720, 1280, 1))
    cloth = np.clip(np.linspace(30, 70, 1280)[None, :, None] + noise + np.zeros(3), 0, 255).astype(np.uint8)
    yield "dark", np.zeros_like(cloth)
    yield "dark", np.clip(2 + noise / 2, 0, 255).astype(np.uint8)
    yield "blinded", np.full_like(cloth, 255)
    yield "covered", np.full_like(cloth, 128)
    yield "covered", cloth


@pytest.mark.parametrize(("status", "frame"), list(blind_frames()))
@pytest.mark.parametrize("clock", ["", "2027-01-02 12:00:00"])
def test_what_cannot_be_seen_is_unknown(opened, status, frame, clock):
    result = opened(cv2.putText(frame.copy(), clock, (20, 50), 0, 1.2, (255, 255, 255), 2))
    assert result.status == status
    assert (result.mask == UNKNOWN).all()
    assert not result.confidence.any()


def test_a_mostly_covered_lens_is_unknown(opened, face):
    frame = face[0].copy()
    frame[:, : frame.shape[1] * 3 // 4] = 25
    assert opened(frame).status == "covered"


def test_dim_light_is_usable(opened, face):
    assert opened(face[0] // 5).status == "ok"


def test_a_late_frame_is_unknown(segmenter, face):
    with Segmenter(segmenter, "cpu", deadline_ms=1e-3) as hurried:
        result = hurried(face[0])
    assert result.status == "late"
    assert (result.mask == UNKNOWN).all()


def test_threads_get_their_own_answers(opened, face):
    frames = [np.roll(face[0], 30 * shift, 0) for shift in range(8)]
    expected = [opened(frame).mask for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(opened, frames * 5))
    assert all(np.array_equal(result.mask, mask) for result, mask in zip(results, expected * 5, strict=True))
    assert not np.array_equal(expected[0], expected[3])


def test_close_twice_and_never_write(model, face):
    before, segmenter = contents(model), Segmenter(model, "cpu")
    segmenter(face[0])
    segmenter.close()
    segmenter.close()
    with pytest.raises(BackendError, match="closed"):
        segmenter(face[0])
    assert contents(model) == before


@pytest.mark.parametrize("option", [{"backend": "gpu"}, {"precision": "half"}, {"threads": 0}, {"deadline_ms": -1}])
def test_a_bad_option_is_named(segmenter, option):
    with pytest.raises(InputError, match=next(iter(option))):
        Segmenter(segmenter, **option)


def test_a_segmenter_is_no_inspector(segmenter):
    with pytest.raises(ModelError, match="segmenter"):
        Inspector(segmenter)


@pytest.mark.parametrize("name", [MANIFEST, GRAPH, GATE, WEIGHTS])
@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_a_half_copied_folder_names_the_file(model, name, damage):
    content = (model / name).read_bytes()
    (model / name).unlink()
    if damage == "cut":
        (model / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(ModelError, match=name):
        Segmenter(model, "cpu")


@pytest.mark.parametrize(
    ("edit", "cause"), [({"classes": ["rock", "coal", "shadow"]}, "edited"), ({"format": 2}, "upgrade")]
)
def test_an_edited_manifest_is_refused(model, edit, cause):
    (model / MANIFEST).write_text(json.dumps(json.loads((model / MANIFEST).read_bytes()) | edit))
    with pytest.raises(ModelError, match=cause):
        Segmenter(model, "cpu")


def test_a_manifest_saved_again_by_notepad_opens(model):
    (model / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (model / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert Segmenter(model, "cpu").classes[0] == "coal"


def test_the_cpu_runs_fp16_only_when_asked(model):
    with pytest.raises(BackendError, match="--precision fp16"):
        Segmenter(model, "cpu", "fp16")
    run("coal-export", "build", model, "--precision", "fp16", "--target", "cpu")
    assert Segmenter(model, "cpu").precision == "fp32"
    assert Segmenter(model, "cpu", "fp16").precision == "fp16"
