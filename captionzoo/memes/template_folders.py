"""Reads templates in memegen's folder format: a config.yml beside a picture named default."""

import dataclasses
import logging
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from PIL import ImageColor

from captionzoo.errors import UserError, unknown_name
from captionzoo.memes.forms import BREAK, CHOICE, EMOTIONS, FORMS, recognise_form
from captionzoo.memes.templates import ALIGNMENTS, STYLES, TOP_AND_BOTTOM, Box, Template
from captionzoo.storage import inside

BUNDLED = Path(__file__).parent / "assets" / "templates"
MAX_CONFIG_BYTES = 64_000
MAX_BOXES = 20
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")  # stills prefer the first, animations the last

_RANGES = {
    **dict.fromkeys(["anchor_x", "anchor_y", "start"], (-1, 1)),
    **dict.fromkeys(["scale_x", "scale_y", "stop"], (0, 2)),
    "angle": (-360, 360),
}
_CHOICE_WORDS = r"\b(drake\w*|hotline bling|tuxedo|geordi|prefers?|two.panel)\b"
_EMOTION_WORDS = {
    "joy": r"\b(joy|happy|success\w*|win(ning)?|laugh\w*|smil\w+|party|cheers|celebrat\w+|awesome|excited)\b",
    "sadness": r"\b(sad(ness)?|cry\w*|tears|alone|lonely|bad luck|pain|depress\w+|disappoint\w+|first world)\b",
    "anger": r"\b(anger|angry|rage|furious|grumpy|annoy\w+|yell\w*|hate|facepalm|y u no)\b",
    "fear": r"\b(fear|afraid|scar(ed|y)|pani[ck]|terrif\w+|nervous|anxious|worr\w+|sweat\w*|brace)\b",
    "neutral": r"\b(neutral|think\w*|philoso\w+|skeptic\w*|confused|advice|not sure)\b",
}


def load_templates(folder: Path = BUNDLED) -> list[Template]:
    """One template's folder, or a folder of them, in which a broken one is reported and passed over."""
    templates = []
    faults = []
    for name, member in _template_folders(folder).items():
        try:
            templates.append(_read_template(name, inside(folder, member)))
        except UserError as fault:
            faults.append(fault)
    if not templates:
        raise faults[0]
    for message in faults:
        logging.getLogger(__name__).warning("Passed over a broken template. %s", message)
    return templates


def find_template(name: str, folder: Path = BUNDLED) -> Template:
    """The template of that name in a collection."""
    members = _template_folders(folder)
    if name not in members:
        raise unknown_name("template", name, members)
    return _read_template(name, inside(folder, members[name]))


