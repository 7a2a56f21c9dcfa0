"""Decoders of Llama's shape, and Flan-T5: their settings and weights under the zoo's names."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from captionzoo.data_pipeline.vocabulary import END
from captionzoo.errors import UserError
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.offsets import one_way_buckets, two_way_buckets
from captionzoo.pretrained.subwords import (
    SHIFT,
    ChatSubwords,
    Llama3Subwords,
    Qwen3Subwords,
    SmolLm3Subwords,
    Subwords,
    T5Subwords,
)
from captionzoo.pretrained.weights import explaining_mismatch
from captionzoo.runtime.programs import LazyArray

if TYPE_CHECKING:
    from captionzoo.zoo.language_model import LanguageConfig, LanguageModel

CHAT_FORMS = {"llama": ChatSubwords, "qwen2": ChatSubwords, "qwen3": Qwen3Subwords, "smollm3": SmolLm3Subwords}

# For each of our weights, the checkpoint's weights that are stacked to make it. {} is the layer.
Sources = dict[str, list[str]]


@dataclass(frozen=True)
class Checkpoint:
    files: ModelFiles

    subwords_class: type[Subwords] = Subwords
    home: ClassVar[str]  # of its model's class, which is not imported until it is needed
    has_encoder: ClassVar[bool] = False

    @property
    def model_class(self) -> "type[LanguageModel]":
        return pkgutil.resolve_name(self.home)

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

    def config(self, **settings: Any) -> "LanguageConfig":
        with explaining_mismatch(self.files.name):
            return self.model_class.Config(**settings | self.shape())

    def weights(self, dtype: str) -> dict[str, Any]:
        """For training, and for checking against other libraries."""
        from keras import ops

        return {name: ops.cast(ops.convert_to_tensor(each.read()), dtype) for name, each in self._weights().items()}

    def merged(
        self, settings: Mapping[str, Any], learned: Mapping[str, np.ndarray]
    ) -> "tuple[LanguageModel, dict[str, LazyArray]]":
        """A model without variables, and its weights, with the adapters that a run `learned` added in."""
        from captionzoo.zoo.lora import adapter_matrix

        def add(weight: LazyArray, adapter: str) -> np.ndarray:
            matrix = adapter_matrix(learned[f"{adapter}.kernel"], learned.get(f"{adapter}.narrow.kernel"))
            return np.asarray(weight, "float32") + matrix.T

        config = self.config(**settings)
        weights = self._weights()
        for index, name in enumerate(config.tuned_projections() if learned else ()):
            weights[name] = LazyArray(weights[name].shape, partial(add, weights[name], f"changes.{index}"))
        return self.model_class(replace(config, tuned_layers=0), dtype="float32"), weights

    def adapt(self, name: str, weight: np.ndarray) -> np.ndarray:
        if name not in ("words", "head"):
            return weight
        opener, closer = (self.subwords.named(token) - SHIFT for token in (self.subwords.opener, self.subwords.closer))
        return np.concatenate([weight[[closer, opener, closer, closer]], weight])  # PAD, START, END, UNKNOWN

    def _weights(self) -> dict[str, LazyArray]:
        from captionzoo.zoo.layers import MASKED

        def read(ours: str, theirs: list[str]) -> np.ndarray:
            with explaining_mismatch(self.files.name):
                weight = self.adapt(ours, np.concatenate([dict(self.files.tensors(name))[""] for name in theirs]))
                if weight.shape != shapes[ours]:
                    raise ValueError(f"{ours} has another shape than the settings give")
            return weight

        config = self.config()
        shapes = config.weight_shapes()
        bias = np.full(config.vocabulary_size, MASKED, "float32")
        bias[[END, *self.subwords.ordinary()]] = 0
        weights = {"head.bias": LazyArray(bias.shape, bias.copy)}
        for (pattern, sources), layer in product(self.sources().items(), range(config.depth)):
            if (name := pattern.format(layer)) in shapes:
                weights[name] = LazyArray(shapes[name], partial(read, name, [each.format(layer) for each in sources]))
        return weights


@dataclass(frozen=True)
class LlamaCheckpoint(Checkpoint):
    home = "captionzoo.zoo.smollm:SmolLm"
    subwords_class: type[Subwords] = ChatSubwords
    prefix: str = "model"

    def shape(self) -> dict[str, Any]:
        settings = self.settings.get("text_config", self.settings)
        rotation = settings.get("rope_parameters") or settings  # transformers moved them in version 5
        scaling = settings.get("rope_scaling") or rotation
        kind = settings.get("model_type")
        has_biases = settings.get("attention_bias") or settings.get("mlp_bias")
        has_silu = settings.get("hidden_act", "silu") == "silu"
        is_usual = has_silu and not has_biases and not settings.get("use_sliding_window")
        if not is_usual or scaling.get("rope_type", scaling.get("type", "default")) not in ("default", "llama3"):
            raise UserError(
                f"{self.files.name} has biases, a sliding window, another scaling of rotary embeddings than Llama 3's, "
                "or no SiLU. Choose a model like SmolLM2."
            )
        stretching = {}
        if scaling.get("rope_type") == "llama3":
            stretching = {
                "rotary_stretch": scaling["factor"],
                "longest_unstretched": scaling["original_max_position_embeddings"] / scaling["high_freq_factor"],
                "shortest_stretched": scaling["original_max_position_embeddings"] / scaling["low_freq_factor"],
            }
        return stretching | {
            "vocabulary_size": settings["vocab_size"] + SHIFT,
            "width": settings["hidden_size"],
            "inner_width": settings["intermediate_size"],
            "depth": settings["num_hidden_layers"],
            "heads": settings["num_attention_heads"],
            "key_heads": settings["num_key_value_heads"],
            "head_width": settings.get("head_dim") or settings["hidden_size"] // settings["num_attention_heads"],
            "epsilon": settings["rms_norm_eps"],
            "rotation_base": rotation["rope_theta"],
            "unrotated_every": settings["no_rope_layer_interval"] if kind == "smollm3" else 0,
            "attention_bias": kind == "qwen2",
            "normed_heads": kind == "qwen3",
        }

    def sources(self) -> Sources:
        layer, words = self.prefix + ".layers.{}", f"{self.prefix}.embed_tokens.weight"
        return {
            "words": [words],
            "head": [words if self.settings.get("tie_word_embeddings") else "lm_head.weight"],
            "head.norm": [f"{self.prefix}.norm.weight"],
            "{}.attend.norm": [f"{layer}.input_layernorm.weight"],
            "{}.attend": [f"{layer}.self_attn.{part}_proj.weight" for part in "qkv"],
            "{}.attend.bias": [f"{layer}.self_attn.{part}_proj.bias" for part in "qkv"],
            "{}.queries.norm": [f"{layer}.self_attn.q_norm.weight"],
            "{}.keys.norm": [f"{layer}.self_attn.k_norm.weight"],
            "{}.mix": [f"{layer}.self_attn.o_proj.weight"],
            "{}.expand.norm": [f"{layer}.post_attention_layernorm.weight"],
            "{}.expand": [f"{layer}.mlp.{part}_proj.weight" for part in ("gate", "up")],
            "{}.shrink": [f"{layer}.mlp.down_proj.weight"],
        }


@dataclass(frozen=True)
class T5Checkpoint(Checkpoint):
    home = "captionzoo.zoo.flan_t5:FlanT5"
    has_encoder = True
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
        from captionzoo.zoo.flan_t5 import REACH

        offsets = np.arange(-REACH, REACH + 1)
        if name == "encoder.offset_bias":
            return weight.T[:, two_way_buckets(offsets)]
        if name == "decoder.offset_bias":
            return weight.T[:, one_way_buckets(np.maximum(-offsets, 0))]
        return super().adapt(name, weight)


def open_checkpoint(files: ModelFiles) -> Checkpoint:
    """Reads no weights yet."""
    kind = files.json("config.json").get("model_type")
    if kind == "t5":
        return T5Checkpoint(files)
    if kind not in CHAT_FORMS:
        raise UserError(f"{files.name} is a {kind} model. A writer must be a SmolLM, Llama 3, Qwen or Flan-T5.")
    has_headers = kind == "llama" and b'"<|eot_id|>"' in files.path("tokenizer.json").read_bytes()
    return LlamaCheckpoint(files, Llama3Subwords if has_headers else CHAT_FORMS[kind])
