"""BLIP-2 (Li et al., 2023), with OPT or Flan-T5 as its language model, through keras-hub."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from safetensors import SafetensorError

from captionzoo.data_pipeline.pictures import load_image
from captionzoo.errors import UserError
from captionzoo.pretrained.hub import ModelFiles
from captionzoo.pretrained.subwords import read_tokenizer
from captionzoo.pretrained.weights import explaining_mismatch

MAX_TOKENS = 40


def load_blip2(files: ModelFiles) -> Callable[[Any], str]:
    """Returns what gives a picture's caption, by greedy search and without a question."""
    try:
        import keras_hub
    except ModuleNotFoundError as error:
        raise UserError(f'{files.name} needs keras-hub. Run `pip install "captionzoo[blip2]"`.') from error

    # Harmless, since keras-hub's T5 hands its masks on by itself.
    warnings.filterwarnings("ignore", ".*T5MultiHeadAttention.* was passed an input with a mask")
    settings, tokenizer = files.json("config.json"), read_tokenizer(files)
    with explaining_mismatch(files.name):
        family = settings["text_config"]["model_type"]
        # With a registered_name, keras-hub would build whatever Keras objects the file asks for.
        if family not in ("opt", "t5") or "registered_name" in settings:
            raise UserError(
                f"{files.name} is not a BLIP-2 on OPT or Flan-T5, as transformers saves it. Choose another."
            )
        folder = _folder_with_weights(files)
        try:
            backbone = keras_hub.models.BLIP2Backbone.from_preset(str(folder))
        except SafetensorError as error:
            raise UserError(f"The weights in {folder} are damaged ({error}). Save or download them again.") from error
        vocabulary = tokenizer.get_vocab()
        end = vocabulary["</s>"]
        if family == "opt":  # which opens with the end token, and closes a caption with a line break
            model = keras_hub.models.BLIP2CausalLM(preprocessor=None, backbone=backbone)
            side, stops, prompt = "", [end, vocabulary["Ċ"]], _opening("", end, 1 + MAX_TOKENS)
        else:
            model = keras_hub.models.BLIP2Seq2SeqLM(backbone)
            side, stops = "decoder_", [end]
            prompt = _opening("encoder_", end, 1) | _opening(side, vocabulary["<pad>"], 1 + MAX_TOKENS)
    model.compile(sampler="greedy")
    size, scale = backbone.input["images"].shape[1:3], keras_hub.layers.BLIP2ImageConverter(image_size=None)

    def describe(picture: Any) -> str:
        square = Image.fromarray(load_image(picture)).resize(size, Image.Resampling.BICUBIC)
        written = model.generate(prompt | {"images": scale(np.asarray(square, "float32")[None])}, stop_token_ids=stops)
        return tokenizer.decode(written[f"{side}token_ids"][written[f"{side}padding_mask"]].tolist()).strip()

    return describe


def _opening(side: str, token: int, length: int) -> dict[str, np.ndarray]:
    given = np.arange(length)[None] == 0
    return {f"{side}token_ids": np.int32(token * given), f"{side}padding_mask": given}


def _folder_with_weights(files: ModelFiles) -> Path:
    """keras-hub is given a folder, because by name it would fetch the hub's latest revision."""
    return files.weight_files()[0].parent
