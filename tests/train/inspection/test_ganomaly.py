from commands import run
from runtime import Inspector
from train.simulation.belt import REGION, belt_frames


def test_it_boxes_a_black_plate_and_passes_the_empty_belt(belt, tmp_path):
    # Smaller and shorter than the defaults, to be quick. The threshold is the default.
    settings = "--size", "192x96", "--epochs", 15, "--region", " ".join(f"{x},{y}" for x, y in REGION)
    run("coal-train", "inspector", belt / "normal.mp4", "-o", tmp_path / "model", "--arch", "ganomaly", *settings)
    frame = next(belt_frames(5, 320, 180))
    with Inspector(tmp_path / "model", "cpu") as model:
        assert not model(frame).alarm
        frame[110:135, 145:175] = 5
        result = model(frame)
    left, top, right, bottom = result.boxes[0][:4]
    assert result.alarm
    assert 120 < left < 160 < right < 200
    assert 85 < top < 122 < bottom < 160
