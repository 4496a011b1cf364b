import json
import shutil
from types import SimpleNamespace

import pytest

from runtime.sensitivity.pieces import Piece
from services import free_port
from train.simulation.belt import write_belt_video
from train.simulation.face import write_face_video

# A busy test machine holds frames up for longer than a fast belt allows.
SLOW_BELT = "speed_m_s = 1\nview_length_m = 3"


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_belt_video(folder / "plank.mp4", 20, seed=0, width=320, height=180, objects={0.5: Piece("plank", "bright")})
    write_face_video(folder / "face.mp4", 4, seed=2, width=256, height=144)
    return folder


@pytest.fixture
def site(inspector, videos, tmp_path):
    """Writes a config with one belt camera. `camera` and `more` are TOML for that camera's table and after it."""
    model = shutil.copytree(inspector, tmp_path / "belt")
    site = SimpleNamespace(path=tmp_path / "site.toml", modbus=free_port(), page=free_port(), model=model)

    def write(source=videos / "plank.mp4", name="belt", camera="", more="", writers='["127.0.0.1"]'):
        if "[camera.belt]" not in camera:
            camera += "\n[camera.belt]"
        camera += f"\n{SLOW_BELT}"
        site.path.write_text(
            f'box = "box 1"\n[modbus]\nport = {site.modbus}\nwriters = {writers}\n[page]\nport = {site.page}\n'
            f'[log]\nclip_s = 0.5\n[[camera]]\nname = {json.dumps(name)}\nmodel = "belt"\nbackend = "cpu"\n'
            f"source = {json.dumps(str(source))}\ndeadline_ms = 2000\n{camera}\n{more}\n"
        )
        return site.path

    site.write = write
    return site
