"""Where a camera's pictures come from, and how to ask for them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote

from runtime.errors import InputError

Kind = Literal["file", "stream", "usb", "pipeline"]
_URL = re.compile(r"(?P<scheme>\w+://)(?P<authority>[^/?#]*)(?P<rest>.*)", re.DOTALL)
# "@" and then a host: after the first "/", "?" or "#", it shows that this character was part of a password.
_HOST_AFTER_LOGIN = re.compile(r"@([\w.-]+(:\d+|/)|[\d.]{7,}$)")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")


def kind_of(text: str) -> Kind:
    if re.search(r"\s!\s", text) and not os.path.exists(text):  # noqa: PTH110 (pathlib's raises on a long name)
        return "pipeline"
    if "://" in text:
        return "stream"
    return "usb" if text.startswith("/dev/") else "file"


@dataclass(frozen=True)
class Address:
    """`text` may hold a password, so no message repeats it."""

    text: str = field(repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    size: tuple[int, int] | None = None
    fps: float | None = None
    format: str | None = None  # a USB camera's: mjpeg, h264 or yuyv422

    def __post_init__(self) -> None:
        if (self.size or self.format) and self.kind != "usb":
            raise InputError("size and format are for a USB camera; set a network camera's on its own web page")
        if self.password is not None and self.username is None:
            raise InputError("a password needs a username")
        if self.username is not None and self.kind != "stream":
            raise InputError("username and password are for an address like rtsp://host/path")
        if self.kind == "stream" and (url := _URL.match(self.text)):
            self._check_login(url["authority"], url["rest"])

    def _check_login(self, authority: str, rest: str) -> None:
        login, _, host = authority.rpartition("@")
        bad_port = re.search(r":\d*[^\d\]:][^\]]*$|:$", host)
        cut_short = ":" in authority and "@" in rest and (bad_port or _HOST_AFTER_LOGIN.search(rest))
        if cut_short or _BAD_ESCAPE.search(login):
            raise InputError(
                "the password in source seems to hold #, /, ? or %, which mean something else in an address; "
                "take it out and give the keys username and password, or write these as %23, %2F, %3F and %25"
            )
        if login and self.username is not None:
            raise InputError("the login is given both in source and as username; keep one")

    @property
    def kind(self) -> Kind:
        return kind_of(self.text)

    @property
    def url(self) -> str:
        """What FFmpeg opens, with the login in it."""
        if self.username is None:
            return self.text
        login = f"{quote(self.username, safe='')}:{quote(self.password or '', safe='')}"
        return self.text.replace("://", f"://{login}@", 1)

    @property
    def ffmpeg_options(self) -> dict[str, str]:
        if self.kind == "file":
            return {"protocol_whitelist": "file"}  # a playlist named like a video must not make us fetch anything
        # A short probe, since the stream's description already says what it holds.
        options = {"probesize": "32", "analyzeduration": "0", "fpsprobesize": "0"}
        if self.kind == "stream":
            return options | {"rtsp_transport": "tcp"}
        usb = {
            "video_size": self.size and "{}x{}".format(*self.size),
            "framerate": self.fps and f"{self.fps:g}",
            "input_format": self.format,
        }
        return options | {name: value for name, value in usb.items() if value}
