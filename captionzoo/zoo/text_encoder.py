"""BERT's encoder as a function of its weights, which arrive beside each batch.

So the pretrained weights are never part of a model: a run holds only what was learned, and names the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

from keras import ops

from captionzoo.zoo.classifier import Classifier, ClassifierConfig, real_tokens
from captionzoo.zoo.contracts import Batch, Tensor
from captionzoo.zoo.layers import as_mask, attend, normalize, project, split_heads

Adapter = Callable[[str, Tensor], Tensor]  # what fine-tuning adds to the named projection of these inputs


@dataclass(frozen=True)
class EncoderConfig(ClassifierConfig):
    backbone: str = ""  # a hub name or folder
    # Set from the backbone.
    width: int = 0
    inner_width: int = 0
    depth: int = 0
    heads: int = 0
    epsilon: float = 0.0

    def projections(self) -> dict[str, tuple[int, int]]:
        """The shape of each kernel, by name."""
        shapes = {
            "query_key_value": (self.width, 3 * self.width),
            "mix": (self.width, self.width),
            "expand": (self.width, self.inner_width),
            "shrink": (self.inner_width, self.width),
        }
        return {f"{layer}.{name}": shape for layer in range(self.depth) for name, shape in shapes.items()}

    def weight_shapes(self, words: int) -> dict[str, tuple[int, ...]]:
        norms = ["norm", *(f"{layer}.{name}_norm" for layer in range(self.depth) for name in ("mix", "shrink"))]
        return (
            {"words": (words, self.width), "positions": (self.max_tokens, self.width)}
            | {"distance_bias": (self.heads, self.max_tokens, self.max_tokens)}
            | {f"{name}.{part}": (self.width,) for name in norms for part in ("weight", "bias")}
            | {f"{name}.weight": shape for name, shape in self.projections().items()}
            | {f"{name}.bias": shape[1:] for name, shape in self.projections().items()}
        )


def encode(config: EncoderConfig, batch: Batch, adapter: Adapter | None = None) -> list[Tensor]:
    """Each layer's output [texts, length, width]. Products take the kernels' type; sums and norms are in float32."""

    def linear(inputs: Tensor, name: str) -> Tensor:
        inputs = ops.cast(inputs, batch[f"{name}.weight"].dtype)
        outputs = project(inputs, batch[f"{name}.weight"]) + batch[f"{name}.bias"]
        return outputs + adapter(name, inputs) if adapter else outputs

    def add_and_norm(hidden: Tensor, update: Tensor, name: str) -> Tensor:
        summed = ops.cast(hidden, "float32") + ops.cast(update, "float32")
        scale, shift = (ops.cast(batch[f"{name}.{part}"], "float32") for part in ("weight", "bias"))
        return normalize(summed, scale, shift, config.epsilon)

    length = ops.shape(batch["tokens"])[1]
    distance_bias = ops.cast(batch["distance_bias"][:, :length, :length], "float32")
    mask = as_mask(real_tokens(batch))[:, None, None] + distance_bias
    hidden = add_and_norm(ops.take(batch["words"], batch["tokens"], axis=0), batch["positions"][:length], "norm")
    outputs = []
    for layer in range(config.depth):
        heads = split_heads(linear(hidden, f"{layer}.query_key_value"), 3 * config.heads)
        queries, keys, values = ops.split(heads, 3, axis=1)
        mixed = linear(attend(queries, keys, values, mask), f"{layer}.mix")
        hidden = add_and_norm(hidden, mixed, f"{layer}.mix_norm")
        expanded = ops.gelu(linear(hidden, f"{layer}.expand"), approximate=False)
        hidden = add_and_norm(hidden, linear(expanded, f"{layer}.shrink"), f"{layer}.shrink_norm")
        outputs.append(hidden)
    return outputs


class EncoderClassifier(Classifier):
    """A classifier whose batches also hold the weights that `EncoderConfig.weight_shapes` lists."""

    def example_batch(self) -> Batch:
        shapes = self.config.weight_shapes(words=1)
        zeros = {shape: ops.zeros(shape, self.compute_dtype) for shape in set(shapes.values())}
        return super().example_batch() | {name: zeros[shape] for name, shape in shapes.items()}
