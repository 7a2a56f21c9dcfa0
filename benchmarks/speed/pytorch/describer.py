"""The default captioner in transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForImageTextToText, AutoTokenizer, LogitsProcessor, StoppingCriteriaList

from benchmarks.speed.contest import Entry
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import load_square
from captionzoo.decoding.options import SearchOptions
from captionzoo.inference.captioner import DEFAULT_RUN
from captionzoo.inference.sentences import has_sentences, plain_sentences
from captionzoo.inference.steering import BASELINE_FLOOR, GUIDANCE, PLAUSIBLE
from captionzoo.inference.vlm_captioner import LEAD_IN, NO_REPEAT, QUESTIONS

TILE = 512
VECTORS = 64


class Guidance(LogitsProcessor):
    """Transformers' own guidance does not follow beams as they change places. This one does, in one batch."""

    def __init__(self, model: Any, baseline: torch.Tensor) -> None:
        self.model = model
        self.baseline = baseline
        self.earlier: torch.Tensor | None = None

    def __call__(self, tokens: torch.Tensor, seeing: torch.Tensor) -> torch.Tensor:
        if self.earlier is None:
            read = self.model(self.baseline, use_cache=True, logits_to_keep=1)
            self.cache = read.past_key_values
            self.cache.batch_repeat_interleave(len(tokens))
        else:
            self.cache.reorder_cache((tokens[:, None, :-1] == self.earlier).all(-1).int().argmax(-1))
            read = self.model(tokens[:, -1:], past_key_values=self.cache, use_cache=True)
        self.earlier = tokens.clone()
        blind = read.logits[:, -1].float().log_softmax(-1).clamp(min=BASELINE_FLOOR)
        is_plausible = seeing > seeing.amax(-1, keepdim=True) + np.log(PLAUSIBLE)
        return (seeing + torch.where(is_plausible, GUIDANCE * (seeing - blind), BASELINE_FLOOR)).log_softmax(-1)


class Describer:
    def __init__(self, precision: str, guided: bool = True) -> None:
        self.guided = guided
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
        baseline = self.tokenizer(text.replace(tile, ""), add_special_tokens=False, return_tensors="pt")["input_ids"]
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
            logits_processor=[Guidance(self.model, baseline)] if self.guided else [],
            stopping_criteria=StoppingCriteriaList([have_ended]),
        )
        return [plain_sentences(each, 1, has_ended=True)[0] for each in written(found)]


def folder(precision: str, pictures: list[Path], guided: bool) -> Entry:
    peer = Describer(precision, guided)
    return Entry(lambda: len(peer.captions(pictures)), lambda: peer.captions(pictures), 0)
