"""Live sources, with real decoders, a real RTSP server and real GStreamer."""

import subprocess
import threading
import time
from contextlib import closing, contextmanager
from itertools import islice, product

import av
import cv2
import numpy as np
import pytest

import services
from commands import report, run
from runtime import InputError
from runtime.frames import prepare
from sdk.monitor.sources import decoders, gstreamer, live
from sdk.monitor.sources.address import Address
from sdk.monitor.sources.h264 import FrameNumbers
from sdk.monitor.sources.live import LiveSource
from sdk.monitor.sources.picture import Picture
from sdk.monitor.sources.stream import StreamReader
from services import free_port, program, wait_for

H264, H265 = ("-c:v", "libx264"), ("-c:v", "libx265", "-x265-params", "log-level=none:bframes=0:open-gop=0")


def encode(path, *options, size="320x180", seconds=2):
    source = "-f", "lavfi", "-i", f"testsrc2=size={size}:rate=25:duration={seconds}"
    subprocess.run([program("ffmpeg"), "-v", "error", *source, "-g", "25", *options, path], check=True)
    return path


@contextmanager
def started(text, **options):
    with closing(LiveSource("test", text if isinstance(text, Address) else Address(str(text)), **options)) as source:
        source.start()
        yield source


def first_picture(path):
    with av.open(str(path)) as container:
        return Picture(next(container.decode(video=0)), 0, 0, 0)


