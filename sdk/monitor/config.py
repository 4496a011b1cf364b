"""The monitor's TOML file."""

from __future__ import annotations

import difflib
import ipaddress
import socket
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from runtime.errors import InputError
from runtime.targets import BACKENDS, PRECISIONS
from sdk.monitor.belt.profile_config import ProfileConfig
from sdk.monitor.config_table import Place, Port, Positive, Share, Table, beside_config
from sdk.monitor.sources.address import Address, kind_of

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CAMERAS = 32
_MAX_BYTES = 2**20
# What is taken for a belt whose figures are not given: about the fastest in a mine, under a close camera.
_FAST_BELT_M_S, _SHORT_VIEW_M = 6.5, 2.0
_USEFUL_VIEW = 0.75  # of the view's length; at its far end an object is too small to rely on
_LEAST_SPAN_MM = 100  # anything lower was typed in metres


def _auto_or(choices: Iterable[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in ("auto", *choices):
            raise ValueError(f"must be one of auto, {', '.join(choices)}")
        return value

    return AfterValidator(check)


_LOOPBACK = ipaddress.ip_address("127.0.0.1")


class CalibrationConfig(Table):
    size: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]]
    points: list[tuple[float, float, float, float]] = Field(min_length=4, max_length=1000)
    lens: tuple[Positive, Positive, float, float] | None = None
    distortion: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)
    camera_moves: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> CalibrationConfig:
        if any(self.distortion) and not self.lens:
            raise ValueError("distortion needs lens = [fx, fy, cx, cy]")
        heights = [height for *_, height in self.points]
        if 0 < (span := max(heights) - min(heights)) < _LEAST_SPAN_MM:
            raise ValueError(f"the points span only {span:g} mm in height or length; give millimetres")
        return self


class BeltConfig(Table):
    threshold: Positive | None = None
    confirm: int = Field(default=3, ge=1)
    of: int = Field(default=5, ge=1, le=250)
    speed_m_s: Positive | None = None
    view_length_m: Positive | None = None
    stop_distance_m: Positive | None = None
    observe_only: bool = False
    latch_unwatched: bool = True
    false_stops_per_shift: Positive = 0.5
    width_mm: Positive | None = None
    calibration: CalibrationConfig | None = None

    @property
    def assumed_speed_m_s(self) -> float:
        return self.speed_m_s or _FAST_BELT_M_S

    @property
    def assumed_view_length_m(self) -> float:
        return self.view_length_m or _SHORT_VIEW_M

    @property
    def hiding_length_m(self) -> float:
        """If more belt than this passes between two frames, an object may be in neither."""
        return _USEFUL_VIEW * self.assumed_view_length_m

    @model_validator(mode="after")
    def _consistent(self) -> BeltConfig:
        if self.confirm > self.of:
            raise ValueError(f"confirm ({self.confirm}) must be at most `of` ({self.of})")
        if bool(self.speed_m_s) != bool(self.view_length_m) or (self.stop_distance_m and not self.speed_m_s):
            raise ValueError("give both speed_m_s and view_length_m, so that the time an object is in view is known")
        if self.width_mm and self.width_mm < _LEAST_SPAN_MM:
            raise ValueError(f"a belt of {self.width_mm:g} mm is too narrow to be true; give width_mm in millimetres")
        return self


class DrumConfig(Table):
    min_mm: float
    max_mm: float
    below_roof_mm: float = Field(default=100, ge=0)
    max_rate_mm_s: Positive = 50

    @model_validator(mode="after")
    def _consistent(self) -> DrumConfig:
        if self.min_mm >= self.max_mm:
            raise ValueError("min_mm must be below max_mm")
        if max(abs(self.min_mm), abs(self.max_mm)) < _LEAST_SPAN_MM:
            raise ValueError(f"the drum would stay within {self.max_mm:g} mm; give millimetres")
        return self


class FaceConfig(Table):
    coal: list[str] = Field(default=["coal"], min_length=1)
    rock: list[str] = Field(default=["rock"], min_length=1)
    max_band: float = Field(default=0.05, gt=0, le=0.25)
    min_confidence: Share = 0.4
    smoothing_s: float = Field(default=0.5, ge=0)
    calibration: CalibrationConfig | None = None
    drum: DrumConfig | None = None

    @model_validator(mode="after")
    def _consistent(self) -> FaceConfig:
        if self.drum and not self.calibration:
            raise ValueError("a drum height is in millimetres, so add [camera.face.calibration]")
        return self


