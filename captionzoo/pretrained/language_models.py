"""SmolLM2, Flan-T5 and SmolVLM's decoder: their settings and weights under the zoo's names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from captionzoo.data_pipeline.vocabulary import END
from captionzoo.errors import UserError
from captionzoo.pretrained.backbones import explaining_mismatch
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.int8 import Int8Kernel
from captionzoo.pretrained.offsets import one_way_buckets, two_way_buckets
from captionzoo.pretrained.subwords import SHIFT, ChatSubwords, Subwords, T5Subwords
from captionzoo.zoo.contracts import Batch
from captionzoo.zoo.flan_t5 import REACH, FlanT5
from captionzoo.zoo.language_model import LanguageConfig, LanguageModel
from captionzoo.zoo.layers import MASKED
from captionzoo.zoo.smollm import SmolLm

# For each of our weights, the checkpoint's weights that are stacked to make it. {} is the layer.
Sources = dict[str, list[str]]
# Takes a kernel and any KernelChange's weights, and returns what multiplies inputs by their sum.
KernelStore = Callable[..., Any]  # gives a function from a projection's inputs to its outputs


@dataclass(frozen=True)
class Checkpoint:
    files: ModelFiles

    model_class: type[LanguageModel] = LanguageModel
    subwords_class: type[Subwords] = Subwords

    def shape(self) -> dict[str, Any]:
        """The fields of the model's config that the checkpoint decides."""
        raise NotImplementedError

    def sources(self) -> Sources:
        raise NotImplementedError

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.files.json("config.json")

    @cached_property
    def subwords(self) -> Subwords:
        return self.subwords_class(self.files)

    def config(self, **settings: Any) -> LanguageConfig:
        with explaining_mismatch(self.files.name):
            return self.model_class.Config(**settings | self.shape())

    def weights(self, dtype: str) -> Batch:
        """For training, and for checking against other libraries."""
        return {name: tf.cast(weight, dtype) for name, weight in self._weights()}

    def for_writing(
        self,
        tuned: LanguageConfig | None = None,
        learned: dict[str, np.ndarray] | None = None,
        store: KernelStore = Int8Kernel.of,
    ) -> tuple[LanguageModel, Batch]:
        """A model without variables, and its weights: what a run `learned` is added into the kernels."""
        config, frozen = replace(tuned or self.config(), tuned_layers=0), {}
        changes = {name: f"changes.{index}." for index, name in enumerate(tuned.tuned_projections() if tuned else ())}
        for name, weight in self._weights():
            if name == "words" or weight.ndim == 1 or name.endswith("offset_bias"):
                frozen[name] = tf.constant(weight)
            elif learned and name in changes:
                parts = (changes[name] + part for part in ("kernel", "narrow.kernel"))
                frozen[name] = store(weight, *(learned[part] for part in parts if part in learned))
            else:
                frozen[name] = store(weight)
        model = self.model_class(config, dtype="float32")
        if isinstance(model, SmolLm) and isinstance(frozen["head"], Int8Kernel):
            model.run_layer = _traced_once(model.run_layer)  # type: ignore[method-assign]
        return model, frozen

    def adapt(self, name: str, weight: np.ndarray) -> np.ndarray:
        if name not in ("words", "head"):
            return weight
        opener, closer = (self.subwords.named(token) - SHIFT for token in (self.subwords.opener, self.subwords.closer))
        return np.concatenate([weight[[closer, opener, closer, closer]], weight])  # PAD, START, END, UNKNOWN

    def _weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """One at a time, so that loading never holds a second copy of a model."""
        config = self.config()
        shapes = config.weight_shapes()
        sources = {
            ours.format(layer): [name.format(layer) for name in theirs]
            for ours, theirs in self.sources().items()
            for layer in range(config.depth)
        }
        with explaining_mismatch(self.files.name):
            for ours, theirs in sources.items():
                weight = self.adapt(ours, np.concatenate([dict(self.files.tensors(name))[""] for name in theirs]))
                if weight.shape != shapes[ours]:
                    raise ValueError(f"{ours} has another shape than the settings give")
                yield ours, weight
        bias = np.full(config.vocabulary_size, MASKED, "float32")
        bias[[END, *self.subwords.ordinary()]] = 0
        yield "head.bias", bias


