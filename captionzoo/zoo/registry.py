"""Every architecture, by name. Listing them imports none of them."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from captionzoo.errors import unknown_name

if TYPE_CHECKING:
    from captionzoo.zoo.contracts import ZooModel

PRESETS = ("tiny", "small", "large")


@dataclass(frozen=True)
class Architecture:
    task: str
    home: str
    summary: str

    def load(self) -> "type[ZooModel]":
        return pkgutil.resolve_name(f"captionzoo.{self.home}")


ARCHITECTURES = {
    "perceiver": Architecture(
        "caption", "zoo.perceiver:Perceiver", "learned latents attend to the picture; transformer decoder"
    ),
    "vit-features": Architecture(
        "caption", "zoo.vit_features:VitFeatures", "transformer encoder over a grid of features; transformer decoder"
    ),
    "cnn-lstm": Architecture("caption", "zoo.cnn_lstm:CnnLstm", "CNN encoder; LSTM decoder with soft attention"),
    "text-cnn": Architecture("emotion", "zoo.text_cnn:TextCnn", "convolutions of four widths over word vectors"),
    "bilstm": Architecture("emotion", "zoo.bilstm:BiLstm", "bidirectional LSTM over word vectors"),
    "frozen-encoder": Architecture(
        "emotion", "zoo.frozen_encoder:FrozenEncoder", "dense head on a pretrained encoder's sentence vectors"
    ),
    "bert": Architecture("emotion", "zoo.bert:Bert", "a BERT-family encoder, fine-tuned"),
    "gru-attention": Architecture(
        "meme", "zoo.gru_attention:GruAttention", "GRU encoder; GRU decoder that attends to the sentence and copies"
    ),
    "flan-t5": Architecture("post", "zoo.flan_t5:FlanT5", "pretrained encoder and decoder, fine-tuned"),
    "smollm": Architecture("post", "zoo.smollm:SmolLm", "pretrained instruction model, fine-tuned"),
    "scorer": Architecture("relevance", "zoo.scorer:Scorer", "adapts CLIP or SigLIP to your pairs, for CLIPScore"),
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise unknown_name("model", name, ARCHITECTURES)
    return ARCHITECTURES[name]
