"""Picture in, one sentence out: what a post is written from, and its alt text."""

import base64
import hashlib
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import load_image
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UserError
from captionzoo.inference.endpoint import Endpoint
from captionzoo.inference.language_model import LocalModel
from captionzoo.posts.text import SENTENCE_END
from captionzoo.pretrained.hub import ModelFiles, find_model
from captionzoo.pretrained.smolvlm import PictureSubwords, SmolVlmCheckpoint
from captionzoo.pretrained.weights import explaining_mismatch
from captionzoo.storage import cache_folder, replacing

DEFAULT = "HuggingFaceTB/SmolVLM-256M-Instruct@d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
QUESTION = "Write a short caption for this image."  # asked to describe, a small model rambles
SEARCH = SearchOptions(beams=1, max_length=40)
SENT_SIDE = 768
_GUESSWORK = re.compile(r", (?:likely|possibly|probably|specifically|suggesting|indicating) .*")  # and often wrong

Describer = Callable[[Any], str]


def load_describer(name: str | None = None, endpoint: str | None = None, model: str | None = None) -> Describer:
    """`name` is a hub name or folder, a captioner's run folder, "bundled" or "endpoint"."""
    if name == "endpoint":
        assert endpoint and model
        return _through(Endpoint(endpoint, model))
    if name and Run.is_named_by(name):
        from captionzoo.inference.captioner import Captioner

        return Captioner.load(None if name == "bundled" else name).caption
    files = find_model(name or DEFAULT)
    kind = files.json("config.json").get("model_type")
    if kind == "idefics3":
        return SmolVlm(files)
    if kind == "blip-2":
        from captionzoo.pretrained.blip2 import load_blip2

        return load_blip2(files)
    raise UserError(f"{name} is a {kind} model. A describer must be SmolVLM, BLIP-2 or a captioner's run folder.")


class SmolVlm:
    def __init__(self, files: ModelFiles) -> None:
        checkpoint = SmolVlmCheckpoint(files)
        with explaining_mismatch(files.name):
            self.size = checkpoint.picture_size
        self.look = checkpoint.tower()
        self.subwords = PictureSubwords(files)
        self.model = LocalModel(checkpoint)

    def __call__(self, picture: Any) -> str:
        square = Image.fromarray(load_image(picture)).resize((self.size, self.size), Image.Resampling.LANCZOS)
        vectors = self.look(np.asarray(square)[None])
        [(text, _)] = self.model.answer(self.subwords.question(QUESTION, vectors.shape[1]), SEARCH, pictures=vectors)
        sentence = _GUESSWORK.sub(".", first_sentence(text))
        return sentence[:1].upper() + sentence[1:]


def first_sentence(text: str) -> str:
    text = text.strip().strip('"“”')
    end = SENTENCE_END.search(text)
    return text[: end.end()] if end else text


def remembering(describer: Callable[[], Describer], name: str) -> Callable[[Path], str]:
    """Keeps descriptions in the cache by the picture's content, so that a resumed run does not wait for them again."""

    def describe(path: Path) -> str:
        pixels = load_image(path)
        key = hashlib.sha256(f"{name or DEFAULT} {QUESTION} {pixels.shape}".encode() + pixels.tobytes()).hexdigest()
        kept = cache_folder() / "descriptions" / f"{key}.txt"
        if not kept.exists():
            kept.parent.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as scratch:
                scratch.write_text(describer()(pixels), encoding="utf-8")
        return kept.read_text(encoding="utf-8")

    return describe


def _through(endpoint: Endpoint) -> Describer:
    def describe(picture: Any) -> str:
        """Only pixels are sent: no file name, place or time."""
        small, encoded = Image.fromarray(load_image(picture)), io.BytesIO()
        small.thumbnail((SENT_SIDE, SENT_SIDE))
        small.save(encoded, "JPEG", quality=85)
        address = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
        content = [
            {"type": "text", "text": "Describe this photo in one plain sentence, as alt text."},
            {"type": "image_url", "image_url": {"url": address}},
        ]
        return "".join(map(first_sentence, endpoint.chat([{"role": "user", "content": content}], temperature=0)))

    return describe