@dataclass(frozen=True)
class LlamaCheckpoint(Checkpoint):
    model_class: type[LanguageModel] = SmolLm
    subwords_class: type[Subwords] = ChatSubwords
    prefix: str = "model"

    def shape(self) -> dict[str, Any]:
        settings = self.settings.get("text_config", self.settings)
        rotation = settings.get("rope_parameters") or settings  # transformers moved them in version 5
        scaled = settings.get("rope_scaling") or rotation.get("rope_type", "default") != "default"
        if scaled or settings.get("attention_bias") or settings.get("mlp_bias") or settings["hidden_act"] != "silu":
            raise UserError(f"{self.files.name} has scaled rotations, biases or no SiLU. Choose a model like SmolLM2.")
        return {
            "vocabulary_size": settings["vocab_size"] + SHIFT,
            "width": settings["hidden_size"],
            "inner_width": settings["intermediate_size"],
            "depth": settings["num_hidden_layers"],
            "heads": settings["num_attention_heads"],
            "key_heads": settings["num_key_value_heads"],
            "head_width": settings.get("head_dim") or settings["hidden_size"] // settings["num_attention_heads"],
            "epsilon": settings["rms_norm_eps"],
            "rotation_base": rotation["rope_theta"],
        }

    def sources(self) -> Sources:
        layer, words = self.prefix + ".layers.{}", f"{self.prefix}.embed_tokens.weight"
        return {
            "words": [words],
            "head": [words if self.settings.get("tie_word_embeddings") else "lm_head.weight"],
            "head.norm": [f"{self.prefix}.norm.weight"],
            "{}.attend.norm": [f"{layer}.input_layernorm.weight"],
            "{}.attend": [f"{layer}.self_attn.{part}_proj.weight" for part in "qkv"],
            "{}.mix": [f"{layer}.self_attn.o_proj.weight"],
            "{}.expand.norm": [f"{layer}.post_attention_layernorm.weight"],
            "{}.expand": [f"{layer}.mlp.{part}_proj.weight" for part in ("gate", "up")],
            "{}.shrink": [f"{layer}.mlp.down_proj.weight"],
        }


@dataclass(frozen=True)
class T5Checkpoint(Checkpoint):
    model_class: type[LanguageModel] = FlanT5
    subwords_class: type[Subwords] = T5Subwords

    def shape(self) -> dict[str, Any]:
        settings = self.settings
        if settings["feed_forward_proj"] != "gated-gelu" or settings["num_decoder_layers"] != settings["num_layers"]:
            raise UserError(f"{self.files.name} is not shaped like Flan-T5. Choose one such as google/flan-t5-base.")
        return {
            "vocabulary_size": settings["vocab_size"] + SHIFT,
            "width": settings["d_model"],
            "inner_width": settings["d_ff"],
            "depth": settings["num_layers"],
            "heads": settings["num_heads"],
            "key_heads": settings["num_heads"],
            "head_width": settings["d_kv"],
            "epsilon": settings["layer_norm_epsilon"],
        }

    def sources(self) -> Sources:
        across = "decoder.block.{}.layer.1"
        sources = {
            "words": ["shared.weight"],
            "head": ["lm_head.weight"],
            "head.norm": ["decoder.final_layer_norm.weight"],
            "memory.norm": ["encoder.final_layer_norm.weight"],
            "across.{}.query.norm": [f"{across}.layer_norm.weight"],
            "across.{}.query": [f"{across}.EncDecAttention.q.weight"],
            "across.{}.key_value": [f"{across}.EncDecAttention.{part}.weight" for part in "kv"],
            "across.{}.mix": [f"{across}.EncDecAttention.o.weight"],
        }
        for stack, last in (("encoder", 1), ("decoder", 2)):
            ours, within, forward = stack + ".{}", stack + ".block.{}.layer.0", stack + ".block.{}.layer." + str(last)
            sources |= {
                f"{stack}.offset_bias": [f"{within.format(0)}.SelfAttention.relative_attention_bias.weight"],
                f"{ours}.attend.norm": [f"{within}.layer_norm.weight"],
                f"{ours}.attend": [f"{within}.SelfAttention.{part}.weight" for part in "qkv"],
                f"{ours}.mix": [f"{within}.SelfAttention.o.weight"],
                f"{ours}.expand.norm": [f"{forward}.layer_norm.weight"],
                f"{ours}.expand": [f"{forward}.DenseReluDense.wi_{part}.weight" for part in "01"],
                f"{ours}.shrink": [f"{forward}.DenseReluDense.wo.weight"],
            }
        return sources

    def adapt(self, name: str, weight: np.ndarray) -> np.ndarray:
        offsets = np.arange(-REACH, REACH + 1)
        if name == "encoder.offset_bias":
            return weight.T[:, two_way_buckets(offsets)]
        if name == "decoder.offset_bias":
            return weight.T[:, one_way_buckets(np.maximum(-offsets, 0))]
        return super().adapt(name, weight)


def _traced_once(run_layer: Callable[..., Any]) -> Callable[..., Any]:
    """Layers differ only in their weights. Tracing and lowering each would take seconds at every start."""
    once = tf.function(autograph=False, experimental_attributes={"_noinline": True})
    shared = once(lambda weights, *rest: run_layer(weights, "", *rest))

    def call(frozen: Batch, layer: str, *rest: Any) -> Any:
        return shared(
            {name.removeprefix(layer): frozen[name] for name in frozen if name.startswith(f"{layer}.")}, *rest
        )

    return call


def open_checkpoint(files: ModelFiles) -> Checkpoint:
    kinds: dict[str, Callable[[ModelFiles], Checkpoint]] = {"llama": LlamaCheckpoint, "t5": T5Checkpoint}
    if (kind := files.json("config.json").get("model_type")) not in kinds:
        raise UserError(f"{files.name} is a {kind} model. A writer must be a SmolLM2 or a Flan-T5, or like them.")
    return kinds[kind](files)
