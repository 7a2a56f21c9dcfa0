"""Captions pictures with a vision model at an endpoint."""

import base64
import io
from typing import Any

from PIL import Image

from captionzoo.data_pipeline.pictures import PictureSource, load_reduced
from captionzoo.errors import UsageError
from captionzoo.inference.captioner import Candidate, Captioner
from captionzoo.inference.endpoint import Endpoint
from captionzoo.inference.sentences import whole_sentences

SENT_SIDE = 768
QUESTIONS = {
    "short": "Describe this photo in one plain sentence, as alt text.",
    "long": "Describe this photo in one plain paragraph of about three sentences. Say only what can be seen.",
}


class EndpointCaptioner(Captioner):
    """Only pixels are sent: no file name, place or time. The server decodes, so there is one caption and no score."""

    takes_prompt = True
    chunk_size = 1

    def __init__(self, url: str, model: str) -> None:
        self.endpoint = Endpoint(url, model)

    def load_picture(self, picture: PictureSource) -> bytes:
        reduced, encoded = load_reduced(picture, SENT_SIDE), io.BytesIO()
        Image.frombytes("RGB", reduced.size, reduced.tobytes()).save(encoded, "JPEG", quality=85)  # without comments
        return encoded.getvalue()

    def model_inputs(self, squares: list[Any]) -> list[bytes]:
        return squares

    def prepare(self) -> None:
        """There is nothing to build."""

    def _search(self, inputs: Any, seed: int, detail: str, prompt: str, **search: Any) -> list[list[Candidate]]:
        if search:
            raise UsageError("An endpoint gives one caption, in its own way. Leave out -n and the decoding options.")
        answers = [self._answer(jpeg, prompt or QUESTIONS[detail], seed).strip() for jpeg in inputs]
        if not prompt and detail == "short":
            answers = [(whole_sentences(text) or [text])[0] for text in (each.strip('"“”') for each in answers)]
        return [[Candidate(" ".join(answer.split()), 0.0, ())] for answer in answers]

    def _answer(self, jpeg: bytes, question: str, seed: int) -> str:
        address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        content = [{"type": "text", "text": question}, {"type": "image_url", "image_url": {"url": address}}]
        return self.endpoint.chat([{"role": "user", "content": content}], seed=seed, temperature=0)[0]
