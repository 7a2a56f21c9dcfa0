"""One self-contained page that sets runs side by side."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from captionzoo.errors import UserError
from captionzoo.evaluation.metrics import RESAMPLES, interval
from captionzoo.storage import replacing

MARK = '<meta name="generator" content="captionzoo compare">'
CURVES = {"validation_loss": "Validation loss", "validation_accuracy": "Validation token accuracy"}
COLOURS = ("#2563eb", "#d97706", "#059669", "#db2777", "#7c3aed", "#0891b2", "#65a30d", "#78716c")
VEIL_GREY, VEIL_OPACITY = 150, 205  # of 255; grey shows on dark and bright pictures alike


class Entry(NamedTuple):
    figures: dict[str, Any]
    cider_draws: np.ndarray
    history: list[dict[str, float]]
    captions: list[str]  # of the examples
    looks: list[tuple[str, np.ndarray]]  # each word of the first, with its light from 0 to 1


class Example(NamedTuple):
    name: str
    pixels: np.ndarray
    references: list[str]


class Axis:
    """Round ticks that span the values."""

    def __init__(self, values: Sequence[float]) -> None:
        rough = (max(values) - min(values) or 1) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough)
        first = math.floor(min(values) / step)
        self.ticks = [index * step for index in range(first, max(math.ceil(max(values) / step), first + 1) + 1)]

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


def check_destination(out: Path) -> None:
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name a file as --out, such as {out / 'report.html'}.")
    if out.exists():
        with out.open("rb") as page:
            if MARK.encode() not in page.read(512):
                raise UserError(f"{out} exists and is not an earlier comparison. Name another file as --out.")


def write_page(out: Path, source: str, entries: list[Entry], examples: list[Example], search: dict[str, Any]) -> None:
    leader = max(entries, key=lambda entry: entry.figures["cider"])
    publish(
        out,
        "comparison.html.jinja",
        title=f"Captioners on {source}",
        entries=entries,
        examples=examples,
        search=search,
        leader=leader.figures,
        gaps=[
            (each.figures, interval(leader.cider_draws - each.cider_draws)) for each in entries if each is not leader
        ],
        axes={
            metric: Axis([0, *(entry.figures["intervals"][metric][1] for entry in entries)])
            for metric in leader.figures["intervals"]
        },
        charts=[chart for key in CURVES if (chart := _chart(key, entries))],
    )


def publish(out: Path, template: str, **content: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"photo": lambda pixels: _address(Image.fromarray(pixels), "jpeg"), "veil": _veil}
    templates.filters["shown"] = lambda value, form: form.format(value)
    page = templates.get_template(template).render(mark=MARK, colours=COLOURS, resamples=RESAMPLES, **content)
    out.parent.mkdir(parents=True, exist_ok=True)
    check_destination(out)
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _chart(key: str, entries: list[Entry]) -> dict[str, Any] | None:
    lines = [[(point["seconds"] / 60, point[key]) for point in entry.history if key in point] for entry in entries]
    if not any(lines):
        return None
    minutes, values = zip(*(point for line in lines for point in line), strict=True)
    return {"title": CURVES[key], "lines": lines, "x": Axis([0, *minutes]), "y": Axis(values)}


def _veil(light: np.ndarray) -> str:
    """A pixel for each cell, which the browser stretches over the picture."""
    veil = Image.new("L", light.shape, VEIL_GREY)
    veil.putalpha(Image.fromarray((VEIL_OPACITY * (1 - light)).astype("uint8")))
    return _address(veil, "png")


def _address(picture: Image.Image, kind: str) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, kind)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