def read(path, change):
    """What a `StreamReader` gives when `change(index, packet)` gives each packet's replacements."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        reader = StreamReader(stream, decoders.FfmpegDecoder(stream), False, threading.Event())
        packets = [new for index, packet in enumerate(container.demux(stream)) for new in change(index, packet)]
        reader._packets = lambda: (
            (packet, packet.dts and float(packet.dts * stream.time_base), 0, 0) for packet in packets
        )
        return [item if isinstance(item, str) else item.pixels().tobytes() for item in reader]


def with_a_hole(packet):
    data = bytes(packet)
    damaged = av.Packet(data[: len(data) // 3] + data[len(data) // 2 :])
    damaged.pts, damaged.dts = packet.pts, packet.dts
    return [damaged]


WHOLE_FRAMES = "a frame", "a key frame", "16 frames"


@pytest.mark.parametrize(
    ("codec", "suffix", "loss"),
    [
        *product([(*H264, "-bf", "0")], ["ts", "mp4"], [*WHOLE_FRAMES, "part of a frame"]),
        *product([H265], ["ts"], WHOLE_FRAMES),  # a hole in an H.265 frame often decodes without any error
    ],
)
def test_after_lost_packets_no_wrong_picture_is_delivered(tmp_path, codec, suffix, loss):
    path = encode(tmp_path / f"camera.{suffix}", *codec, seconds=3)
    lost = {"a frame": [10], "a key frame": [25], "16 frames": range(5, 21), "part of a frame": [10]}[loss]
    replace = with_a_hole if loss == "part of a frame" else lambda packet: []
    sound = read(path, lambda index, packet: [packet])
    got = read(path, lambda index, packet: replace(packet) if index in lost else [packet])
    assert len(sound) == 75
    assert set(got) - set(sound) == {"damaged_stream"}
    assert got[-25:] == sound[-25:]


@pytest.mark.parametrize("suffix", ["ts", "mp4", "h264"])
@pytest.mark.parametrize(
    "settings",
    ["bframes=0", "bframes=3:b-pyramid=normal:open-gop=1", "slices=4:cqm=jvt", "interlaced=1", "intra-refresh=1"],
)
def test_a_sound_stream_shows_no_loss(tmp_path, suffix, settings):
    with av.open(str(encode(tmp_path / f"camera.{suffix}", *H264, "-x264-params", settings))) as container:
        numbers = FrameNumbers(container.streams.video[0].codec_context.extradata)
        assert all(numbers.follows(bytes(packet)) for packet in container.demux(video=0))
        assert numbers._number_bits >= 4


@pytest.mark.parametrize("colours", [(), ("-colorspace", "bt709"), ("-pix_fmt", "yuvj420p"), ("-pix_fmt", "yuv422p")])
@pytest.mark.parametrize("layout", [None, "nv12"])
def test_a_reduced_picture_gives_the_network_the_same_input(tmp_path, colours, layout):
    picture = first_picture(
        encode(tmp_path / "a.mp4", *H264, "-vf", "gblur=2", *colours, size="1920x1080", seconds=0.04)
    )
    if layout:
        picture = picture._replace(frame=picture.frame.reformat(format=layout))
    reduced = picture.reduced(320, 192)
    assert reduced.shape[:2] == ((1080, 1920) if picture.frame.format.name == "yuv422p" else (270, 480))
    ours, whole = (prepare(frame, np.empty((192, 320, 3), np.uint8)) for frame in (reduced, picture.pixels()))
    assert cv2.absdiff(ours, whole).mean() < 1.5


@pytest.mark.parametrize("password", ["a#b", "12/34", "a?b", "100%", "a@b#c"])
def test_a_password_that_breaks_an_address_is_explained(password):
    with pytest.raises(InputError, match="username and password") as caught:
        Address(f"rtsp://admin:{password}@127.0.0.1:554/stream")
    assert password not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["rtsp://a:b%23c@[::1]:554/x", "rtsp://a:b@c@localhost/x", "rtsp://localhost:554/x?key=a@b"]
)
def test_other_addresses_pass_unchanged(text):
    assert Address(text).url == text


def test_a_login_with_any_characters_and_a_wrong_one(tmp_path):
    port, password = free_port(), "a#b/c?d%41e@f+g"
    address = f"rtsp://127.0.0.1:{port}/belt"
    with (
        services.mediamtx(tmp_path, port, password),
        services.publisher(encode(tmp_path / "a.mp4", *H264), port, "belt"),
    ):
        with started(Address(address, "viewer", password)) as source:
            assert source.take(20).pixels().shape == (180, 320, 3)
            assert source.decoder == "software"
        with started(Address(address, "viewer", "wrong")) as source:
            wait_for(lambda: source.problem == "wrong_password")


def test_a_refused_login_is_not_tried_again_for_minutes(monkeypatch):
    waits = []

    def refuse(*arguments, **options):
        raise av.HTTPUnauthorizedError(401, "Unauthorized")

    monkeypatch.setattr(av, "open", refuse)
    source = LiveSource("test", Address("rtsp://127.0.0.1:9/belt"))
    source._stop.wait = lambda seconds: waits.append(seconds) or (len(waits) == 6 and source._stop.set())
    source._run()
    assert waits == [120, 240, 480, 960, 1800, 1800]


def test_a_usb_camera_by_its_id_is_retried_with_its_settings(monkeypatch):
    calls, own = [], av.open
    monkeypatch.setattr(av, "open", lambda *arguments, **options: calls.append(options) or own(*arguments, **options))
    with started(Address("/dev/v4l/by-id/usb-not-plugged-in", size=(1280, 720), fps=30, format="mjpeg")):
        wait_for(lambda: len(calls) > 2)
    assert calls[0]["format"] == "v4l2"
    assert calls[0]["options"].items() >= {"video_size": "1280x720", "framerate": "30", "input_format": "mjpeg"}.items()


def test_a_slow_decoder_says_so_and_keeps_its_connection(tmp_path, monkeypatch):
    own, opened, port = decoders.FfmpegDecoder.decode, [], free_port()
    monkeypatch.setattr(decoders.FfmpegDecoder, "decode", lambda *arguments: time.sleep(0.1) or own(*arguments))
    monkeypatch.setattr(live, "open_decoder", lambda *arguments: opened.append(1) or decoders.open_decoder(*arguments))
    video = encode(tmp_path / "a.mp4", *H264, "-bf", "0", seconds=30)
    address = f"rtsp://viewer:secret@127.0.0.1:{port}/belt"
    with services.mediamtx(tmp_path, port), services.publisher(video, port, "belt"), started(address) as source:
        wait_for(lambda: source.problem == "slow_decoder")
        source.take(0)
        assert source.take(20)  # from the next key frame
    assert len(opened) == 1


@pytest.fixture
def gst():
    pytest.importorskip("gi")
    return gstreamer.load_gstreamer()


@pytest.mark.parametrize("size", [(320, 180), (322, 182)])
def test_a_users_pipeline(gst, size):
    caps = "video/x-raw,width={},height={}".format(*size)
    with started(
        f"videotestsrc is-live=true pattern=solid-color foreground-color=0xff2060c0 ! {caps} ! appsink drop=1"
    ) as source:
        picture = source.take(20)
    assert picture.pixels().shape[1::-1] == size
    assert np.abs(picture.pixels().astype(int) - (0xC0, 0x60, 0x20)).max() <= 4
    assert source.decoder == "gstreamer"


def test_a_pipeline_names_its_decoder_and_its_mistakes(gst, tmp_path):
    video = encode(tmp_path / "a.mp4", *H264, "-pix_fmt", "yuv420p")
    with started(f"filesrc location={video} ! qtdemux ! h264parse ! avdec_h264") as source:
        assert source.take(20)
        assert source.decoder == "gstreamer avdec_h264"
    with pytest.raises(InputError, match="nosuchcamera"):
        LiveSource("test", Address("nosuchcamera ! queue"))


@pytest.fixture
def jetson(gst, monkeypatch):
    """GStreamer's software elements in the place of a Jetson's."""
    monkeypatch.setattr(gstreamer, "_DECODER", "avdec_h264")
    monkeypatch.setattr(gstreamer, "_CONVERTER", "videoconvert")


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_a_jetsons_decoder_is_chosen_and_gives_the_same_pictures(jetson, tmp_path, suffix):
    video = encode(tmp_path / f"a.{suffix}", *H264, "-bf", "0")
    with av.open(str(video)) as container:
        expected = {frame.to_ndarray().tobytes() for frame in container.decode(video=0)}
    with started(video, loop=True) as source:
        pictures = list(islice(iter(lambda: source.take(20), None), 10))
        assert source.decoder == "nvv4l2decoder"
    assert len(pictures) == 10
    assert {picture.frame.to_ndarray().tobytes() for picture in pictures} <= expected


def test_a_jetsons_decoder_over_rtsp(jetson, tmp_path):
    port, video = free_port(), encode(tmp_path / "a.mp4", *H264, "-bf", "0")
    address = f"rtsp://viewer:secret@127.0.0.1:{port}/belt"
    with services.mediamtx(tmp_path, port), services.publisher(video, port, "belt"), started(address) as source:
        assert source.take(20)
        assert source.decoder == "nvv4l2decoder"


def test_a_hardware_decoder_that_fails_gives_way_to_software_and_says_so(jetson, tmp_path, caplog):
    with started(encode(tmp_path / "a.ts", *H265), loop=True) as source:  # which this stand-in cannot decode
        assert source.take(20)
        assert source.decoder == "software"
    assert "nvv4l2decoder failed" in caplog.text


def test_a_decoder_that_is_not_there_is_refused_when_asked_for():
    with pytest.raises(InputError, match="nvv4l2decoder"):
        decoders.choose_decoder("nvv4l2decoder")


def test_conformance_times_a_camera_from_packet_to_result(segmenter, videos, tmp_path):
    port, video = free_port(), services.camera_file(videos / "face.mp4", tmp_path / "a.mp4", "-r", "5", "-g", "5")
    options = "--seconds", 2, "--budget-ms", 2000, "--backend", "cpu", "-o", tmp_path / "report", "--source"
    with services.mediamtx(tmp_path, port), services.publisher(video, port, "face"):
        figures = report("coal-run", "conformance", segmenter, *options, f"rtsp://viewer:secret@127.0.0.1:{port}/face")
        refused = run("coal-run", "conformance", segmenter, *options, f"rtsp://viewer:x@127.0.0.1:{port}/face", code=2)
    assert (figures["decoder"], figures["size"], figures["stages_ms"]["decode"] > 0) == ("software", "256x144", True)
    assert 3 < figures["fps"] < 7
    assert "refused the username or password" in refused.stderr
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "report").iterdir())
