import shutil

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from commands import contents, report, run
from runtime.folder import WEIGHTS, ModelFolder
from runtime.media.generated import is_generated
from runtime.media.images import find_files, read_image, write_image
from train.generation.pyramid.glints import find_glints
from train.generation.pyramid.sources import SourceImage
from train.generation.pyramid.stages import RECEPTIVE_FIELD, stage_iterations, stage_scales, stage_sizes
from train.generation.pyramid.training import PyramidTraining
from train.generation.sampler import Sampler
from train.settings import GeneratorSettings


def surface(level, seed=0, size=(40, 56)):
    return np.random.default_rng(seed).normal(level, 12, (*size, 1)).clip(0, 255).astype(np.uint8)


@pytest.fixture
def photos(tmp_path):
    for name, level in (("煤 coal", 50), ("rock", 170)):
        write_image(tmp_path / "photos" / f"{name}.png", surface(level))
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("arch", "sizes"),
    [
        ("consingan", [(25, 38), (40, 60), (89, 133), (167, 250)]),
        ("var-consingan", [(56, 83), (100, 150), (117, 176), (167, 250)]),
    ],
)
def test_the_papers_sizes(arch, sizes):
    assert stage_sizes(stage_scales(arch, 167, 4), 167, 250) == sizes


@given(st.sampled_from(["consingan", "var-consingan"]), st.integers(24, 2048), st.integers(1, 10))
def test_stages_grow_from_above_the_receptive_field_to_the_whole(arch, side, stages):
    sides = [height for height, _ in stage_sizes(stage_scales(arch, side, stages), side, 2 * side)]
    assert (len(sides), sides[-1], sides) == (stages, side, sorted(sides))
    assert sides[0] > RECEPTIVE_FIELD


def test_iterations_rise_only_in_the_varied_schedule():
    assert stage_iterations("var-consingan", 4) == [0.125, 0.25, 0.5, 1]
    assert stage_iterations("consingan", 4) == [1, 1, 1, 1]


def test_three_stages_train_at_scaled_rates():
    source = SourceImage(surface(90), np.zeros((40, 56), bool))
    task = PyramidTraining([source], GeneratorSettings(epochs=1, preset="paper", stages=5), torch.device("cpu"))
    for done, rate in ((0.6, 5e-4), (0.95, 5e-5)):
        task.schedule(done)
        rates = [group["lr"] / rate for group in task.optimisers[1].param_groups]
        assert rates == pytest.approx([0, 0, 0, 0.01, 0.1, 1, 1])  # the head, five stages, the tail
    assert not any(parameter.requires_grad for parameter in task.generator.stages[1].parameters())
    assert len(task.turns) == 4


def test_a_lamps_glint_is_masked_but_not_sparkle_or_a_bright_band():
    picture = surface(50, size=(80, 120))
    picture[60:] = surface(160, size=(20, 120))
    picture[10, 10::7] = 255
    assert not find_glints(picture).any()
    glints = find_glints(cv2.circle(picture, (80, 30), 6, (255,), -1))
    assert glints[25:36, 77:84].all()
    assert glints.mean() < 0.06


def test_glints_are_not_learnt(tmp_path):
    picture = surface(50, size=(64, 64))
    for centre in ((14, 14), (50, 20), (30, 50)):
        cv2.circle(picture, centre, 7, (255,), -1)
    write_image(tmp_path / "lit.png", picture)
    brightest = []
    for name, *options in (("masked",), ("kept", "--keep-glints")):
        run(
            "coal-train",
            "generator",
            tmp_path / "lit.png",
            "-o",
            tmp_path / name,
            "--iterations",
            60,
            "--stages",
            1,
            *options,
        )
        brightest.append(np.percentile(Sampler.open(tmp_path / name).sample({"lit": 1}, 0, (300, 300)), 99))
    assert brightest[0] < 110 < brightest[1]


