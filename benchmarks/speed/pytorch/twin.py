"""A twin is one of the zoo's models, written again in PyTorch. It takes a run's weights, so that outputs compare."""

from types import SimpleNamespace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from captionzoo.checkpoints.run_folder import Run

Batch = dict[str, Tensor]

LOW_RANK_GAIN = 32  # as in zoo/changes.py, which would import TensorFlow

torch.set_flush_denormal(True)  # as TensorFlow does; they would slow PyTorch down


class Twin(nn.Module):
    compilable: tuple[str, ...]  # methods; the recurrent kernels stay between them, as torch.compile cannot take them

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.config = SimpleNamespace(**run.description.config)
        self.smoothing = run.description.training["label_smoothing"]
        arrays = run.best_weights().items()
        weights = {name: _as_torch(name, torch.tensor(array)) for name, array in arrays if array.dtype.kind == "f"}
        self.rearrange(weights)
        self.weights = nn.ParameterDict({name.replace(".", "/"): weights[name].contiguous() for name in weights})
        self.to(memory_format=torch.channels_last)

    def rearrange(self, weights: dict[str, Tensor]) -> None:
        """Puts weights into the form that PyTorch's fastest kernels take."""

    def for_training(self, precision: str, compiled: bool) -> Self:
        if compiled:
            self._compile_parts()
        return self.train()

    def for_inference(self, precision: str, compiled: bool) -> Self:
        torch.set_grad_enabled(False)
        if compiled:
            self._compile_parts(dynamic=True, options={"freezing": True})  # lays out constant weights once
        return self.to(getattr(torch, precision)).eval()

    def _compile_parts(self, **options: Any) -> None:
        for name in self.compilable:
            setattr(self, name, torch.compile(getattr(self, name), **options))

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def freeze(self, *names: str) -> None:
        for name in names:
            self.weights[name].requires_grad_(False)

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}/kernel"], self.weights.get(f"{name}/bias"))

    def look_up(self, name: str, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.weights[name])

    def norm(self, name: str, inputs: Tensor) -> Tensor:
        scale, shift = self.weights[f"{name}/gamma"], self.weights[f"{name}/beta"]
        return functional.layer_norm(inputs, inputs.shape[-1:], scale, shift)

    def drop(self, inputs: Tensor) -> Tensor:
        return functional.dropout(inputs, self.config.dropout, self.training)

    def lstm(self, name: str, inputs: Tensor) -> Tensor:
        """What nn.LSTM calls: oneDNN's fused kernel."""
        kernel, recurrent, bias = (self.weights[f"{name}/{part}"] for part in ("kernel", "recurrent_kernel", "bias"))
        empty = inputs.new_zeros(1, len(inputs), recurrent.shape[1])
        weights = [kernel, recurrent, bias, torch.zeros_like(bias)]
        return torch.lstm(inputs, (empty, empty), weights, True, 1, 0.0, self.training, False, True)[0]


def reverse(words: Tensor, lengths: Tensor) -> Tensor:
    """Leaves the padding last. Packed sequences would do the same, but they forgo the fused kernels."""
    places = (lengths[:, None] - 1 - torch.arange(words.shape[1])) % words.shape[1]
    return words.gather(1, places[..., None].expand_as(words))


def as_tensors(batch: dict[str, Any]) -> Batch:
    tensors = {name: torch.tensor(array) for name, array in batch.items()}
    return {name: tensor.long() if tensor.dtype == torch.int32 else tensor for name, tensor in tensors.items()}


def _as_torch(name: str, weight: Tensor) -> Tensor:
    if weight.ndim == 4:
        return weight.permute(3, 2, 0, 1).float()
    return (weight.T if name.endswith("kernel") else weight).float()
