from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from commands import report
from sdk.monitor.config import PageConfig, load_config
from sdk.monitor.page.server import create_app
from sdk.monitor.service import Monitor
from services import wait_for

NAME = '<img src=x onerror="document.title=1">'


def test_requests_from_elsewhere_are_refused(site):
    with Monitor(load_config(site.write(name=NAME))) as monitor:
        camera, token = monitor.cameras[0], "a-long-enough-token"
        local, guarded = (
            create_app(PageConfig(**config), "box", [camera], monitor.log).test_client()
            for config in ({}, {"token": token})
        )
        event = wait_for(lambda: not camera.status().in_view and camera.status().latched)
        path = f"/api/cameras/0/acknowledge/{event}"
        assert local.post(path, json={}, headers={"Origin": "http://other.example"}).status_code == 403
        assert local.post(path, data={"a": "form"}).status_code == 403
        assert local.post(path, json={}, headers={"Host": "other.example"}).status_code == 403
        closed = "/metrics", f"/api/state?token={token}", "/api/events.csv", "/cameras/0/frame.jpg", "/footage/a.mp4"
        assert [guarded.get(page).status_code for page in closed] == [401] * len(closed)
        assert camera.status().latched == event
        assert guarded.post("/api/sign-in", json={"token": token}).status_code == 200
        assert guarded.post(path, json={"camera": "another"}).status_code == 404
        assert guarded.post(path, json={}, headers={"Origin": "http://localhost"}).json == {"refused": None}
        samples = {
            s.name: s for family in text_string_to_metric_families(local.get("/metrics").text) for s in family.samples
        }
        assert (samples["coal_state"].labels, samples["coal_state"].value) == ({"camera": NAME}, 1)


def test_an_operator_in_chromium(site, page, tmp_path):
    page.add_init_script("localStorage.operator = 'Li Wei'")
    with Monitor(load_config(site.write(name=NAME))) as monitor:
        page.goto(f"http://127.0.0.1:{site.page}/")
        expect(page.locator(".state")).to_have_text("ALARM")
        expect(page.locator("section h2")).to_have_text(NAME)
        expect(page.locator(".cause")).to_contain_text("Foreign object")
        expect(page.locator(".view b")).to_be_hidden()
        wait_for(lambda: page.locator(".latch img").evaluate("image => image.naturalWidth"))
        page.get_by_role("link", name="History").click()
        page.get_by_role("button", name="Mark as false").click()
        wait_for(lambda: page.locator("td img[src]").evaluate("image => image.naturalWidth"))
        wait_for(lambda: not monitor.cameras[0].status().in_view)
        page.get_by_role("link", name="Cameras").click()
        page.get_by_role("button", name="Acknowledge event").click()
        expect(page.locator(".state")).to_have_text("CLEAR")
        page.get_by_role("link", name="Set-up").click()
        page.get_by_role("button", name="Test the alarm").click()
        page.locator("#confirm").get_by_role("button", name="OK").click()
        page.locator("#tiles .alarm").click()
        expect(page.locator(".cause")).to_have_text("Test alarm · Li Wei")
        page.get_by_role("button", name="中文").click()
        expect(page.locator(".state")).to_have_text("报警")
    expect(page.locator(".state")).to_have_text("无数据")
    expect(page.locator("#summary")).to_contain_text("连接已中断")
    exported = report(
        "coal-run", "events", site.path, "--false-frames", tmp_path / "false", "--csv", tmp_path / "log.csv"
    )
    assert exported["false_frames"] == len(list((tmp_path / "false").iterdir())) == 1
    assert "Li Wei" in (tmp_path / "log.csv").read_text(encoding="utf-8-sig")
