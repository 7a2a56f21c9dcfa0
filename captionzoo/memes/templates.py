"""What a template is, and which ones suit a caption."""

import random
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from captionzoo.errors import UserError
from captionzoo.memes.forms import CHOICE


def _upper(text: str) -> str:
    # Greek drops its accents in capitals, which str.upper does not do.
    return unicodedata.normalize("NFC", re.sub("(?<=[Α-Ω])\u0301", "", unicodedata.normalize("NFD", text.upper())))


STYLES: dict[str, Callable[[str], str]] = {
    "upper": _upper,
    "lower": str.lower,
    "title": str.title,
    "capitalize": str.capitalize,
    "default": lambda text: text.capitalize() if text.islower() else text,
    "mock": lambda text: "".join(letter.upper() if place % 2 else letter.lower() for place, letter in enumerate(text)),
    "none": str,
}
ALIGNMENTS = {"left": 0.0, "start": 0.0, "center": 0.5, "right": 1.0, "end": 1.0}


@dataclass(frozen=True)
class Box:
    """Where and how one line is drawn, with memegen's names and defaults. Lengths are shares of the picture."""

    anchor_x: float = 0.0  # the top left corner of the box's bounds, after it is turned
    anchor_y: float = 0.0
    scale_x: float = 1.0
    scale_y: float = 0.2
    angle: float = 0.0  # degrees, anticlockwise
    style: str = "upper"
    color: str = "white"
    font: str = "thick"
    align: str = "center"
    start: float = 0.0  # the share of an animation during which the line shows
    stop: float = 1.0


TOP_AND_BOTTOM = (Box(), Box(anchor_y=0.8))


@dataclass(frozen=True)
class Template:
    """A picture with boxes for text, and what it is chosen for."""

    id: str
    picture: Path | bytes
    animation: Path | bytes  # the source of moving output; for most templates, the picture again
    boxes: tuple[Box, ...] = TOP_AND_BOTTOM
    emotions: frozenset[str] = frozenset()  # empty if unknown
    forms: frozenset[str] | None = None  # the only forms it takes; None for any but a two-panel choice
    best_for: frozenset[str] = frozenset()
    example: tuple[str, ...] = ()
    stated_name: str = ""

    @property
    def name(self) -> str:
        """What to call it in a list."""
        return self.stated_name or self.id.replace("-", " ").capitalize()

    def fits(self, form: str | None) -> bool:
        """Whether it takes captions of this form."""
        return form != CHOICE if self.forms is None else form in self.forms

    def suits(self, emotion: str) -> bool:
        """Whether it shows this emotion, or none that is known."""
        return not self.emotions or emotion in self.emotions


_SOBER_PICTURE = Path(__file__).parent / "assets" / "sober.png"
# A plain card, for grave news and for long texts. It belongs to no collection, so it is never chosen for a joke.
SOBER = Template(
    "sober", _SOBER_PICTURE, _SOBER_PICTURE, (Box(0.04, 0.04, 0.92, 0.92, style="none", color="#e8e6e1", font="thin"),)
)


def picture_template(picture: Path | bytes) -> Template:
    """A user's own picture or animation, with a line at the top and one at the bottom."""
    return Template("photo" if isinstance(picture, bytes) else Path(picture).stem, picture, picture)


def with_boxes(templates: Iterable[Template], count: int) -> list[Template]:
    """The templates for a text of `count` lines: those with as many boxes, and those tied to a form."""
    # Other layouts than top and bottom are chosen for no written caption, but a user's own lines can fill them.
    return [
        each if each.forms or count == len(TOP_AND_BOTTOM) else replace(each, forms=None)
        for each in templates
        if each.forms or len(each.boxes) == count
    ]


def choose_templates(
    templates: Iterable[Template], emotion: str, form: str | None, count: int = 1, seed: int | str = 0
) -> list[Template]:
    """Up to `count` templates that fit the form, best first. A seed that includes the caption gives variety."""
    fitting = [template for template in templates if template.fits(form)]
    if not fitting:
        wanted = f'the form "{form}"' if form else "a caption without a catchphrase"
        raise UserError(f"No template fits {wanted}. Name one with --template, or set `forms:` in its config.yml.")

    def rank(template: Template) -> tuple[bool, bool, int, float]:
        closeness = [emotion in template.emotions, not template.emotions, "neutral" in template.emotions, True]
        luck = random.Random(f"{seed} {template.id}").random()
        luck -= 0.6 * (form in template.best_for)
        return not template.suits(emotion), template.forms is None, closeness.index(True), luck

    return sorted(fitting, key=rank)[:count]