def _template_folders(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise UserError(f"There is no template folder {folder}.")
    # memegen keeps its placeholders and downloads in folders that start with an underscore.
    members = [member for member in sorted(folder.iterdir()) if member.name[0] not in "._" and _is_template(member)]
    if members:
        return {member.name: member for member in members}
    if _is_template(folder):
        return {folder.resolve().name: folder}
    raise UserError(f"{folder} holds no templates. Each is a folder with a config.yml and a default.png or .jpg.")


def _is_template(folder: Path) -> bool:
    return (folder / "config.yml").exists() or any(folder.glob("default.*"))


def _read_template(name: str, folder: Path) -> Template:
    found = {path.suffix.lower(): path for path in folder.glob("default.*")}
    pictures = [_inside(folder, found[suffix]) for suffix in PICTURE_SUFFIXES if suffix in found]
    if not pictures:
        raise UserError(f"{folder} has no picture. Add one named default, ending in {', '.join(PICTURE_SUFFIXES)}.")
    path = _inside(folder, folder / "config.yml")
    try:
        return _describe(Template(name, pictures[0], pictures[-1]), _read_config(path))
    except (UserError, OSError) as fault:
        raise UserError(f"{path}: {fault}") from fault


def _inside(folder: Path, path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{folder} has no file {path.name}. Add it.")
    return inside(folder, path)


def _read_config(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"it is over the limit of {MAX_CONFIG_BYTES:,} bytes.")
    try:
        config = yaml.safe_load(path.read_bytes()) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"it is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict):
        raise UserError("it must hold keys such as `name:` and `text:`.")
    return config


def _describe(template: Template, config: dict[str, Any]) -> Template:
    """What the config states, and for the rest, what its name, keywords and example suggest."""
    boxes = _read_boxes(config["text"]) if "text" in config else TOP_AND_BOTTOM
    example = _texts(config, "example")
    name = " ".join(_texts(config, "name"))
    labels = " ".join([template.id.replace("-", " "), name, *_texts(config, "keywords")]).lower()
    emotions = _names(config, "emotions", EMOTIONS)
    best_for = _names(config, "best_for", FORMS)
    if "forms" in config:
        forms: frozenset[str] | None = _names(config, "forms", FORMS)
    else:
        forms = None if emotions or best_for else _guess_forms(name, labels, example, boxes)
    if forms and CHOICE in forms and (len(forms), len(boxes)) != (1, 2):
        raise UserError(f'a template for "{CHOICE}" has two text boxes and takes no other form.')
    if not emotions and not forms:  # a template that is tied to a form has the moods of that form
        emotions = _emotions_in(labels) or _emotions_in(" ".join(example).lower())
    return dataclasses.replace(
        template,
        boxes=boxes,
        example=example,
        stated_name=name,
        forms=forms,
        emotions=emotions,
        best_for=best_for or frozenset(form for form in FORMS if form.replace("-", " ") in labels),
    )


def _guess_forms(name: str, labels: str, example: tuple[str, ...], boxes: tuple[Box, ...]) -> frozenset[str] | None:
    if len(boxes) == 2 and re.search(_CHOICE_WORDS, labels):
        return frozenset([CHOICE])
    if len(boxes) <= 2 and (form := recognise_form(BREAK.join(example)) or recognise_form(name)):
        return frozenset([form])
    spans_picture = all(box.scale_x >= 0.8 for box in boxes)
    top_and_bottom = len(boxes) == 2 and spans_picture and boxes[0].anchor_y < 0.2 and boxes[1].anchor_y > 0.6
    # A line left blank, or a name that the example says aloud, marks a catchphrase that is none of our forms.
    own_catchphrase = not all(example) or (" " in name and _letters(name) in _letters("".join(example)))
    return None if top_and_bottom and not own_catchphrase else frozenset()


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _emotions_in(text: str) -> frozenset[str]:
    return frozenset(emotion for emotion, words in _EMOTION_WORDS.items() if re.search(words, text))


def _texts(config: dict[str, Any], key: str) -> tuple[str, ...]:
    value = config.get(key) or []
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise UserError(f"`{key}` must be text or a list of texts. Put quotes around text that holds a colon.")
    return tuple("" if item is None else str(item) for item in items)


def _names(config: dict[str, Any], key: str, known: Collection[str]) -> frozenset[str]:
    return frozenset(_one_of(f"`{key}` entry", name, known) for name in _texts(config, key) if name)


def _one_of(kind: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise unknown_name(kind, name, known)
    return name


def _read_boxes(entries: Any) -> tuple[Box, ...]:
    if not (isinstance(entries, list) and 1 <= len(entries) <= MAX_BOXES and all(isinstance(e, dict) for e in entries)):
        raise UserError(f"`text` must list 1 to {MAX_BOXES} boxes, each with keys such as `anchor_y:`.")
    boxes = []
    for number, entry in enumerate(entries, start=1):
        try:
            box = Box(**{key: _read_setting(key, value) for key, value in entry.items()})
            if box.stop and box.start >= min(box.stop, 1):
                raise UserError("`start` must be below both `stop` and 1, or the line never shows.")
        except UserError as fault:
            raise UserError(f"text box {number}: {fault}") from fault
        boxes.append(box)
    return tuple(boxes)


def _read_setting(key: Any, value: Any) -> Any:
    _one_of("key", str(key), [field.name for field in dataclasses.fields(Box)])
    if key in _RANGES:
        low, high = _RANGES[key]
        if not (isinstance(value, int | float) and low <= value <= high):
            raise UserError(f"`{key}` must be a number from {low} to {high}.")
        return float(value)
    if not isinstance(value, str):
        raise UserError(f'`{key}` must be text. Put quotes around a value such as "#ffcc00".')
    if key == "style":
        return _one_of("style", value or Box.style, STYLES)
    if key == "align":
        return _one_of("alignment", value, ALIGNMENTS)
    if key == "color":
        try:
            ImageColor.getrgb(value)
        except ValueError as error:
            raise UserError(f'"{value}" is not a colour. Use a CSS name or "#rrggbb".') from error
    return value