class CameraConfig(Table):
    name: str = Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]*$")
    model: Place | None = None
    source: SecretStr
    username: str | None = None
    password: SecretStr | None = None
    size: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]] | None = None
    format: Literal["mjpeg", "h264", "yuyv422"] | None = None
    decoder: Literal["auto", "software", "nvdec", "nvv4l2decoder"] = "auto"
    fps: Positive = 25
    loop: bool = False
    delay_ms: float = Field(default=0, ge=0)
    max_age_ms: Positive = 500
    deadline_ms: Positive = 200
    landmark: tuple[Share, Share, Share, Share] | None = None
    backend: Annotated[str, _auto_or(BACKENDS)] = "auto"
    precision: Annotated[str, _auto_or(PRECISIONS)] = "auto"
    threads: int | None = Field(default=None, ge=1)
    belt: BeltConfig | None = None
    profile: ProfileConfig | None = None
    face: FaceConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _files_beside_config(cls, values: Any, info: ValidationInfo) -> Any:
        if isinstance(values, dict) and isinstance(source := values.get("source"), str) and kind_of(source) == "file":
            return values | {"source": str(beside_config(Path(source), info))}
        return values

    @property
    def models(self) -> list[Path]:
        paths = self.model, self.profile.model if self.profile else None
        return [path for path in paths if path] if self.model else []

    @property
    def address(self) -> Address:
        password = self.password.get_secret_value() if self.password else None
        # A USB camera is asked for a frame rate only if the user has named one.
        fps = self.fps if "fps" in self.model_fields_set else None
        return Address(self.source.get_secret_value(), self.username, password, self.size, fps, self.format)

    @model_validator(mode="after")
    def _consistent(self) -> CameraConfig:
        _ = self.address  # which checks itself
        if self.delay_ms + 1000 / self.fps >= self.max_age_ms:
            raise ValueError("max_age_ms must be above delay_ms plus one frame's time, or every result would be stale")
        if self.belt and self.belt.speed_m_s and self.belt.view_length_m:
            frames = self.belt.view_length_m / self.belt.speed_m_s * self.fps
            if frames < self.belt.of:
                raise ValueError(
                    f"an object crosses the view in {frames:.1f} frames, too few to confirm {self.belt.confirm} of "
                    f"{self.belt.of}; widen the view, raise fps, or lower belt.confirm and belt.of"
                )
        if self.profile:
            belt = self.belt or BeltConfig()
            in_view_s = belt.hiding_length_m / belt.assumed_speed_m_s
            self.profile.check_against(in_millimetres=bool(belt.width_mm or belt.calibration), in_view_s=in_view_s)
        return self

    def check_belt_is_covered(self) -> None:
        """Only the model shows that a camera is over a belt, so this is not checked with the rest."""
        belt = self.belt or BeltConfig()
        if belt.assumed_speed_m_s / self.fps > belt.hiding_length_m:
            raise InputError(
                f"camera {self.name}: at {self.fps:g} frames a second, an object on a belt of "
                f"{belt.assumed_speed_m_s:g} m/s could pass unseen; "
                "give belt.speed_m_s and belt.view_length_m, or raise fps"
            )


class ModbusConfig(Table):
    host: IPvAnyAddress = _LOOPBACK
    port: Port = 5020
    writers: list[IPvAnyNetwork] = Field(default=[])
    machine_state_s: Positive = 3


class PageConfig(Table):
    enabled: bool = True
    host: IPvAnyAddress = _LOOPBACK
    port: Port = 8420
    token: SecretStr | None = Field(default=None, min_length=16)

    @model_validator(mode="after")
    def _consistent(self) -> PageConfig:
        if self.enabled and not self.host.is_loopback and not self.token:
            raise ValueError("beyond loopback the page needs a token of 16 characters or more")
        return self


class MqttConfig(Table):
    host: str = Field(min_length=1)
    port: Port | None = None
    prefix: str = Field(default="coal-edge", pattern=r"^[^#+$\x00]+$")
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    ca_file: Place | None = None


class OpcUaConfig(Table):
    host: IPvAnyAddress = _LOOPBACK
    port: Port = 4840
    username: str | None = Field(default=None, min_length=1)
    password: SecretStr | None = Field(default=None, min_length=8)
    certificate: Place | None = None
    private_key: Place | None = None

    @model_validator(mode="after")
    def _consistent(self) -> OpcUaConfig:
        if bool(self.username) != bool(self.password) or bool(self.certificate) != bool(self.private_key):
            raise ValueError("give username with password, and certificate with private_key")
        if not self.host.is_loopback and not (self.password and self.certificate):
            raise ValueError("beyond loopback it needs a username and password, and a certificate and private_key")
        return self


class LogConfig(Table):
    folder: Place = Field(default=Path("monitor-log"), validate_default=True)
    quota_mb: Positive = 2000
    clip_s: float = Field(default=3, gt=0, le=30)


class Config(Table):
    box: str = Field(default_factory=socket.gethostname, min_length=1, max_length=64)
    camera: list[CameraConfig] = Field(min_length=1, max_length=MAX_CAMERAS)
    modbus: ModbusConfig | None = None
    opcua: OpcUaConfig | None = None
    page: PageConfig = PageConfig()
    mqtt: MqttConfig | None = None
    log: LogConfig = Field(default={}, validate_default=True)

    @model_validator(mode="after")
    def _consistent(self) -> Config:
        if len({camera.name for camera in self.camera}) < len(self.camera):
            raise ValueError("two cameras have the same name")
        return self


def load_config(path: Path) -> Config:
    """Paths in the file are relative to its own folder. No message repeats a value, since one may be a password."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MB for a config")
    try:
        return Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")), context=path.parent)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        advice = "use plain spaces, straight quotes around text, and 'single' ones around a Windows path"
        raise InputError(f"{path}: {error}; {advice}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_explain, error.errors()))}") from None


def _explain(error: Any) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "extra_forbidden":
        known = {name for table in Table.__subclasses__() for name in table.model_fields}
        close = difflib.get_close_matches(error["loc"][-1], sorted(known), 1)
        if close == [error["loc"][-1]]:
            return f"{key} is an unknown key here; it belongs under another heading"
        return f"{key} is an unknown key; " + (f"did you mean {close[0]}?" if close else "remove it")
    if error["type"] == "missing":
        return f"{key} is missing; add it"
    return f"{key}: {error['msg'].removeprefix('Value error, ')}".removeprefix(": ")
