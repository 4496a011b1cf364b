"""The day of commissioning, in Chromium, on a camera that has no model yet."""

import shlex

import pytest
from playwright.sync_api import expect

from runtime.media.video import Video
from sdk.monitor.config import load_config
from sdk.monitor.outputs.registers import encode
from sdk.monitor.service import Monitor
from services import free_port, wait_for
from train.inspection.frames import read_region


def test_drawing_and_recording_before_there_is_a_model(page, videos, tmp_path):
    config, port = tmp_path / "site.toml", free_port()
    config.write_text(
        text := f"[page]\nport = {port}\n[[camera]]\nname = 'a/b'\nsource = '{videos}/plank.mp4'\nloop = true\n"
    )

    def draw(tool, *places):
        page.locator("#tool").select_option(tool)
        box = page.locator("#drawing").bounding_box()
        for x, y in places:
            page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])

    with Monitor(load_config(config)) as monitor:
        page.add_init_script("localStorage.operator = 'Li Wei'")
        page.goto(f"http://127.0.0.1:{port}/#/setup")
        expect(page.locator("#setup-view b")).to_be_hidden()
        assert (block := encode(monitor.cameras[0].status()))[:2] + block[6:7] == [3, 21, 0]
        page.get_by_role("button", name="Record", exact=True).click()
        expect(page.locator("#recording")).to_contain_text("left")

        corners, paste = [(0.38, 0.33), (0.62, 0.33), (0.86, 0.99), (0.14, 0.99)], page.locator("#paste")
        draw("region", *corners)
        assert read_region(shlex.split(paste.input_value())[1], 320, 180)[2] == pytest.approx([0.86, 1], abs=0.005)
        draw("landmark", (0.3, 0.4), (0.1, 0.2))
        pasted = paste.input_value()
        draw("belt_points", *corners)
        for field, value in zip(page.locator("#points input").all(), (0, 3, 1.2, 3, 1.2, 0, 0, 0), strict=True):
            field.fill(str(value))
        expect(page.locator("#drawing-note")).to_contain_text("Use millimetres")
        for field in page.locator("#points input").all():
            field.fill(str(1000 * float(field.input_value())))
        expect(page.locator("#drawing-note")).to_contain_text("200 mm apart")
        pasted += f"\n{paste.input_value()}"

        page.get_by_role("button", name="Accept this position").click()
        page.locator("#confirm").get_by_role("button", name="OK").click()
        expect(page.locator("#setup-refusal")).to_contain_text("cannot see")
        wait_for(lambda: monitor.cameras[0].footage.state()["seconds_left"] < 598)
        page.get_by_role("button", name="Stop recording").click()
        with page.expect_download() as download:
            page.locator("#files a").click()
        download.value.save_as(tmp_path / "normal.mp4")
    assert (Video(tmp_path / "normal.mp4").frame_count >= 5, config.read_text()) == (True, text)
    config.write_text(text + pasted)
    camera = load_config(config).camera[0]
    assert camera.landmark == pytest.approx((0.1, 0.2, 0.3, 0.4), abs=0.005)
    assert camera.belt.calibration.points[2] == pytest.approx((275, 178, 1200, 0), abs=1)
