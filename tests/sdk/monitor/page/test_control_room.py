"""The operator's page in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from services import wait_for

COUNT_BEEPS = (
    "window.beeps = 0; OscillatorNode.prototype.start = () => window.beeps++; OscillatorNode.prototype.stop = () => {}"
)


def open_as(page, address, name="Li Wei"):
    page.add_init_script(f"localStorage.operator = '{name}'")
    page.goto(address)


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (1366, 768), (390, 740)])
def test_the_last_of_32_cameras_shows_its_alarm_without_scrolling(page, room, width, height):
    page.set_viewport_size({"width": width, "height": height})
    with room.serve([f"belt {number}" for number in range(1, 33)]) as cameras:
        page.goto(room.address)
        expect(page).to_have_title("All clear | north")
        cameras[31].latch()
        cameras[30].see("dark")
        expect(page).to_have_title("ALARM: belt 32 · UNKNOWN: belt 31 | north")
        expect(page.locator("#tiles .alarm")).to_be_in_viewport(ratio=1)
        assert page.locator("header").bounding_box()["height"] < height / 2
        page.locator("#tiles .alarm").click()
        expect(page.get_by_role("button", name="Acknowledge event")).to_be_in_viewport()
        expect(page.locator("#summary")).to_be_in_viewport()


def test_the_sound_is_silenced_until_a_new_trouble(page, room):
    page.add_init_script(COUNT_BEEPS)
    with room.serve(["a", "b"]) as (first, second):
        page.goto(room.address)
        page.locator("#summary").click()
        first.latch()
        wait_for(lambda: page.evaluate("beeps"))
        page.get_by_role("button", name="Silence").click()
        expect(page.locator("#sound")).to_be_disabled()
        beeps = page.evaluate("beeps")
        page.wait_for_timeout(1500)
        assert page.evaluate("beeps") == beeps
        second.see("dark")
        wait_for(lambda: page.evaluate("beeps") > beeps)


def test_a_row_tells_what_became_of_its_event(page, room):
    with room.serve() as (camera,):
        older, newer = camera.latch(), camera.latch("unclean_stop")
        page.goto(room.address)
        expect(page.locator(".cause")).to_have_text("The monitor stopped without warning")
        page.get_by_role("button", name=f"Acknowledge event {newer}").click()
        page.locator("#name").fill("<b>Li</b> Wei")
        page.keyboard.press("Enter")
        expect(page.locator(".state")).to_have_text("CLEAR")
        page.get_by_role("link", name="History").click()
        rows = page.locator("#events tr")
        expect(rows.nth(0)).to_contain_text(f"event {newer} · also released {older} · <b>Li</b> Wei")
        expect(rows.nth(2)).to_contain_text(f"Acknowledged by <b>Li</b> Wei · with event {newer}")


def test_a_false_mark_hits_its_own_row_once_and_can_be_undone(page, room):
    with room.serve() as (camera,):
        event = camera.latch()
        open_as(page, f"{room.address}#/history")
        (button := page.locator("#events button")).focus()
        place = button.bounding_box()
        camera.latch()
        expect(page.get_by_role("button", name="Show new events")).to_be_enabled()
        expect(button).to_be_focused()
        page.mouse.dblclick(place["x"] + 5, place["y"] + 5, delay=60)
        expect(page.locator("#events td").nth(3)).to_have_text("False alarm")
        marks = room.log.newest(-1, ["marked_false", "unmarked_false"])
        assert [(mark["about"], mark["detail"]["operator"]) for mark in marks] == [(event, "Li Wei")]
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#events td").nth(3)).to_have_text("Foreign object")
        assert not room.log.false_marks()
    button.click()
    expect(page.get_by_text("may not have been done")).to_be_visible()


def test_the_history_pages_filters_sums_and_exports(page, room):
    with room.serve(["=a", "b"]) as (first, second):
        for _ in range(40):
            first.latch()
        second.latch("unwatched", seconds=90, metres=300)
        room.log.record("b", "state", state="unknown", reason="dark")
        room.log.flush()
        page.goto(f"{room.address}#/history")
        expect(page.locator("#events tr")).to_have_count(30)
        expect(page.locator("#totals")).to_contain_text("Objects 40False ones 0Stops 2Minutes unwatched 1.5Outages 1")
        page.get_by_role("button", name="Older").click()
        expect(page.locator("#events tr")).to_have_count(12)
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert download.value.path().read_text(encoding="utf-8-sig").count(",'=a,object,") == 40
        page.locator("#filter-camera").select_option("b")
        page.locator("#filter-kind").select_option("outages")
        expect(page.locator("#events tr")).to_have_text([re.compile("Camera outage · Too darkNot ended")])
        page.locator("#filter-to").fill("2020-01-01T00:00")
        expect(page.locator("#no-events")).to_be_visible()


def test_on_a_phone_in_chinese_rows_are_readable_and_have_no_english(page, room):
    page.set_viewport_size({"width": 390, "height": 740})
    with room.serve(["皮带"]) as (camera,):
        camera.acknowledge(camera.latch("unwatched", seconds=3, metres=9, reason="dark"), source="modbus 127.0.0.1")
        room.log.record("皮带", "model_refused", reason="model.onnx: is damaged")
        room.log.record("皮带", "mark_refused", camera.latch(moving=False), reason="it would hide a dark rod")
        room.log.flush()
        page.goto(f"{room.address}#/history")
        page.get_by_role("button", name="中文").click()
        expect(page.locator("#events")).to_contain_text("会遮盖测试异物")
        assert set(re.findall("[A-Za-z]+", page.locator("#events").inner_text())) == {"PLC", "Modbus"}
        assert max(row.bounding_box()["height"] for row in page.locator("#events tr").all()) < 200
        assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_signing_in_and_out_keeps_the_token_out_of_the_address(page, room):
    with room.serve(token=(token := "a+b/c=d&e;f 0123456789")):
        page.goto(f"{room.address}?token=old")
        expect(page.locator("#summary")).to_have_text("SIGNED OUT")
        page.locator("#sign-in-name").fill("Li Wei")
        for typed, expected in (("wrong", "Wrong token"), (token, "All clear")):
            page.get_by_label("Token").fill(typed)
            page.get_by_role("button", name="Sign in").click()
            expect(page.get_by_text(expected, exact=True)).to_be_visible()
        assert page.url == room.address
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("#summary")).to_have_text("SIGNED OUT")


def test_a_refusal_a_hung_picture_and_a_removed_camera_do_not_linger(page, room):
    with room.serve(["a", "b"]) as (camera, _):
        camera.latch()
        camera.see("dark", frames=1)
        open_as(page, room.address)
        page.get_by_role("button", name="Acknowledge event").click()
        expect(refusal := page.locator("section .refusal").first).to_contain_text("cannot see")
        camera.see()
        expect(refusal).to_be_empty(timeout=3000)
        expect(still := page.locator(".view b").first).to_be_hidden()
        page.route("**/live.jpg", lambda route: None)
        expect(still).to_be_visible()
    expect(page.locator("#tiles .no_data")).to_have_count(2)
    with room.serve(["b"]):
        expect(page.locator("section h2")).to_have_text(["b"])
        expect(page.locator("#tiles button")).to_have_count(1)
