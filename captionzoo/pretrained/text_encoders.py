"""BERT, DistilBERT, RoBERTa and MPNet checkpoints: their tokenizers, and their weights under the zoo's names."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer, models

from captionzoo.errors import UsageError, UserError
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.offsets import two_way_buckets
from captionzoo.pretrained.subwords import read_tokenizer
from captionzoo.pretrained.weights import explaining_mismatch, renamed

if TYPE_CHECKING:
    from captionzoo.zoo.text_encoder import EncoderConfig

FIRST_POSITION = {"bert": 0, "distilbert": 0, "roberta": 2, "xlm-roberta": 2, "mpnet": 2}
DISTILBERT_SETTINGS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
WEIGHT_NAMES = {
    r"^(bert|distilbert|roberta|mpnet)\.": "",
    r"^(embeddings|(encoder|transformer)\.layer)\.": "",
    r"gamma$": "weight",
    r"beta$": "bias",
    r"attention\.(?:self\.|attn\.)?([qkv])\w*": r"\1",
    r"attention\.(output\.dense|out_lin|attn\.o)": "mix",
    r"attention\.(output\.)?LayerNorm|sa_layer_norm": "mix_norm",
    r"intermediate\.dense|ffn\.lin1": "expand",
    r"output\.dense|ffn\.lin2": "shrink",
    r"output\.LayerNorm|output_layer_norm": "shrink_norm",
    r"^LayerNorm": "norm",
    r"^word_embeddings\.weight": "words",
}
EMOJI = (*range(0x2600, 0x27C0), *range(0x1F300, 0x1F3FB), *range(0x1F400, 0x1F700), *range(0x1F900, 0x1FA00))


@dataclass(frozen=True)
class TextEncoder:
    files: ModelFiles
    max_tokens: int

    def shape(self) -> dict[str, Any]:
        """The fields of EncoderConfig that the checkpoint decides."""
        with explaining_mismatch(self.files.name):
            settings = self._settings
            longest = settings["max_position_embeddings"] - FIRST_POSITION[settings["model_type"]]
            if self.max_tokens > longest:
                raise UsageError(f"{self.files.name} reads at most {longest} tokens. Pass --set max_tokens={longest}.")
            return {
                "width": settings["hidden_size"],
                "inner_width": settings["intermediate_size"],
                "depth": settings["num_hidden_layers"],
                "heads": settings["num_attention_heads"],
                "epsilon": settings.get("layer_norm_eps", 1e-12),
            }

    def weights(self, config: "EncoderConfig") -> dict[str, np.ndarray]:
        found = dict(renamed(self.files.tensors(), WEIGHT_NAMES))
        with explaining_mismatch(self.files.name):
            first = FIRST_POSITION[self._settings["model_type"]]
            found["positions"] = found["position_embeddings.weight"][first : first + self.max_tokens]
            if "token_type_embeddings.weight" in found:  # a lone text is all of the first type
                found["positions"] = found["positions"] + found["token_type_embeddings.weight"][0]
            by_distance = found.get("encoder.relative_attention_bias.weight", np.zeros((32, config.heads), "float32"))
            places = np.arange(self.max_tokens)
            found["distance_bias"] = by_distance.T[:, two_way_buckets(places - places[:, None])]
            for layer in range(config.depth):
                for part in ("weight", "bias"):
                    parts = [found.pop(f"{layer}.{name}.{part}") for name in "qkv"]
                    found[f"{layer}.query_key_value.{part}"] = np.concatenate(parts)
            for name in config.projections():
                found[f"{name}.weight"] = found[f"{name}.weight"].T
            shapes = config.weight_shapes(words=max(len(found["words"]), self.tokenizer.get_vocab_size()))
            if any(found[name].shape != shape for name, shape in shapes.items()):
                raise ValueError("a weight has another shape than the settings give")
        return {name: found[name] for name in shapes}

    def encode(self, text: str) -> tuple[list[int], bool]:
        """The ids, and whether the text was cut."""
        encoding = self.tokenizer.encode(self.spell_emoji(text))
        return encoding.ids, bool(encoding.overflowing)

    def spell_emoji(self, text: str) -> str:
        """WordPiece vocabularies know no emoji, but they know "loudly crying face"."""
        return text.translate(_emoji_names()) if isinstance(self.tokenizer.model, models.WordPiece) else text

    @cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer = read_tokenizer(self.files)
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    @cached_property
    def _settings(self) -> dict[str, Any]:
        stored = self.files.json("config.json")
        settings = {DISTILBERT_SETTINGS.get(name, name): value for name, value in stored.items()}
        usual = settings.get("hidden_act") == "gelu" and settings.get("position_embedding_type") in (None, "absolute")
        if settings.get("model_type") not in FIRST_POSITION or not usual:
            raise UserError(
                f"{self.files.name} is a {settings.get('model_type')} model that a classifier cannot use. Choose a "
                f"--backbone of one of these types, with GELU and absolute positions: {', '.join(FIRST_POSITION)}."
            )
        return settings


@cache
def _emoji_names() -> dict[int, str]:
    return {point: f" {unicodedata.name(chr(point)).lower()} " for point in EMOJI if unicodedata.name(chr(point), "")}
