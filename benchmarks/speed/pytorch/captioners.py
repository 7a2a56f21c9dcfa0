"""The three captioners, with their CNN."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.speed.pytorch.twin import Batch, Twin
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.fourier import fourier_features


class Captioner(Twin):
    """A batch with a `shortlist` is one of ours, whose rows hold several captions."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        side = self.config.picture_size // self.config.patch_size >> self.config.cnn_stages
        self.register_buffer("fourier", torch.tensor(fourier_features(side)))
        self.register_buffer("word_idf", torch.arange(self.config.vocabulary_size).clamp(max=1.0))  # the same work
        self.contrastive = run.description.options["contrastive"]
        self.freeze(*(name for name in self.weights if "moving_" in name))

    def hidden(self, batch: Batch, grid: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(self.hidden(batch, self.grid(batch["pictures"])), batch)

    def loss(self, batch: Batch) -> Tensor:
        real = batch["targets"] != 0  # no logits for padding
        grid = self.grid(batch["pictures"])
        loss = self.entropy(self.hidden(batch, grid)[real], batch["targets"][real], batch)
        return loss + self.contrastive * self.contrast(grid, batch["references"]) if self.contrastive else loss

    def contrast(self, grid: Tensor, references: Tensor) -> Tensor:
        words = references.flatten(1)
        texts = (self.look_up("words/table", words) * self.word_idf[words, None]).sum(1)
        logits = 10 * functional.normalize(grid.mean(1)) @ functional.normalize(texts).T
        return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().mean() / 2

    def entropy(self, hidden: Tensor, targets: Tensor, batch: Batch) -> Tensor:
        logits = self.logits(hidden, batch) + batch.get("shortlist_log_weights", 0)
        return functional.cross_entropy(logits, targets, label_smoothing=self.smoothing)

    def logits(self, hidden: Tensor, batch: Batch) -> Tensor:
        table = self.look_up("words/table", batch["shortlist"]) if "shortlist" in batch else self.weights["words/table"]
        return functional.linear(self.norm("final_norm", hidden), table)

    def grid(self, pictures: Tensor) -> Tensor:
        size = self.config.patch_size
        patches = pictures.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3).flatten(3)
        grid = self.linear("grid/embed", patches / 64 - 2).permute(0, 3, 1, 2)  # channels stay last in memory
        for stage in (f"grid/stages/{number}" for number in range(self.config.cnn_stages)):
            grid = functional.max_pool2d(self.convolve(f"{stage}/widen", grid.relu()), 2)
            grid = self.batch_norm(f"{stage}/widen_norm", grid)
            grid = grid + self.batch_norm(f"{stage}/refine_norm", self.convolve(f"{stage}/refine", grid.relu()))
        return self.norm("grid/norm", grid.flatten(2).transpose(1, 2) + self.linear("grid/place", self.fourier))

    def convolve(self, name: str, inputs: Tensor) -> Tensor:
        return functional.conv2d(inputs, self.weights[f"{name}/kernel"], padding=1)

    def batch_norm(self, name: str, inputs: Tensor) -> Tensor:
        parts = (self.weights[f"{name}/{part}"] for part in ("moving_mean", "moving_variance", "gamma", "beta"))
        return functional.batch_norm(inputs, *parts, training=self.training)

    def attend_across(self, name: str, hidden: Tensor, keys_values: Tensor) -> Tensor:
        query = self.linear(f"{name}/query", self.norm(f"{name}/norm", hidden))
        return hidden + self.attend(name, (query, *keys_values.chunk(2, -1)))

    def attend(self, name: str, parts: tuple[Tensor, ...], **mask: Any) -> Tensor:
        heads = [part.unflatten(-1, (self.config.heads, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, **mask)
        return self.linear(f"{name}/out", mixed.transpose(1, 2).flatten(2))


class Transformer(Captioner):
    compilable = ("grid", "contrast", "hidden", "entropy")

    def encode(self, grid: Tensor) -> Tensor:
        raise NotImplementedError

    def hidden(self, batch: Batch, grid: Tensor) -> Tensor:
        memory, visible = self.norm("memory_norm", self.encode(grid)), None
        if "shortlist" in batch:
            index = torch.arange(batch["tokens"].shape[1])
            distance = index[:, None] - index
            visible = ((distance >= 0) & (distance <= batch["positions"][..., None]))[:, None]
        hidden = self.look_up("words/table", batch["tokens"]) + self.look_up("places/table", batch["positions"])
        for block in (f"decoder/{layer}" for layer in range(self.config.decoder_layers)):
            hidden = self.attend_self(f"{block}/to_text", hidden, attn_mask=visible, is_causal=visible is None)
            keys_values = self.linear(f"{block}/to_memory/key_value", memory)
            hidden = self.feed_forward(block, self.attend_across(f"{block}/to_memory", hidden, keys_values))
        return hidden

    def encoder_block(self, block: str, hidden: Tensor) -> Tensor:
        return self.feed_forward(block, self.attend_self(f"{block}/attention", hidden))

    def attend_self(self, name: str, hidden: Tensor, **mask: Any) -> Tensor:
        parts = self.linear(f"{name}/query_key_value", self.norm(f"{name}/norm", hidden)).chunk(3, -1)
        return hidden + self.attend(name, parts, **mask)

    def feed_forward(self, block: str, hidden: Tensor) -> Tensor:
        wide = self.linear(f"{block}/feed_forward/expand", self.norm(f"{block}/feed_forward/norm", hidden))
        return hidden + self.linear(f"{block}/feed_forward/out", functional.gelu(wide, approximate="tanh"))


class Perceiver(Transformer):
    def encode(self, grid: Tensor) -> Tensor:
        latents = self.weights["latents"] + grid.unflatten(1, (self.config.latents, -1)).mean(2)
        for block in ["first_block", *["shared_block"] * (self.config.repeats - 1)]:
            keys_values = self.linear(f"{block}/to_picture/key_value", grid)
            latents = self.feed_forward(block, self.attend_across(f"{block}/to_picture", latents, keys_values))
            for layer in range(self.config.latent_layers):
                latents = self.encoder_block(f"{block}/among_latents/{layer}", latents)
        return latents


class VitFeatures(Transformer):
    def encode(self, grid: Tensor) -> Tensor:
        for layer in range(self.config.encoder_layers):
            grid = self.encoder_block(f"encoder/{layer}", grid)
        return grid


class CnnLstm(Captioner):
    compilable = ("grid", "contrast", "before_lstm", "after_lstm", "entropy")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.freeze("lstm/bias")

    def rearrange(self, weights: dict[str, Tensor]) -> None:
        def reordered(gates: Tensor) -> Tensor:
            return gates.unflatten(0, (4, -1))[[0, 1, 3, 2]].flatten(0, 1)

        joined = torch.cat([weights.pop("word_gates.kernel"), weights.pop("picture_gates.kernel")], 1)
        weights["lstm.kernel"] = reordered(joined)
        weights["lstm.recurrent_kernel"] = reordered(weights.pop("lstm.cell.recurrent.kernel"))
        weights["lstm.bias"] = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(self.config.units)

    def hidden(self, batch: Batch, grid: Tensor) -> Tensor:
        inputs, keys_values = self.before_lstm(batch, grid)
        if "shortlist" not in batch:
            return self.after_lstm(self.lstm("lstm", inputs), keys_values)
        # The fused kernel cannot restart within a row, so it gets a row for each caption.
        real = batch["targets"] != 0
        places = batch["positions"][real]
        captions = (places == 0).cumsum(0) - 1
        apart = inputs.new_zeros(captions[-1] + 1, places.max() + 1, inputs.shape[-1])
        states = self.lstm("lstm", apart.index_put((captions, places), inputs[real]))[captions, places]
        return self.after_lstm(states.new_zeros(*real.shape, self.config.units).index_put((real,), states), keys_values)

    def before_lstm(self, batch: Batch, grid: Tensor) -> tuple[Tensor, Tensor]:
        words = self.norm("word_norm", self.look_up("words/table", batch["tokens"]))
        inputs = torch.cat([words, grid.mean(1, keepdim=True).expand_as(words)], -1)
        return inputs, self.linear("attention/key_value", grid)

    def after_lstm(self, states: Tensor, keys_values: Tensor) -> Tensor:
        return self.attend_across("attention", self.linear("narrow", states), keys_values)
