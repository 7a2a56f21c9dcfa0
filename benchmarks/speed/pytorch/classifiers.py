"""The four classifiers. The pretrained encoders are transformers' own."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.speed.pytorch.twin import LOW_RANK_GAIN, Batch, Twin, as_tensors, reverse
from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.batching.sentence_batches import pad_tokens
from captionzoo.data_pipeline.readers.labelled import tidy
from captionzoo.data_pipeline.vocabulary import UNKNOWN, Vocabulary

BATCH_TOKENS = 512
# A RoBERTa layer's projections, in the order of our changes. The first three share one.
PROJECTIONS = (
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense",),
    ("intermediate.dense",),
    ("output.dense",),
)


class Classifier(Twin):
    compilable: tuple[str, ...] = ("forward",)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.stored = run.description.preprocessing
        self.head_layers = sum(name.startswith("head/") for name in self.weights) // 2

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        losses = functional.cross_entropy(
            self(batch), batch["labels"], reduction="none", label_smoothing=self.smoothing
        )
        return (losses * batch["row_weights"]).sum() / batch["row_weights"].sum()

    def head(self, summary: Tensor) -> Tensor:
        hidden = self.linear("head/0", self.drop(summary))
        for layer in range(1, self.head_layers):
            hidden = self.linear(f"head/{layer}", hidden.relu())
        return hidden


class WordClassifier(Classifier):
    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(self.stored["vocabulary"])

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        return [self.vocabulary.encode(text)[: self.config.max_tokens] or [UNKNOWN] for text in texts]

    def words(self, batch: Batch) -> Tensor:
        vectors = self.look_up("words/learned", batch["tokens"])
        return vectors * self.drop(real_tokens(batch).to(vectors.dtype))


class TextCnn(WordClassifier):
    def rearrange(self, weights: dict[str, Tensor]) -> None:
        for name in [name for name in weights if name.startswith("kernels.")]:
            weights[name] = weights[name].unflatten(1, (1, -1, self.config.width)).permute(0, 3, 1, 2)

    def forward(self, batch: Batch) -> Tensor:
        words, real, matches = self.words(batch)[:, None], real_tokens(batch), []
        for kernel in (self.weights[f"kernels/{index}/kernel"] for index in range(4)):
            size = kernel.shape[-1]
            padded = functional.pad(words, (0, 0, (size - 1) // 2, size // 2)).permute(0, 3, 1, 2)  # channels last
            matches.append(max_pool(functional.conv2d(padded, kernel)[:, :, 0].transpose(1, 2), real))
        return self.head(torch.cat(matches, -1).relu())


class BiLstm(WordClassifier):
    compilable = ("both_ways", "pooled")

    def forward(self, batch: Batch) -> Tensor:
        onwards, backwards = self.both_ways(batch)
        states = self.lstm("lstm/forward_layer/cell", onwards), self.lstm("lstm/backward_layer/cell", backwards)
        return self.pooled(states, batch)

    def both_ways(self, batch: Batch) -> tuple[Tensor, Tensor]:
        words = self.words(batch)
        return words, reverse(words, batch["lengths"])

    def pooled(self, states: Sequence[Tensor], batch: Batch) -> Tensor:
        return self.head(torch.cat([max_pool(each, real_tokens(batch)) for each in states], -1))


class EncoderClassifier(Classifier):
    def __init__(self, run: Run) -> None:
        from transformers import AutoModel, AutoTokenizer

        super().__init__(run)
        name, revision = self.stored["encoder"]["name"], self.stored["encoder"]["revision"]
        self.tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        self.encoder = AutoModel.from_pretrained(name, revision=revision).requires_grad_(False)
        self.encoder.pooler = None

    def train(self, mode: bool = True) -> Self:
        super().train(mode).encoder.eval()  # ours has no dropout inside the encoder
        return self

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, truncation=True, max_length=self.config.max_tokens)["input_ids"]

    def layers(self, batch: Batch) -> tuple[Tensor, ...]:
        return self.encoder(batch["tokens"], real_tokens(batch)[..., 0], output_hidden_states=True).hidden_states[1:]


class FrozenEncoder(EncoderClassifier):
    """Trains on the same ready-made vectors as ours."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.freeze("centre", "spread")

    def forward(self, batch: Batch) -> Tensor:
        vectors = batch["vectors"] if "vectors" in batch else self.vectors(batch)
        return self.head((vectors - self.weights["centre"]) / self.weights["spread"])

    def vectors(self, batch: Batch) -> Tensor:
        layers, real = self.layers(batch), real_tokens(batch)
        chosen = (layers[-1], layers[len(layers) // 2 - 1])
        return torch.cat([pool(hidden, real) for hidden in chosen for pool in (mean_pool, max_pool)], 1)


class LowRank(nn.Module):
    def __init__(self, frozen: nn.Linear, narrow: nn.Parameter, widen: Tensor) -> None:
        super().__init__()
        self.frozen, self.narrow, self.widen = frozen, narrow, nn.Parameter(widen.detach().clone())
        self.gain = LOW_RANK_GAIN / len(narrow)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.frozen(inputs) + functional.linear(self.gain * functional.linear(inputs, self.narrow), self.widen)

    def merged(self) -> nn.Linear:
        self.frozen.weight += self.gain * (self.widen @ self.narrow).detach()
        return self.frozen


class Bert(EncoderClassifier):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        projections = [(layer, names) for layer in self.encoder.encoder.layer for names in PROJECTIONS]
        for index, (layer, names) in enumerate(projections):
            narrow, widen = (self.weights.pop(f"changes/{index}/{part}") for part in ("narrow/kernel", "kernel"))
            for name, part in zip(names, widen.chunk(len(names)), strict=True):
                layer.set_submodule(name, LowRank(layer.get_submodule(name), narrow, part))

    def for_training(self, precision: str, compiled: bool) -> Self:
        for change in self._changes().values():
            change.frozen.to(getattr(torch, precision))  # or autocast would convert them at every step
        for layer in self.encoder.encoder.layer if compiled else ():
            layer.compile()  # one program serves all layers
        return self.train()

    def for_inference(self, precision: str, compiled: bool) -> Self:
        for name, change in self._changes().items():
            self.set_submodule(name, change.merged())
        return super().for_inference(precision, compiled)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(mean_pool(self.layers(batch)[-1], real_tokens(batch)))

    def _changes(self) -> dict[str, LowRank]:
        return {name: module for name, module in self.named_modules() if isinstance(module, LowRank)}


CLASSIFIERS = {"text-cnn": TextCnn, "bilstm": BiLstm, "frozen-encoder": FrozenEncoder, "bert": Bert}


def classifier(folder: Path, precision: str, compiled: bool) -> Callable[[Sequence[str]], list[list[float]]]:
    """From texts to probabilities, in batches of like length."""
    run = Run(folder)
    twin = CLASSIFIERS[run.description.model](run).for_inference(precision, compiled)

    def classify(texts: Sequence[str]) -> list[list[float]]:
        rows = twin.tokenize([tidy(text) for text in texts])
        order, logits, start = np.argsort([-len(row) for row in rows]), [], 0
        while start < len(rows):
            length = len(rows[order[start]])
            chosen = [rows[index] for index in order[start : start + BATCH_TOKENS // length]]
            logits.append(twin(as_tensors(pad_tokens(chosen, length))))
            start += len(chosen)
        return torch.cat(logits)[np.argsort(order)].float().softmax(-1).tolist()

    return classify


def real_tokens(batch: Batch) -> Tensor:
    """[texts, length, 1]"""
    return (torch.arange(batch["tokens"].shape[1]) < batch["lengths"][:, None])[..., None]


def mean_pool(hidden: Tensor, real: Tensor) -> Tensor:
    return (hidden * real).sum(1) / real.sum(1)


def max_pool(hidden: Tensor, real: Tensor) -> Tensor:
    return hidden.masked_fill(~real, -torch.inf).amax(1)