def test_samples_come_at_any_size_by_seed_and_marked(photos, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out"
    assert report("coal-train", "generator", photos, "-o", model, "--iterations", 16)["classes"] == ["rock", "煤 coal"]
    assert read_image(model / "samples.png").shape[0] == 2 * 42
    run("coal-train", "sample", model, "-o", out, "--count", 4, "--size", "301x37")
    coal, rock = ([read_image(path) for path in find_files(out / name)] for name in ("煤 coal", "rock"))
    assert [picture.shape for picture in coal + rock] == [(37, 301)] * 4
    assert np.mean(coal) < 90 < np.mean(rock)
    assert not np.array_equal(*coal)
    before = contents(out)
    assert "--overwrite" in run("coal-train", "sample", model, "-o", out, code=2).stderr
    run("coal-train", "sample", model, "-o", out, "--count", 4, "--size", "301x37", "--overwrite")
    assert contents(out) == before
    assert is_generated(find_files(out)[0].rename(tmp_path / "renamed.png"))
    for words, *command in (
        ("acgan", "coal-train", "sample", model, "-o", tmp_path / "new", "--blend"),
        ("3840x2160", "coal-train", "sample", model, "-o", tmp_path / "new", "--size", "8000x8000"),
        ("no class", "coal-train", "sample", model, "-o", tmp_path / "new", "--classes", "shale"),
        ("`generator`", "coal-export", "build", model),
        ("`generator`", "coal-run", "predict", model, photos),
    ):
        assert words in run(*command, code=2).stderr
    assert report("coal-export", "info", model)["task"] == "generator"


@pytest.mark.parametrize("options", [("--arch", "consingan"), ("--preset", "paper", "--stages", 2)])
def test_the_papers_pyramids(photos, tmp_path, options):
    run("coal-train", "generator", photos / "rock.png", "-o", tmp_path / "model", "--iterations", 1, *options)
    sampler = Sampler.open(tmp_path / "model")
    assert sampler.manifest.training["framed"]
    assert sampler.sample({"rock": 1}, 0, (17, 90)).shape == (90, 17, 1)


def test_a_run_cut_in_its_second_pyramid_resumes_to_the_same_weights(photos, tmp_path, monkeypatch):
    command = "coal-train", "generator", photos, "--iterations", 8, "-o"
    run(*command, tmp_path / "whole")
    steps, schedule = iter(range(99)), PyramidTraining.schedule

    def interrupt(self, done):
        if next(steps) == 15 + 5:
            raise KeyboardInterrupt
        schedule(self, done)

    monkeypatch.setattr("train.engine.loop._SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(PyramidTraining, "schedule", interrupt)
    run(*command, tmp_path / "cut", code=1)
    assert "at step 5" in run(*command, tmp_path / "cut").stderr
    assert (tmp_path / "cut" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()
    assert not (tmp_path / "cut.training").exists()


def test_one_command_from_photos_to_the_enlarged_set_and_blends(photos, tmp_path):
    options = "--arch", "acgan", "--size", "32x32", "--iterations", 60, "--stages", 1, "--count", 10
    run("coal-train", "generator", photos, "-o", tmp_path / "model", "--samples", tmp_path / "more", *options)
    assert [len(find_files(tmp_path / "more" / name)) for name in ("rock", "煤 coal")] == [5, 5]
    run("coal-train", "sample", tmp_path / "model", "-o", tmp_path / "blends", "--blend", "--count", 30)
    levels = np.reshape([read_image(path).mean() for path in find_files(tmp_path / "blends")], (3, 10)).mean(1)
    assert levels[0] > levels[1] > levels[2]


@pytest.mark.parametrize("arch", ["gmm-dcgan", "dcgan", "gan"])
def test_binary_pictures_by_class(tmp_path, arch):
    for number in range(12):
        picture, name = surface(60, number, (32, 32)), "left" if number % 2 else "right"
        picture[:, :16] += 120
        write_image(tmp_path / "data" / name / f"{number}.png", picture if number % 2 else picture[:, ::-1])
    options = "--arch", arch, "--size", "32x32", "--iterations", 120
    run("coal-train", "generator", tmp_path / "data", "-o", tmp_path / "model", *options)
    sampler = Sampler.open(tmp_path / "model")
    left, right = (np.stack([sampler.sample({name: 1}, seed) for seed in range(8)]) for name in ("left", "right"))
    assert set(np.unique([left, right])) == {0, 255}
    assert left[:, :, :16].mean() > right[:, :, :16].mean() + 50


def test_what_cannot_be_learnt_is_named(photos, tmp_path):
    write_image(tmp_path / "strip.png", surface(90, size=(30, 900)))
    for number in range(33):
        write_image(tmp_path / "many" / f"{number}.png", surface(90))
    (shutil.copytree(photos, tmp_path / "broken") / "cut.jpg").write_bytes(b"\xff\xd8")
    for words, *arguments in (
        ("each side needs 24", tmp_path / "strip.png"),
        ("over 32", tmp_path / "many"),
        ("cut.jpg", tmp_path / "broken"),
        ("multiple of 32", photos, "--arch", "dcgan", "--size", "50x50"),
    ):
        assert words in run("coal-train", "generator", *arguments, "-o", tmp_path / "model", code=2).stderr


def test_a_generator_of_labelled_photos_serves_the_segmenter(faces, tmp_path):
    run("coal-train", "generator", faces, "-o", tmp_path / "textures", "--size", "128x96", "--iterations", 8)
    assert ModelFolder(tmp_path / "textures").manifest.classes == ["coal", "rock"]  # shadow is no material
    options = "--size", "64x32", "--encoder-weights", "none", "--epochs", 1, "--mix", tmp_path / "textures"
    assert report("coal-train", "segmenter", faces, "-o", tmp_path / "model", *options)["scenes"] > 0
