import pytest

from commands import report, run
from runtime.folder import ModelFolder


@pytest.fixture(scope="module")
def accurate(faces, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "accurate"
    run("coal-train", "segmenter", faces, "--arch", "accurate", "--size", "112x70", "--epochs", 40, "-o", path)
    return path


def test_it_learns_and_builds_for_tensorrt_with_its_normalisations_in_fp32(accurate, faces):
    assert report("coal-run", "evaluate", accurate, faces)["miou"] > 0.75
    build = report("coal-export", "build", accurate, "--target", "tensorrt-rtx", "--sm", 86)
    assert build["gate"]["pixel_agreement"] > 0.995
    assert any("LayerNormalization" in name for name in build["float_layers"])


def test_it_teaches_a_small_model_from_unlabelled_photos(accurate, faces, tmp_path):
    quick = "--size", "96x64", "--epochs", 2, "--encoder-weights", "none", "-o", tmp_path / "fast"
    footage = "--footage", faces / "val" / "images"
    assert "needs a --teacher" in run("coal-train", "segmenter", faces, *quick, *footage, code=2).stderr
    other = run("coal-train", "segmenter", faces, *quick, "--teacher", accurate, "--classes", "a,b,c", code=2)
    assert "same --classes" in other.stderr
    run("coal-train", "segmenter", faces, *quick, *footage, "--teacher", accurate)
    assert 4 <= ModelFolder(tmp_path / "fast").manifest.training["taught_frames"] <= 6


def test_sizes_stop_at_the_first_that_is_too_slow(tmp_path, monkeypatch):
    monkeypatch.setattr("sdk.box.sizes.SIZES", {"segmenter": ((64, 64), (96, 64)), "inspector": ((64, 64),)})
    monkeypatch.setattr("sdk.box.sizes.ARCHITECTURES", ("fast",))
    for budget_ms, fits in ((1e4, [True] * 3), (1e-4, [False] * 2)):
        rows = report("coal-export", "sizes", "--budget-ms", budget_ms, "--target", "cpu", "--graphs", tmp_path)["rows"]
        assert [row["fits"] for row in rows] == fits
