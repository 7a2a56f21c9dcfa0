"""Runs a pretrained language model on this machine, through the shared search."""

import numpy as np

from captionzoo.checkpoints.compiled import CompiledSearch
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UserError
from captionzoo.posts.packed import pack_prompts
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import Checkpoint, open_checkpoint
from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.language_model import LanguageConfig

PROMPT_LENGTHS = (96, 256, 640, 2560)  # each is compiled once


def open_run(run: Run) -> tuple[Checkpoint, LanguageConfig, dict[str, np.ndarray]]:
    """The pretrained model, how it was tuned, and what it learned."""
    checkpoint = open_checkpoint(find_model(**run.description.preprocessing["writer"]))
    return checkpoint, checkpoint.config(**run.description.config), run.best_weights()


class LocalModel:
    def __init__(
        self, checkpoint: Checkpoint, tuned: LanguageConfig | None = None, learned: dict[str, np.ndarray] | None = None
    ) -> None:
        self.subwords = checkpoint.subwords
        self.search = CompiledSearch(*checkpoint.for_writing(tuned, learned))

    @classmethod
    def named(cls, name: str) -> "LocalModel":
        return cls(open_checkpoint(find_model(name)))

    @classmethod
    def of(cls, run: Run) -> "LocalModel":
        return cls(*open_run(run))

    def answer(
        self, prompt: list[int], options: SearchOptions, seed: int = 0, **inputs: Tensor
    ) -> list[tuple[str, bool]]:
        """The likeliest first: each text, and whether it ended by itself."""
        if len(prompt) > PROMPT_LENGTHS[-1]:
            raise UserError(f"The brief takes {len(prompt):,} tokens, and the limit is {PROMPT_LENGTHS[-1]:,}.")
        length = next(length for length in PROMPT_LENGTHS if length >= len(prompt))
        [found] = self.search(pack_prompts([[prompt]], length) | inputs, options, np.array([seed % 2**31], "int32"))
        return [(self.subwords.decode(tokens), bool(tokens[options.max_length - 1] == PAD)) for tokens, _ in found]
