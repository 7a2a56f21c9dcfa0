"""The zoo's Perceiver with its CNN, written again in PyTorch. It takes our weights, so that outputs compare."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class TorchPerceiver(nn.Module):
    def __init__(self, config: Any, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.config = config
        self.weights = nn.ParameterDict({name.replace(".", "/"): _as_torch(name, weights[name]) for name in weights})
        self.register_buffer("fourier", torch.tensor(config.fourier()))

    def forward(self, pictures: Tensor, tokens: Tensor, positions: Tensor | None = None) -> Tensor:
        """Returns the vectors that logits are made from. With `positions`, a row holds several captions."""
        memory, index = self.encode(pictures), torch.arange(tokens.shape[1])
        visible = None
        if positions is not None:
            distance = index[:, None] - index
            visible = ((distance >= 0) & (distance <= positions[..., None]))[:, None]
        hidden = functional.embedding(tokens, self.weights["words/table"])
        hidden = hidden + functional.embedding(index if positions is None else positions, self.weights["places/table"])
        for block in (f"decoder/{layer}" for layer in range(self.config.decoder_layers)):
            hidden = self.attend_self(f"{block}/to_text", hidden, attn_mask=visible, is_causal=visible is None)
            hidden = self.attend_across(f"{block}/to_memory", hidden, memory)
            hidden = self.feed_forward(f"{block}/feed_forward", hidden)
        return self.norm("final_norm", hidden)

    def logits(self, hidden: Tensor, shortlist: Tensor | None = None) -> Tensor:
        table = self.weights["words/table"]
        return functional.linear(hidden, table if shortlist is None else functional.embedding(shortlist, table))

    def encode(self, pictures: Tensor) -> Tensor:
        size = self.config.patch_size
        patches = pictures.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(3)
        grid = self.linear("grid/embed", patches / 64 - 2).permute(0, 3, 1, 2)  # channels stay last in memory
        for stage in (f"grid/stages/{number}" for number in range(self.config.cnn_stages)):
            grid = functional.max_pool2d(self.convolve(f"{stage}/widen", grid.relu(), padding=1), 2)
            grid = grid + self.convolve(f"{stage}/refine", grid.relu(), padding=1)
        grid = self.norm("grid/norm", grid.flatten(2).transpose(1, 2) + self.linear("grid/place", self.fourier))
        latents = self.weights["latents"].expand(len(pictures), -1, -1)
        for block in ["first_block", *["shared_block"] * (self.config.repeats - 1)]:
            latents = self.feed_forward(
                f"{block}/feed_forward", self.attend_across(f"{block}/to_picture", latents, grid)
            )
            for inner in (f"{block}/among_latents/{layer}" for layer in range(self.config.latent_layers)):
                latents = self.feed_forward(f"{inner}/feed_forward", self.attend_self(f"{inner}/attention", latents))
        return self.norm("memory_norm", latents)

    def attend_self(self, name: str, hidden: Tensor, **mask: Any) -> Tensor:
        parts = self.linear(f"{name}/query_key_value", self.norm(f"{name}/norm", hidden)).chunk(3, -1)
        return hidden + self.attend(name, parts, **mask)

    def attend_across(self, name: str, hidden: Tensor, memory: Tensor) -> Tensor:
        query = self.linear(f"{name}/query", self.norm(f"{name}/norm", hidden))
        return hidden + self.attend(name, (query, *self.linear(f"{name}/key_value", memory).chunk(2, -1)))

    def attend(self, name: str, parts: tuple[Tensor, ...], **mask: Any) -> Tensor:
        heads = [part.unflatten(-1, (self.config.heads, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, **mask)
        return self.linear(f"{name}/out", mixed.transpose(1, 2).flatten(2))

    def feed_forward(self, name: str, hidden: Tensor) -> Tensor:
        wide = self.linear(f"{name}/expand", self.norm(f"{name}/norm", hidden))
        return hidden + self.linear(f"{name}/out", functional.gelu(wide, approximate="tanh"))

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}/kernel"])

    def convolve(self, name: str, inputs: Tensor, **options: int) -> Tensor:
        return functional.conv2d(inputs, self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"], **options)

    def norm(self, name: str, inputs: Tensor) -> Tensor:
        return functional.layer_norm(
            inputs, inputs.shape[-1:], self.weights[f"{name}/gamma"], self.weights[f"{name}/beta"]
        )


def _as_torch(name: str, array: np.ndarray) -> Tensor:
    weight = torch.tensor(array)
    if weight.ndim == 4:
        return weight.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    return weight.T.contiguous() if name.endswith("kernel") else weight
