"""The baseline: an LSTM that is told the picture's mean at every word, and may attend to its grid.

Attention follows the LSTM (Luong et al., 2015) instead of feeding it, so only the recurrence runs word by word.
"""

from dataclasses import dataclass
from typing import Any

from keras import ops

from captionzoo.zoo.captioner import Captioner, CaptionerConfig
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import CrossAttention, Dropout, Linear, layer_norm, project
from captionzoo.zoo.presets import captioner_presets
from captionzoo.zoo.recurrence import Recurrence, RestartingCell
from captionzoo.zoo.registry import register


@dataclass(frozen=True)
class CnnLstmConfig(CaptionerConfig):
    units: int = 192
    attention: bool = True


class LstmCell(RestartingCell):
    gate_count, state_count = 4, 2

    def advance(self, kernel: Tensor, gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        hidden, cell = states
        write, keep, show, candidate = ops.split(gates + project(hidden, kernel), 4, axis=-1)
        cell = ops.sigmoid(keep + 1) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        return [ops.sigmoid(show) * ops.tanh(cell), cell]


@register("cnn-lstm")
class CnnLstm(Captioner):
    Config = CnnLstmConfig
    presets = captioner_presets(tiny={"units": 32}, large={"units": 1024}, frozen={"units": 256})

    def __init__(self, config: CnnLstmConfig, **layer_options: Any) -> None:
        super().__init__(config, **layer_options)
        self.word_norm = layer_norm()
        self.word_gates = Linear(4 * config.units)
        self.picture_gates = Linear(4 * config.units)
        self.lstm = Recurrence(LstmCell(config.units))
        self.narrow = Linear(config.width)
        self.attention = CrossAttention(config.width, config.heads, config.dropout) if config.attention else None
        self.dropout = Dropout(config.dropout)

    def encode(self, inputs: Batch) -> dict[str, Any]:
        grid = self.picture_grid(inputs)
        memory = {"gates": self.picture_gates(ops.mean(grid, axis=1, keepdims=True))}
        if self.attention is not None:
            memory["keys_values"] = self.attention.read(grid)
        return memory

    def decode(self, memory: dict[str, Any], tokens: Tensor, positions: Tensor) -> Tensor:
        return self._look(memory, self.lstm(self._cell_inputs(memory, tokens, positions)))

    def prefill(self, memory: dict[str, Any], beams: int, length: int) -> tuple[Any, Any]:
        empty = ops.zeros((ops.shape(memory["gates"])[0], beams, self.config.units), self.compute_dtype)
        return memory, [empty, empty]

    def step(self, context: Any, cache: Any, tokens: Tensor, position: Tensor) -> tuple[Tensor, Any]:
        positions = ops.broadcast_to(position, ops.shape(tokens))
        cache = self.lstm.cell(self._cell_inputs(context, tokens, positions), cache)
        return self.logits(self._look(context, cache[0])), cache

    def _cell_inputs(self, memory: dict[str, Any], tokens: Tensor, positions: Tensor) -> Tensor:
        gates = self.word_gates(self.word_norm(self.words(tokens))) + memory["gates"]
        return ops.concatenate([gates, ops.cast(positions > 0, gates.dtype)[..., None]], axis=-1)

    def _look(self, memory: dict[str, Any], hidden: Tensor) -> Tensor:
        hidden = self.narrow(self.dropout(hidden))
        return hidden if self.attention is None else self.attention(hidden, memory["keys_values"])
