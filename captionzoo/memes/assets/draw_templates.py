"""Composes the bundled templates from Fluent Emoji 3D.

npm pack @lobehub/fluent-emoji-3d@1.1.0 && tar xzf lobehub-fluent-emoji-3d-1.1.0.tgz
python captionzoo/memes/assets/draw_templates.py package/assets
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image, ImageColor, ImageFilter

SIDE, MOVING_SIDE, FRAME_COUNT = 800, 540, 12
TOP_AND_BOTTOM = [{"anchor_y": 0.01, "scale_y": 0.24}, {"anchor_y": 0.75, "scale_y": 0.24}]
PANELS = [
    {"anchor_x": 0.46, "anchor_y": top, "scale_x": 0.53, "scale_y": 0.44, "color": "#15151f"} for top in (0.03, 0.53)
]
PROP_PLACES = [(0.13, 0.38, 0.19, 14), (0.87, 0.62, 0.19, -12), (0.87, 0.36, 0.12, -18), (0.13, 0.63, 0.12, 10)]


@dataclass(frozen=True)
class Scene:
    face: str
    props: str
    colours: str  # centre and edge
    emotions: str
    best_for: str = ""
    forms: str = ""
    moves: bool = False


SCENES = {
    "cool": Scene("😎", "✨", "#3fe0ff #1546c8", "joy", "success i-dont-always what-if-i-told-you"),
    "party": Scene("🥳", "🎉 🎈", "#d77bff #4d14a8", "joy", "success everywhere", moves=True),
    "starstruck": Scene("🤩", "🌟 ✨", "#5d8bff #1a1470", "joy", "that-feeling-when brace-yourselves"),
    "champion": Scene("😁", "🏆 ✨", "#4fe8a8 #06665c", "joy", "success"),
    "content": Scene("😌", "🌸 🍃", "#8fe3e0 #1f7a9c", "joy", "got-that-going that-feeling-when advice"),
    "sobbing": Scene("😭", "💧", "#62a8f0 #10286b", "sadness", "that-feeling-when y-u-no", moves=True),
    "rainy-day": Scene("😢", "🌧️ 💧", "#7f93b8 #1d2742", "sadness", "bad-luck got-that-going"),
    "heartbroken": Scene("🥺", "💔 🥀", "#9d86dc #2b1b5e", "sadness", "and-its-gone bad-luck"),
    "weary": Scene("😩", "🪫 💧", "#56b2bd #12384f", "sadness", "bad-luck one-does-not-simply bad-time"),
    "melting": Scene("🫠", "💧", "#8c8ff0 #262273", "sadness fear", "and-its-gone that-feeling-when"),
    "fuming": Scene("😤", "💢", "#9a5bd6 #2a0d4d", "anger", "am-i-the-only-one change-my-mind are-you-kidding-me"),
    "furious": Scene("😡", "🔥", "#ffc23d #a81c07", "anger", "y-u-no am-i-the-only-one", moves=True),
    "cursing": Scene("🤬", "⚡ 💥", "#64689c #14142b", "anger", "y-u-no everywhere"),
    "unamused": Scene("😒", "☕ 💤", "#58aaa6 #123c48", "anger", "that-would-be-great bad-time are-you-kidding-me"),
    "grumpy-cat": Scene("😾", "💢", "#7f9cc9 #1f2d52", "anger", "bad-luck that-would-be-great"),
    "screaming": Scene("😱", "⚡", "#a062f0 #1e0947", "fear", "everywhere that-feeling-when nope", moves=True),
    "cold-sweat": Scene("😰", "⚠️ 💧", "#3dbfa0 #07303a", "fear", "brace-yourselves bad-time nope"),
    "grimacing": Scene("😬", "💧", "#f0739c #5e0f45", "fear", "bad-time too-afraid-to-ask not-sure-if"),
    "peeking": Scene("🫣", "🦇 🕯️", "#7670cf #120f33", "fear", "too-afraid-to-ask brace-yourselves asking-for-a-friend"),
    "thinking": Scene("🤔", "❔", "#55b8ff #143d96", "neutral", "not-sure-if too-afraid-to-ask asking-for-a-friend"),
    "monocle": Scene("🧐", "🎩 📜", "#49b88c #0b3d33", "neutral", "one-does-not-simply i-dont-always true-story"),
    "sceptical": Scene("🤨", "❔", "#b08af0 #3a1f7a", "neutral", "not-sure-if am-i-the-only-one"),
    "smug": Scene(
        "😏",
        "☕ 💬",
        "#ee6f9a #611246",
        "neutral joy",
        "change-my-mind i-dont-always what-if-i-told-you challenge-accepted",
    ),
    "wise-duck": Scene("🦆", "💡 🌿", "#8fe0f5 #16659e", "neutral", "advice"),
    "all-fine": Scene("🐶", "🔥 ☕ 🔥 🔥", "#ffd75e #b8330a", "fear sadness anger", forms="this-is-fine", moves=True),
}
CHOICES = {
    "nah-yeah": ("😒", "😎", "#ff8f9c #b3204d", "#5fe8b0 #0a7d6b", "neutral joy anger"),
    "cat-verdict": ("😾", "😻", "#93a5d1 #34426e", "#ffa3d1 #b52a7d", "joy anger"),
    "dread-relief": ("😰", "😌", "#9a7be8 #2e1773", "#8fe3e0 #1f7a9c", "fear sadness"),
    "tears-cheers": ("😩", "🤩", "#7f9fc9 #22365e", "#c58aff #5a1bb5", "sadness joy fear anger"),
}


def backdrop(colours: str, width: int, height: int) -> Image.Image:
    """A glow with soft rays."""
    centre, edge = (np.array(ImageColor.getrgb(colour)) for colour in colours.split())
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    distance = np.hypot(x, y)
    rays = np.tanh(np.sin(14 * np.arctan2(y, x)) * 25 * distance)
    blend = np.clip(0.76 * distance + 0.06 * rays, 0, 1)[..., None]
    return Image.fromarray((centre + (edge - centre) * blend).astype(np.uint8))


def stamp(picture: Image.Image, art: Path, emoji: str, x: float, y: float, size: float, angle: float) -> None:
    """An emoji with a shadow. Lengths are shares of the picture's height, and `x` of its width."""
    side = round(size * picture.height)
    source = Image.open(art / ("-".join(f"{ord(character):04x}" for character in emoji) + ".webp")).convert("RGBA")
    sprite = Image.new("RGBA", (side * 3 // 2,) * 2)
    sprite.paste(source.resize((side, side), Image.Resampling.LANCZOS), (side // 4,) * 2)
    sprite = sprite.rotate(angle, Image.Resampling.BICUBIC)
    left, top = round(x * picture.width - sprite.width / 2), round(y * picture.height - sprite.height / 2)
    shadow = sprite.getchannel("A").filter(ImageFilter.GaussianBlur(side / 24)).point(lambda alpha: alpha * 2 // 5)
    picture.paste("black", (left, top + side // 24), shadow)
    picture.paste(sprite, (left, top), sprite)


def draw_scene(scene: Scene, art: Path, side: int, phase: float) -> Image.Image:
    picture = backdrop(scene.colours, side, side)
    props = scene.props.split()
    for number, (x, y, size, angle) in enumerate(PROP_PLACES):
        bob = 0.012 * math.sin(phase + 2 * number)
        stamp(picture, art, props[number % len(props)], x, y + bob, size, angle)
    stamp(picture, art, scene.face, 0.5, 0.5, 0.53, 6 * math.sin(phase))
    return picture


def draw_choice(art: Path, *faces_then_colours: str) -> Image.Image:
    picture = Image.new("RGB", (SIDE, SIDE), "white")
    for row, thumb in enumerate("👎👍"):
        panel = backdrop(faces_then_colours[2 + row], SIDE * 45 // 100, SIDE // 2)
        stamp(panel, art, faces_then_colours[row], 0.47, 0.45, 0.68, 0)
        stamp(panel, art, thumb, 0.78, 0.79, 0.32, 0)
        picture.paste(panel, (0, row * SIDE // 2))
    picture.paste("#15151f", (0, SIDE // 2 - 2, SIDE, SIDE // 2 + 2))
    return picture


def write(name: str, picture: Image.Image, boxes: list[dict[str, Any]], **lists: str) -> Path:
    folder = Path(__file__).parent / "templates" / name
    folder.mkdir(parents=True, exist_ok=True)
    picture.save(folder / "default.jpg", quality=88, optimize=True)
    config = {key: words.split() for key, words in lists.items() if words} | {"text": boxes}
    (folder / "config.yml").write_text(yaml.safe_dump(config, sort_keys=False, default_flow_style=None))
    return folder


def main(art: Path) -> None:
    Image.new("RGB", (1280, 1280), "#23262b").save(Path(__file__).parent / "sober.png", optimize=True)
    for name, scene in SCENES.items():
        still = draw_scene(scene, art, SIDE, 0)
        folder = write(name, still, TOP_AND_BOTTOM, emotions=scene.emotions, best_for=scene.best_for, forms=scene.forms)
        if scene.moves:
            first, *rest = (draw_scene(scene, art, MOVING_SIDE, math.tau * i / FRAME_COUNT) for i in range(FRAME_COUNT))
            first.save(folder / "default.webp", save_all=True, append_images=rest, duration=70, loop=0, quality=80)
    for name, (*faces_then_colours, emotions) in CHOICES.items():
        write(name, draw_choice(art, *faces_then_colours), PANELS, emotions=emotions, forms="prefer")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
