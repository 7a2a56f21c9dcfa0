"""Runs a pretrained language model on this machine, through the shared search."""

from collections.abc import Callable, Sequence

import numpy as np
from keras import ops

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import PAD
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UserError
from captionzoo.inference.search import CompiledSearch
from captionzoo.posts.training.packed import pack_prompts
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import Checkpoint, open_checkpoint
from captionzoo.runtime.compiling import compiled
from captionzoo.zoo.contracts import Tensor
from captionzoo.zoo.language_model import LanguageConfig, Prompt

PROMPT_LENGTHS = (96, 256, 384, 640, 2560)  # each is compiled once
ENDING_LENGTHS = (32, 48, 96, 256)

Answer = list[tuple[str, bool]]  # the likeliest first: each text, and whether it ended by itself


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

    def answer(self, prompt: list[int], options: SearchOptions, seed: int = 0, **inputs: Tensor) -> Answer:
        return self.answers([prompt], options, [seed], **inputs)[0]

    def answers(
        self, prompts: Sequence[list[int]], options: SearchOptions, seeds: Sequence[int], **inputs: Tensor
    ) -> list[Answer]:
        """A step waits for the weights, so a few texts together take little longer than one."""
        if (longest := max(map(len, prompts))) > PROMPT_LENGTHS[-1]:
            raise UserError(f"The brief takes {longest:,} tokens, and the limit is {PROMPT_LENGTHS[-1]:,}.")
        length = next(length for length in PROMPT_LENGTHS if length >= longest)
        packed = pack_prompts([[prompt] for prompt in prompts], length)
        return [
            [(self.subwords.decode(tokens), bool(tokens[options.max_length - 1] == PAD)) for tokens, _ in found]
            for found in self.search(packed | inputs, options, np.array([seed % 2**31 for seed in seeds], "int32"))
        ]

    def after(self, start: list[int]) -> Callable[[list[int]], np.ndarray]:
        """Reads `start` once. Returns a function from the tokens that follow it to the logits of the next."""
        model, frozen = self.search.model, self.search.constants

        def read_start(inputs: dict[str, Tensor]) -> Prompt:
            return model.encode(inputs | frozen)._replace(frozen={})

        def read_ending(memory: Prompt, tokens: Tensor, positions: Tensor, last: Tensor) -> Tensor:
            logits = model.score(memory._replace(frozen=frozen), tokens, positions)[0]
            return ops.take(logits, last, axis=0)  # XLA would compile a slice anew for each place

        memory, program = compiled(read_start)(pack_prompts([[start]], len(start))), compiled(read_ending)

        def next_logits(ending: list[int]) -> np.ndarray:
            ending = ending[-ENDING_LENGTHS[-1] :]
            length = next(length for length in ENDING_LENGTHS if length >= len(ending))
            return program(memory, *pack_prompts([[ending]], length).values(), np.array(len(ending) - 1)).numpy()

        return next_logits
