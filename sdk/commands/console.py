"""What the commands share: options, reports, and exit codes with no traceback for a user's mistake."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runtime.errors import CheckError, CoalEdgeError
from runtime.strict_json import to_json
from runtime.targets import BACKENDS

PATH = click.Path(path_type=Path)
TARGETS = ("auto", *BACKENDS)
_EXTRAS = {
    module: extra
    for extra, modules in {
        "report": "jinja2 matplotlib",
        "export": "filelock onnx",
        "train": "onnxsim safetensors timm torch torchvision",
        "monitor": "flask paho prometheus_client pydantic pyModbusTCP tomli waitress",
    }.items()
    for module in modules.split()
}


class Command(click.Command):
    """Exits 1 for a failed check and 2 for bad input."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if error.name not in _EXTRAS:
                raise
            # Training needs all of the smaller extras, whichever module it missed first.
            extra = "train" if ctx.find_root().info_name == "coal-train" else _EXTRAS[error.name]
            code, message = 2, f'this needs {error.name}; in the checkout, run pip install ".[{extra}]"'
        except OSError as error:
            # A write to a full disk does not say which file it was for.
            place = error.filename or ctx.params.get("output") or ctx.params.get("model")
            code, message = 2, f"{place}: {error.strerror}" if place and error.strerror else str(error)
        except MemoryError:
            code, message = 2, "out of memory; use smaller pictures or a smaller --size"
        except CoalEdgeError as error:
            code, message = 1 if isinstance(error, CheckError) else 2, str(error)
        say(f"Error: {message}")
        ctx.exit(code)


class Program(click.Group):
    command_class = Command

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, **kwargs)


class Size(click.ParamType):
    name = "WxH"

    def __init__(self, least: int, most: int) -> None:
        self._least, self._most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX*\u00d7]\s*(\d{1,9})\s*", value)
        if not match or not all(self._least <= int(side) <= self._most for side in match.groups()):
            self.fail(f"{value!r} is not a size like 640x480 with sides of {self._least} to {self._most}", param, ctx)
        return int(match[1]), int(match[2])


class Positive(click.FloatRange):
    """Above 0 and finite; FloatRange alone lets NaN through."""

    name = "number"

    def __init__(self, most: float | None = None) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a finite number", param, ctx)
        return number


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
model_argument = click.argument("model", type=PATH, default="model")


def say(message: str) -> None:
    click.echo(message, err=True)


def report(as_json: bool, figures: dict[str, Any], lines: list[str], passed: bool = True) -> None:
    click.echo(to_json(figures) if as_json else "\n".join(lines))
    if not passed:
        raise click.exceptions.Exit(1)


def name_list(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, ...] | None:
    if value is None:
        return None if param.name == "ignore" else ()
    return () if value == "none" else tuple(re.split("[,\uff0c]", value))


def number_list(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[float, ...] | None:
    try:
        return None if value is None else tuple(map(float, re.split("[,\uff0c]", value.strip("[]() "))))
    except ValueError:
        raise click.BadParameter(f"{value!r} is not numbers like 0.45,0.45,0.45") from None
