import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from commands import run

# The test models are too small to gain from threads, and come out the same on any number of cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    data = Path(__file__).parents[2] / "shared" / "data"
    if not data.is_dir():
        pytest.skip(f"the public data sets are not in {data}")
    return data


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    from train.simulation.face import write_faces

    data = tmp_path_factory.mktemp("faces")
    write_faces(data / "train", 40, seed=0, width=256, height=144)
    write_faces(data / "val", 6, seed=1, width=256, height=144)
    shutil.copy(data / "train" / "classes.txt", data)
    return data


@pytest.fixture(scope="session")
def face():
    from train.simulation.face import simulate_face

    return simulate_face(np.random.default_rng(2))


@pytest.fixture(scope="session")
def segmenter(faces, tmp_path_factory):
    """A trained model folder that tests must not change; `model` is a copy that they may."""
    path = tmp_path_factory.mktemp("models") / "face"
    run("coal-train", "segmenter", faces, "-o", path, "--size", "96x64", "--epochs", 40, "--encoder-weights", "none")
    return path


@pytest.fixture
def model(segmenter, tmp_path):
    return shutil.copytree(segmenter, tmp_path / "模型 copy")


@pytest.fixture(scope="session")
def belt(tmp_path_factory):
    from train.simulation.belt import write_belt_test, write_belt_video

    data = tmp_path_factory.mktemp("belt")
    write_belt_video(data / "normal.mp4", 16, seed=0, width=320, height=180)
    write_belt_test(data, normal=20, each_kind=3, seed=1, width=320, height=180)
    return data


@pytest.fixture(scope="session")
def inspector(belt, tmp_path_factory):
    from train.networks.encoder import WIDE, Encoder, WeightsError
    from train.simulation.belt import REGION

    try:
        Encoder(WIDE, 3, "hub")
    except WeightsError as error:
        pytest.skip(str(error))
    path = tmp_path_factory.mktemp("models") / "belt"
    # Smaller and shorter than the defaults, to be quick. The threshold is the default.
    settings = "--size", "192x96", "--epochs", 40, "--region", " ".join(f"{x},{y}" for x, y in REGION)
    run("coal-train", "inspector", belt / "normal.mp4", "-o", path, *settings)
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With NO_SKIPS set, as in CI, a test may skip only over whether there is a GPU."""
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS") and "GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped, which NO_SKIPS forbids: {report.longrepr[-1]}"
    return report
