"""Runs a pretrained language model on this machine, through the shared search.

On a CPU, one program holds the weights and reads any tokens after any others. The search's step is a second, small
one, and the loop between them is here. So prompts of every length and searches of every kind share the weights.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.vocabulary import END, PAD
from captionzoo.decoding.options import IMPOSSIBLE, SearchOptions
from captionzoo.errors import UserError
from captionzoo.inference.runs import digest
from captionzoo.inference.search import Found, Search, possible
from captionzoo.inference.steering import Steering, log_softmax
from captionzoo.inference.token_log import FREE_AXES, TokenLog
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.language_models import Checkpoint, open_checkpoint
from captionzoo.pretrained.weights import explaining_mismatch
from captionzoo.runtime.devices import on_gpu
from captionzoo.runtime.programs import Arrays, Network, Program

PROMPT_LENGTHS = (96, 256, 640, 2560)  # a GPU compiles each once

Answer = list[tuple[str, bool]]  # the likeliest first: each text, and whether it ended by itself


def open_run(run: Run) -> tuple[Checkpoint, dict[str, Any], Arrays]:
    """The pretrained model, how it was tuned, and what it learned."""
    checkpoint = open_checkpoint(find_model(**run.description.preprocessing["writer"]))
    return checkpoint, run.description.config, run.best_weights()


class LocalModel:
    """A checkpoint, with the adapters that a run of these `settings` has `learned`, if any."""

    def __init__(
        self, checkpoint: Checkpoint, settings: Mapping[str, Any] | None = None, learned: Arrays | None = None
    ) -> None:
        self.checkpoint = checkpoint
        self.subwords = checkpoint.subwords
        with explaining_mismatch(checkpoint.files.name):
            self._shape = checkpoint.shape()
        self._merged = cache(partial(checkpoint.merged, settings or {}, learned or {}))
        identity = [checkpoint.files.revision, self.subwords.opener, settings, digest(learned or {})]
        self._reader = Program(checkpoint.files.name, identity, self._reading, FREE_AXES, use_xla=False)
        self._encoder = Program(
            f"the encoder of {checkpoint.files.name}", [*identity, "encoder"], self._encoding, FREE_AXES, use_xla=False
        )

    @classmethod
    def named(cls, name: str) -> "LocalModel":
        """From a hub name or a folder."""
        return cls(open_checkpoint(find_model(name)))

    @classmethod
    def of(cls, run: Run) -> "LocalModel":
        """A fine-tuned writer."""
        return cls(*open_run(run))

    def answer(
        self, prompt: list[int], options: SearchOptions, seed: int = 0, pictures: np.ndarray | None = None
    ) -> Answer:
        """`pictures` [1, vectors, width] are what the prompt's negative tokens stand for."""
        found = self.search(prompt, options, seed, pictures)
        return [(self.subwords.decode(tokens), bool(tokens[options.max_length - 1] == PAD)) for tokens, _ in found]

    def search(
        self,
        prompt: list[int],
        options: SearchOptions,
        seed: int = 0,
        pictures: np.ndarray | None = None,
        steering: Steering | None = None,
    ) -> Found:
        """Like `answer`, with tokens and scores. A search that is steered runs on the CPU."""
        if len(prompt) > PROMPT_LENGTHS[-1]:
            raise UserError(f"The brief takes {len(prompt):,} tokens, and the limit is {PROMPT_LENGTHS[-1]:,}.")
        seeds = np.array([seed % 2**31], "int32")
        if on_gpu() and not steering:
            return self._search_on_gpu(prompt, options, seeds, pictures)
        steering = steering or Steering()
        log, first = self.opened(prompt, [steering.opener], pictures)
        first_logits = [first]
        if steering.baseline:
            log.add_beam()
            first_logits.append(log.read([*steering.baseline, steering.opener], -len(steering.baseline)))
        # Each beam has a row in the log for each prompt, so that one call reads the weights for them all.
        first_rows = np.arange(len(first_logits))[:, None] * options.beams
        log.branch(np.repeat(range(len(first_logits)), options.beams))
        logits = np.repeat(steering.guided(np.array(first_logits))[None, None], options.beams, axis=1)
        begin, advance = _search_programs(options)
        state = begin({"seeds": seeds})
        while True:
            state = advance(state | {"logits": logits, "seeds": seeds})
            alive = np.flatnonzero(state["alive_scores"][0] > IMPOSSIBLE / 2)
            if not len(alive):
                return possible(state["ended_tokens"][0], state["ended_scores"][0])
            log.branch((first_rows + state["parents"]).ravel())
            position = int(state["position"])
            may_end = position >= options.min_length
            going = [beam for beam in alive if not (may_end and steering.is_enough(state["alive_tokens"][0, beam]))]
            logits[0, alive] = IMPOSSIBLE
            logits[0, alive, END] = 0
            if going:
                latest = np.tile(state["latest"][0, going], len(first_rows))
                rows = log.step((first_rows + going).ravel(), latest, position)
                logits[0, going] = steering.guided(rows.reshape(len(first_rows), len(going), -1))

    def forced(
        self, prompt: list[int], texts: list[list[int]], pictures: np.ndarray | None = None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each text, which begins with its opener: each later token's log-probability, and if it was likeliest."""
        log, _ = self.opened(prompt, [], pictures)
        scored = []
        for text in texts:
            log_probs = log_softmax(log.copy().read_each(text[:-1], first_place=0))
            scored.append((log_probs[range(len(log_probs)), text[1:]], log_probs.argmax(axis=1) == text[1:]))
        return scored

    def after(self, start: list[int]) -> Callable[[list[int]], np.ndarray]:
        """Reads `start` once. Returns a function from the tokens that follow it to the logits of the next."""
        log, _ = self.opened(start, [])
        return lambda ending: log.copy().read(ending, first_place=0)

    def opened(
        self, prompt: list[int], text: list[int], pictures: np.ndarray | None = None
    ) -> tuple[TokenLog, np.ndarray]:
        """A log that has read the prompt and the start of a text, and the logits of what comes next."""
        if self.checkpoint.has_encoder:
            log = TokenLog(self._reader, self._shape, self._encoder({"tokens": np.array([prompt], "int32")}))
            return log, log.read(text, first_place=0) if text else np.empty(0)
        blank = {"pictures": np.zeros((1, 1, self._shape["width"]), "float32")}
        log = TokenLog(self._reader, self._shape, {} if pictures is None else blank)
        return log, log.read(prompt + text, -len(prompt), {} if pictures is None else {"pictures": pictures})

    def _reading(self) -> Network:
        from keras import ops

        from captionzoo.zoo.language_model import Seen

        model, weights = self._merged()

        def read(inputs: dict[str, Any]) -> dict[str, Any]:
            def listed(name: str) -> list[Any]:
                return [inputs[f"{name}.{index}"] for index in range(2 * model.config.depth)]

            past = Seen(listed("past"), inputs["past_places"], inputs["past_mask"])
            prompt = Seen(listed("prompt"), None, inputs["prompt_mask"]) if "prompt_mask" in inputs else None
            hidden, newest = model.read(inputs, inputs["tokens"], inputs["places"], inputs["mask"], prompt, past)
            logits = model.logits(inputs, ops.take(hidden, inputs["wanted"], axis=1))
            return {"logits": logits, "newest": ops.concatenate(newest)}

        return Network(read, weights)

    def _encoding(self) -> Network:
        from keras import ops

        model, weights = self._merged()

        def encode(inputs: dict[str, Any]) -> dict[str, Any]:
            positions = ops.arange(ops.shape(inputs["tokens"])[1], dtype="int32")[None]
            memory = model.encode(inputs | {"prompt": inputs["tokens"], "prompt_positions": positions})
            outputs = {f"prompt.{index}": each for index, each in enumerate(memory.keys_values)}
            return outputs | {"prompt_mask": memory.seen_from(positions[:, :1]).mask}

        return Network(encode, weights)

    def _search_on_gpu(
        self, prompt: list[int], options: SearchOptions, seeds: np.ndarray, pictures: np.ndarray | None
    ) -> Found:
        length = next(length for length in PROMPT_LENGTHS if length >= len(prompt))
        tokens, positions = np.full((2, 1, length), PAD, "int32")
        tokens[0, : len(prompt)] = prompt
        positions[0, : len(prompt)] = range(len(prompt))
        seen = {} if pictures is None else {"pictures": pictures}
        return self._compiled({"prompt": tokens, "prompt_positions": positions} | seen, options, seeds)[0]

    @cached_property
    def _compiled(self) -> Search:
        return Search(self.checkpoint.files.name, None, self._merged, use_xla=True)


@cache
def _search_programs(options: SearchOptions) -> tuple[Program, Program]:
    """`begin` and `advance`, on a state with flat names."""

    def flat(state: Any) -> dict[str, Any]:
        named = state._asdict()
        for side in ("alive", "ended"):
            named |= {f"{side}_{name}": tensor for name, tensor in named.pop(side)._asdict().items()}
        return named

    def begin(inputs: dict[str, Any]) -> dict[str, Any]:
        from captionzoo.decoding import search

        return flat(search.begin(options, inputs["seeds"]))

    def advance(inputs: dict[str, Any]) -> dict[str, Any]:
        from captionzoo.decoding import search

        sides = (search.Hypotheses(inputs[f"{side}_tokens"], inputs[f"{side}_scores"]) for side in ("alive", "ended"))
        state = search.State(inputs["position"], inputs["latest"], inputs["parents"], *sides)
        return flat(search.advance(state, inputs["logits"], options, inputs["seeds"]))

    return (
        Program("the search's start", ["begin", asdict(options)], partial(Network, begin), use_xla=False),
        Program("the search's step", ["advance", asdict(options)], partial(Network, advance), use_xla=False),
    )
