"""The keys and values of what a language model's program has read, kept here between its calls."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from captionzoo.decoding.options import IMPOSSIBLE
from captionzoo.runtime.programs import Arrays, Program

FREE_AXES = {
    "tokens": [1],
    "places": [1],
    "mask": [1, 2],
    "wanted": [0],
    "pictures": [1],
    "past": [2],
    "past_places": [1],
    "past_mask": [1, 2],
    "prompt": [2],
    "prompt_mask": [2],
}
GROWTH = 32  # slots; each new size has the program lay out its memory again
CHUNK = 256  # tokens read at a time


class TokenLog:
    """All beams share the slots, and each has a mask of those that it sees. `constants` go beside every call."""

    def __init__(self, program: Program, shape: Mapping[str, Any], constants: Arrays) -> None:
        self._program = program
        self._constants = constants
        self._entries = np.zeros((2 * shape["depth"], shape["key_heads"], 1, shape["head_width"]), "float32")
        self._places = np.zeros(1, "int32")
        self._masks = np.full((1, 1), IMPOSSIBLE, "float32")  # [beams, slots]; a program takes no empty axis
        self._filled = 0

    def read(self, tokens: list[int], first_place: int, extras: Arrays | None = None) -> np.ndarray:
        """Reads a text for the last beam, and returns the logits of the token after it."""
        return self._read(tokens, first_place, extras or {}, slice(-1, None))[-1]

    def read_each(self, tokens: list[int], first_place: int) -> np.ndarray:
        """Like `read`, with the logits after every token."""
        return self._read(tokens, first_place, {}, slice(None))

    def add_beam(self) -> None:
        """One that has seen nothing, to read another prompt."""
        self._masks = np.pad(self._masks, [(0, 1), (0, 0)], constant_values=IMPOSSIBLE)

    def branch(self, parents: np.ndarray) -> None:
        """Each new beam sees what its parent saw."""
        self._masks = self._masks[parents]

    def step(self, beams: np.ndarray, tokens: np.ndarray, place: int) -> np.ndarray:
        """Reads one token for each of these beams, and returns their logits. Beams that are alike share the work."""
        latest_slots = np.argmax(self._masks[beams, ::-1], axis=1)
        _, first, alike = np.unique(latest_slots << 32 | tokens, return_index=True, return_inverse=True)
        inputs = {"places": np.full(len(first), place), "wanted": np.arange(len(first))}
        logits = self._extend(tokens[first], beams[first], np.eye(len(first), dtype=bool), inputs)
        self._masks[beams] = self._masks[beams[first][alike]]
        return logits[alike]

    def copy(self) -> Self:
        """One that goes on alone."""
        return copy.deepcopy(self, {id(self._program): self._program})

    def _read(self, tokens: list[int], first_place: int, extras: Arrays, wanted: slice) -> np.ndarray:
        logits = []
        for start in range(0, len(tokens), CHUNK):
            chunk = np.array(tokens[start : start + CHUNK])
            order = np.arange(len(chunk))
            inputs = {"places": first_place + start + order, "wanted": order[wanted]} | extras
            logits.append(self._extend(chunk, np.full_like(order, -1), np.tri(len(chunk), dtype=bool), inputs))
        return np.concatenate(logits)

    def _extend(self, tokens: np.ndarray, beams: np.ndarray, visible: np.ndarray, given: Arrays) -> np.ndarray:
        inputs = self._constants | given
        inputs |= {f"past.{index}": entry[None] for index, entry in enumerate(self._entries)}
        inputs |= {
            "tokens": tokens[None].astype("int32"),
            "places": given["places"][None].astype("int32"),
            "wanted": given["wanted"].astype("int32"),
            "mask": np.where(visible, 0, IMPOSSIBLE)[None].astype("float32"),
            "past_places": self._places[None],
            "past_mask": self._masks[None, beams],
        }
        outputs = self._program(inputs)
        slots = np.arange(self._filled, self._filled + len(tokens))
        self._filled += len(tokens)
        self._grow()
        self._entries[:, :, slots[0] : self._filled] = outputs["newest"]
        self._places[slots] = given["places"]
        self._masks[beams, slots] = 0
        return outputs["logits"][0]

    def _grow(self) -> None:
        if self._filled > len(self._places):
            more = self._filled + -self._filled % GROWTH - len(self._places)
            self._entries = np.pad(self._entries, [(0, 0), (0, 0), (0, more), (0, 0)])
            self._places = np.pad(self._places, (0, more))
            self._masks = np.pad(self._masks, [(0, 0), (0, more)], constant_values=IMPOSSIBLE)
