import os
import shutil
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

from commands import contents, report, run
from runtime import UNKNOWN
from runtime.folder import CALIBRATION, GATE, WEIGHTS, ModelFolder
from train.augment.camera import NOISES, tone
from train.augment.conditions import CONDITIONS
from train.augment.views import Views
from train.datasets.frame_cache import FrameCache
from train.engine.workspace import Workspace
from train.networks.encoder import SMALL, Encoder
from train.segmentation.training import SegmentationTraining, segmentation_loss

QUICK = "--size", "64x32", "--encoder-weights", "none"


def train(faces, model, *options, code=0):
    return run("coal-train", "segmenter", faces, "-o", model, *QUICK, *options, code=code)


def test_the_model_folder(segmenter):
    folder = ModelFolder(segmenter)
    assert (segmenter / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert folder.manifest.metrics["export_pixel_agreement"] >= 0.999
    assert folder.manifest.training["photos"] + folder.manifest.training["held_out"] == 40  # and none of val
    calibration, gate = ({frame.tobytes() for frame in folder.samples(name)["frames"]} for name in (CALIBRATION, GATE))
    assert calibration.isdisjoint(gate)
    assert not segmenter.with_name("face.training").exists()


def test_nothing_is_overwritten_unasked(faces, model):
    before = contents(model)
    assert "--overwrite" in train(faces, model, "--epochs", 1, code=2).stderr
    assert "not a model folder" in train(faces, faces / "val", "--epochs", 1, "--overwrite", code=2).stderr
    train(faces, model, "--epochs", 1, "--overwrite", "--classes", "only,two", code=2)
    assert contents(model) == before
    train(faces, model, "--epochs", 1, "--overwrite")
    assert ModelFolder(model).manifest.width == 64


def test_a_users_folder_is_never_taken_for_the_workspace(faces, tmp_path):
    photos = shutil.copytree(faces / "val", tmp_path / "face.training")
    assert "holds other files" in train(photos, tmp_path / "face", "--epochs", 1, code=2).stderr
    assert contents(photos) == contents(faces / "val")


def test_two_runs_cannot_share_a_model(faces, tmp_path):
    with Workspace(tmp_path / "model", False).claim():
        assert "another training run" in train(faces, tmp_path / "model", "--epochs", 1, code=2).stderr


def test_an_interrupted_run_resumes_to_the_same_weights(faces, tmp_path, monkeypatch):
    train(faces, tmp_path / "whole", "--epochs", 3)
    with monkeypatch.context() as patch:
        batch = SegmentationTraining.batch

        def interrupt(self, rng, done):
            if done > 0.5:
                raise KeyboardInterrupt
            return batch(self, rng, done)

        patch.setattr("train.engine.loop._SAVE_EVERY_SECONDS", 0)
        patch.setattr(SegmentationTraining, "batch", interrupt)
        train(faces, tmp_path / "cut", "--epochs", 3, code=1)
    assert not (tmp_path / "cut").exists()
    assert "other data or settings" in train(faces, tmp_path / "cut", "--epochs", 4, code=2).stderr
    assert "Resuming" in train(faces, tmp_path / "cut", "--epochs", 3).stderr
    assert (tmp_path / "cut" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()


@pytest.mark.parametrize(("fewest", "kept"), [(4, 20), (5, 40)])
def test_the_best_checkpoint_is_kept_if_enough_photos_say_so(faces, tmp_path, monkeypatch, fewest, kept):
    monkeypatch.setattr("train.segmentation.training._FEWEST_TO_PICK", fewest)
    figures = iter([0.5, 0.9, 0.6, 0.4])
    monkeypatch.setattr(SegmentationTraining, "validate", lambda self: next(figures))
    record = report("coal-train", "segmenter", faces, "-o", tmp_path / "model", *QUICK, "--epochs", 8)
    assert (record["kept_step"], record["steps"]) == (kept, 40)


def test_fine_tuning_starts_from_the_model(faces, segmenter, tmp_path):
    options = "--from", segmenter, "--epochs", 2, "--classes", "Shadow=2,rock=1,coal=0"
    tuned = report("coal-train", "segmenter", faces, "-o", tmp_path / "tuned", *options)
    assert tuned["classes"] == ["coal", "rock", "shadow"]
    assert tuned["held_out_miou"] > ModelFolder(segmenter).manifest.metrics["held_out_miou"] - 0.1


def test_the_papers_recipe(faces, tmp_path):
    options = "--arch", "crpn", "--recipe", "crpn", "--minutes", 0.01
    assert report("coal-train", "segmenter", faces, "-o", tmp_path / "model", *options)["recipe"] == "crpn"
    assert ModelFolder(tmp_path / "model").manifest.height == 212


def test_encoder_weights_from_a_file(faces, tmp_path):
    import timm
    from safetensors.torch import save_file

    weights = timm.create_model(SMALL.name).state_dict()
    save_file(weights, tmp_path / "model.safetensors")
    stem = Encoder(SMALL, 3, str(tmp_path / "model.safetensors")).stages[0][0]
    assert torch.equal(stem.weight, weights["conv_stem.weight"].flip(1))
    assert "huggingface.co" in train(faces, tmp_path / "m", "--encoder-weights", tmp_path / "no.pth", code=2).stderr


def test_two_processes_under_torchrun(faces, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    command += ["--master-port", str(port), "--no-python", shutil.which("coal-train", path=Path(sys.executable).parent)]
    command += ["segmenter", faces, "-o", tmp_path / "model", *QUICK, "--epochs", "4"]
    subprocess.run(command, check=True, timeout=240, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    record = ModelFolder(tmp_path / "model").manifest.training
    assert (record["processes"], record["steps"]) == (2, 10)


def test_stored_frames_take_no_memory(tmp_path):
    tracemalloc.start()
    store = FrameCache((256, 256, 3), tmp_path)
    for index in range(200):
        store.append(np.full(store.shape, index, np.uint8))
    assert [int(store[index].max()) for index in range(200)] == list(range(200))
    assert tracemalloc.get_traced_memory()[1] < 2e6
    tracemalloc.stop()


def test_unknown_pixels_teach_nothing():
    logits, labels = torch.randn(1, 3, 4, 4, requires_grad=True), torch.zeros(1, 4, 4, dtype=torch.uint8)
    labels[:, 2:] = UNKNOWN
    segmentation_loss(logits, labels, dice=True).backward()
    assert logits.grad[..., :2, :].all()
    assert not logits.grad[..., 2:, :].any()


def test_views_keep_labels_on_their_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("train.augment.views.tone", lambda image, rng, strength: image)
    mask = np.random.default_rng(0).integers(2, size=(4, 6), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    frames, labels = FrameCache((64, 96, 1), tmp_path), FrameCache((64, 96), tmp_path)
    frames.append(mask * 255)
    labels.append(mask)
    views, rng = Views(frames, labels, np.array([0]), np.array([0.5, 0.5]), True), np.random.default_rng(0)
    drawn = [views.draw(rng, 0) for _ in range(40)]
    agreement = [np.mean((frame.reshape(32, 2, 48, 2).mean((1, 3)) > 127) == half) for frame, half in drawn]
    assert np.median(agreement) > 0.985


def test_views_seek_out_a_thin_rare_class(tmp_path):
    mask = np.zeros((192, 320), np.uint8)
    mask[10:40, 20:23] = 1
    frames, labels = FrameCache((192, 320, 1), tmp_path), FrameCache((192, 320), tmp_path)
    frames.append(mask)
    labels.append(mask)

    def pixels_met(share):
        views = Views(frames, labels, np.array([0]), np.array([1 - share, share]), True)
        rng = np.random.default_rng(0)
        return sum(int(views.draw(rng, 0)[1].sum()) for _ in range(40)), views.class_weights.tolist()

    (as_rare, weights), (as_common, usual_weights) = pixels_met(0.0016), pixels_met(0.01)
    assert (as_rare > 1.5 * as_common, weights, usual_weights) == (True, pytest.approx([1, 2.5]), [1, 1])


@pytest.mark.parametrize("change", [*NOISES.values(), *CONDITIONS.values(), tone])
@pytest.mark.parametrize("channels", [1, 3])
def test_each_augmentation_changes_a_copy_repeatably(face, change, channels):
    image = face[0][..., :channels].copy()
    first, second = (change(image, np.random.default_rng(0), 0.8) for _ in range(2))
    assert (first.shape, first.dtype) == (image.shape, np.uint8)
    assert np.array_equal(first, second)
    assert not np.array_equal(first, image)
    assert np.array_equal(image, face[0][..., :channels])
