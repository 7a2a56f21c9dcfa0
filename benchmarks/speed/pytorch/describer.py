"""The default captioner in transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForImageTextToText, AutoTokenizer, StoppingCriteriaList

from benchmarks.speed.contest import Entry
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.decoding.options import SearchOptions
from captionzoo.inference.captioner import DEFAULT_RUN
from captionzoo.inference.sentences import has_sentences, plain_sentences
from captionzoo.inference.vlm_captioner import LEAD_IN, NO_REPEAT, QUESTIONS

TILE = 512
VECTORS = 64


class Describer:
    def __init__(self, precision: str) -> None:
        pinned = Run.find(DEFAULT_RUN).description.preprocessing["describer"]
        name, revision = pinned["name"], pinned["revision"]
        self.tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        self.model = AutoModelForImageTextToText.from_pretrained(name, revision=revision, dtype=precision)

    @torch.inference_mode()
    def captions(self, pictures: Sequence[Any]) -> list[str]:
        """Sees each photo as one tile, as we do."""
        question = QUESTIONS["short"]
        tile = f"<fake_token_around_image><global-img>{'<image>' * VECTORS}<fake_token_around_image>"
        text = f"<|im_start|>User:{tile}{question.text}<end_of_utterance>\nAssistant: {LEAD_IN}"
        asked = self.tokenizer([text] * len(pictures), add_special_tokens=False, return_tensors="pt")
        squares = torch.tensor(np.stack([load_square(picture, TILE) for picture in pictures]))

        def written(tokens: torch.Tensor) -> list[str]:
            return self.tokenizer.batch_decode(tokens[:, asked["input_ids"].shape[1] :], skip_special_tokens=True)

        def have_ended(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([has_sentences(each, 1) for each in written(tokens)])

        # Left to `generate`, the tower and the prompt would be computed once for each beam.
        pixels = (squares.movedim(-1, 1)[:, None] / 127.5 - 1).to(self.model.dtype)
        cache = self.model.model(asked["input_ids"][:, :-1], pixel_values=pixels, use_cache=True).past_key_values
        cache.batch_repeat_interleave(SearchOptions.beams)
        found = self.model.generate(
            **asked,
            past_key_values=cache,
            num_beams=SearchOptions.beams,
            length_penalty=SearchOptions.length_penalty,
            use_cache=True,  # which the checkpoint's own settings turn off
            max_new_tokens=question.max_length,
            no_repeat_ngram_size=NO_REPEAT,
            stopping_criteria=StoppingCriteriaList([have_ended]),
        )
        return [plain_sentences(each, 1, has_ended=True)[0] for each in written(found)]


def folder(precision: str, pictures: list[Path]) -> Entry:
    peer = Describer(precision)
    return Entry(lambda: len(peer.captions(pictures)), lambda: peer.captions(pictures), 0)
