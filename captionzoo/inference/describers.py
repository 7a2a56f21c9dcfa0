"""Picture in, one sentence out: what a post is written from, and its alt text."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import load_image
from captionzoo.errors import UserError
from captionzoo.inference.captioner import DEFAULT_RUN, Captioner
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.smolvlm import MODEL_TYPES
from captionzoo.storage import cache_folder, replacing

Describer = Callable[[Any], str]


def load_describer(name: str | None = None, endpoint: str | None = None, model: str | None = None) -> Describer:
    """`name` is a captioner's run, a hub name or folder, or "endpoint". Without one, it is the default captioner."""
    if name == "endpoint":
        return Captioner.load(endpoint=endpoint, model=model).caption
    if not name or Run.is_named_by(name):
        return Captioner.load(name or None).caption
    files = find_model(name)
    kind = files.json("config.json").get("model_type")
    if kind in MODEL_TYPES:
        return Captioner.load(model=name).caption
    if kind == "blip-2":
        from captionzoo.pretrained.blip2 import load_blip2

        return load_blip2(files)
    raise UserError(f"{name} is a {kind} model. A describer must be SmolVLM, BLIP-2 or a captioner's run folder.")


def remembering(describer: Callable[[], Describer], name: str) -> Callable[[Path], str]:
    """Keeps descriptions in the cache by the picture's content, so that a resumed run does not wait for them again."""
    identity = name or Run.find(DEFAULT_RUN).description.preprocessing["describer"]["revision"]

    def describe(path: Path) -> str:
        pixels = load_image(path)
        key = hashlib.sha256(f"{identity} {pixels.shape}".encode() + pixels.tobytes()).hexdigest()
        kept = cache_folder() / "descriptions" / f"{key}.txt"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as scratch:
                scratch.write_text(describer()(pixels), encoding="utf-8")
        return kept.read_text(encoding="utf-8")

    return describe
