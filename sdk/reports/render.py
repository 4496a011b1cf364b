"""Reports as text tables and as one self-contained HTML page."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from runtime.media.images import encode_image
from runtime.output_folder import OutputFolder

Table = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Table = ()  # the first row is the heading
    picture: np.ndarray | None = None


@dataclass(frozen=True)
class Heading:
    """What a report opens with, so that it can be signed as it is."""

    title: str
    verdict: Sequence[str]  # in plain sentences, the main one first
    facts: dict[str, str]  # what was tried, where, when and for how long

    @property
    def lines(self) -> list[str]:
        return [*self.verdict, "", *text_table([(f"{name}:", value) for name, value in self.facts.items()]), ""]


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        if math.isnan(value):
            return "-"
        return f"{value:.2g}" if 0 < abs(value) < 0.005 else f"{value:.3f}"  # so that a small rate never reads as 0
    return str(value)


def text_table(table: Table) -> list[str]:
    cells = [[format_cell(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def plot(draw: Callable[[Any], object], **labels: Any) -> np.ndarray:
    """A BGR picture of what `draw` puts on a pair of Matplotlib axes."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    canvas = FigureCanvasAgg(Figure((7, 4), layout="constrained"))
    draw(axes := canvas.figure.subplots())
    axes.set(**labels)
    canvas.draw()
    return cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)


def render_page(heading: Heading, sections: Sequence[Section]) -> bytes:
    from jinja2 import Environment

    environment = Environment(autoescape=True)
    environment.filters["figure"] = format_cell
    environment.filters["png"] = lambda picture: base64.b64encode(cv2.imencode(".png", picture)[1].data).decode()
    template = environment.from_string((files("sdk.reports") / "template.html").read_text(encoding="utf-8"))
    return template.render(heading=heading, sections=sections).encode(errors="replace")


def write_report(folder: Path, heading: Heading, sections: Sequence[Section], **pictures: np.ndarray) -> None:
    """report.html, and each of `pictures` beside it."""
    files = {f"{name}.png": encode_image(f"{name}.png", picture) for name, picture in pictures.items()}
    OutputFolder(folder).write_all(files | {"report.html": render_page(heading, sections)})
