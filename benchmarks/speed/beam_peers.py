"""Our transformer decoder's weights in transformers and in CTranslate2."""

import itertools
import json
import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from loky import cpu_count

from benchmarks.speed.contest import Entry
from benchmarks.speed.training import PRECISIONS
from captionzoo.data_pipeline.vocabulary import END, PAD, START, UNKNOWN

BEAMS, WORDS, NO_REPEAT = 3, 16, 4
NEVER = [PAD, START, END, UNKNOWN]

Settings = dict[str, Callable[[], Entry]]


def entry(search: Callable[[np.ndarray, int], list[list[int]]], folder: Path, batch: int) -> Entry:
    """Its answer is greedy: CTranslate2 normalises after banning tokens, so its beams are ranked a little otherwise."""
    memories = np.load(folder / "memories.npy")
    batches = np.split(memories, len(memories) // batch)
    coming = itertools.cycle(batches)

    def work() -> int:
        found = search(next(coming), BEAMS)
        assert {len(tokens) for tokens in found} == {WORDS + 1}
        return len(found)

    return Entry(work, lambda: [found[:WORDS] for each in batches for found in search(each, 1)])


def transformers_settings(folder: Path, batch: int) -> Settings:
    return {
        f"transformers {dtype}, {threads} thread(s)": partial(transformers, folder, batch, dtype, threads)
        for dtype in PRECISIONS
        for threads in {1, cpu_count()}
    }


def ctranslate2_settings(folder: Path, batch: int, dtype: str) -> Settings:
    """Its threads can share each product, or each search a part of the batch. Left alone, it uses MKL only on Intel."""
    spreads = {(1, cpu_count()), (min(batch, cpu_count()), 1)}
    return {
        f"ctranslate2 {dtype}, {parts} part(s) x {threads} thread(s), {'MKL' if mkl else 'oneDNN'}": partial(
            ctranslate2, folder, batch, dtype, parts, threads, mkl
        )
        for parts, threads in spreads
        for mkl in (False, True)
    }


def transformers(folder: Path, batch: int, dtype: str, threads: int) -> Entry:
    """Blenderbot's decoder has the shape of ours."""
    import torch
    import transformers as library

    config, weights = _load(folder)
    settings = library.BlenderbotConfig(
        vocab_size=config["vocabulary_size"],
        d_model=config["width"],
        encoder_layers=0,
        decoder_layers=config["decoder_layers"],
        decoder_attention_heads=config["heads"],
        decoder_ffn_dim=config["width"] * config["expansion"],
        activation_function="gelu_pytorch_tanh",
        max_position_embeddings=len(weights["places.table"]),
    )
    torch.set_num_threads(threads)
    model = library.BlenderbotForConditionalGeneration(settings).eval().requires_grad_(False)
    decoder = model.model.decoder

    def fill(module: Any, weight: np.ndarray, bias: np.ndarray | None = None) -> None:
        module.weight.copy_(torch.tensor(weight))
        module.bias = None if bias is None else torch.nn.Parameter(torch.tensor(bias))

    fill(decoder.embed_tokens, weights["words.table"])
    fill(model.lm_head, weights["words.table"])
    fill(decoder.embed_positions, weights["places.table"])
    fill(decoder.layer_norm, *_norm(weights, "final_norm"))
    for index, layer in enumerate(decoder.layers):
        own, across, forward = (f"decoder.{index}.{part}" for part in ("to_text", "to_memory", "feed_forward"))
        for attention, norm, name, projections in (
            (layer.self_attn, layer.self_attn_layer_norm, own, ["query_key_value"]),
            (layer.encoder_attn, layer.encoder_attn_layer_norm, across, ["query", "key_value"]),
        ):
            kernels = np.concatenate([weights[f"{name}.{part}.kernel"].T for part in [*projections, "out"]])
            for role, kernel in zip(("q", "k", "v", "out"), np.split(kernels, 4), strict=True):
                fill(getattr(attention, f"{role}_proj"), kernel)
            fill(norm, *_norm(weights, f"{name}.norm"))
        fill(layer.final_layer_norm, *_norm(weights, f"{forward}.norm"))
        fill(layer.fc1, weights[f"{forward}.expand.kernel"].T)
        fill(layer.fc2, weights[f"{forward}.out.kernel"].T)
    model.to(getattr(torch, dtype))
    model.generation_config = library.GenerationConfig(
        max_new_tokens=WORDS + 1,
        no_repeat_ngram_size=NO_REPEAT,
        suppress_tokens=NEVER,
        decoder_start_token_id=START,
        eos_token_id=END,
        pad_token_id=PAD,
    )

    @torch.inference_mode()
    def search(memory: np.ndarray, beams: int) -> list[list[int]]:
        encoded = library.modeling_outputs.BaseModelOutput(torch.from_numpy(memory).to(model.device, model.dtype))
        return model.generate(encoder_outputs=encoded, num_beams=beams)[:, 1:].tolist()

    return entry(search, folder, batch)


def ctranslate2(folder: Path, batch: int, dtype: str, parts: int, threads: int, mkl: bool) -> Entry:
    """As a Whisper, the one model there that takes a ready memory. Its encoder never runs."""
    os.environ |= {"CT2_USE_MKL": str(int(mkl)), "CT2_USE_EXPERIMENTAL_PACKED_GEMM": str(int(mkl))}
    import ctranslate2 as library

    with TemporaryDirectory() as converted:
        spec = _whisper_spec(*_load(folder))
        spec.validate()
        spec.optimize(dtype)
        spec.save(converted)
        model = library.models.Whisper(converted, compute_type=dtype, inter_threads=parts, intra_threads=threads)

    def search(memory: np.ndarray, beams: int) -> list[list[int]]:
        started = [
            model.generate(
                library.StorageView.from_array(part),
                [[START]] * len(part),
                beam_size=beams,
                max_length=2 * (WORDS + 1),  # Whisper keeps half for a prompt
                no_repeat_ngram_size=NO_REPEAT,
                suppress_tokens=NEVER,
                suppress_blank=False,
                asynchronous=True,
            )
            for part in np.array_split(memory, parts)
        ]
        return [job.result().sequences_ids[0] for jobs in started for job in jobs]

    return entry(search, folder, batch)


def _whisper_spec(config: dict[str, Any], weights: dict[str, np.ndarray]) -> Any:
    from ctranslate2 import specs

    width, heads = config["width"], config["heads"]
    spec = specs.WhisperSpec(1, heads, config["decoder_layers"], heads)
    spec.encoder.conv1.weight = np.zeros((width, 1, 3), "float32")
    spec.encoder.conv2.weight = np.zeros((width, width, 3), "float32")
    spec.encoder.position_encodings.encodings = weights["places.table"]
    decoder = spec.decoder
    decoder.activation = np.int8(specs.Activation.GELUTanh)
    decoder.embeddings.weight = decoder.projection.weight = weights["words.table"]
    decoder.position_encodings.encodings = weights["places.table"]
    for norm in (spec.encoder.layer_norm, decoder.layer_norm):
        norm.gamma, norm.beta = _norm(weights, "final_norm")
    for index, layer in enumerate(decoder.layer):
        for block, linears, name, projections in (
            (layer.self_attention, layer.self_attention.linear, "to_text", ["query_key_value", "out"]),
            (layer.attention, layer.attention.linear, "to_memory", ["query", "key_value", "out"]),
            (layer.ffn, [layer.ffn.linear_0, layer.ffn.linear_1], "feed_forward", ["expand", "out"]),
        ):
            block.layer_norm.gamma, block.layer_norm.beta = _norm(weights, f"decoder.{index}.{name}.norm")
            for linear, projection in zip(linears, projections, strict=True):
                linear.weight = np.ascontiguousarray(weights[f"decoder.{index}.{name}.{projection}.kernel"].T)
    spec.encoder.layer[0].self_attention, spec.encoder.layer[0].ffn = deepcopy((layer.self_attention, layer.ffn))
    # Whisper's other special tokens then all fall back on this one, so that it is the whole prompt.
    spec.register_vocabulary(["<|endoftext|>" if n == START else str(n) for n in range(config["vocabulary_size"])])
    spec.config.suppress_ids = spec.config.suppress_ids_begin = []
    return spec


def _load(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return json.loads((folder / "config.json").read_text()), dict(np.load(folder / "weights.npz"))


def _norm(weights: dict[str, np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray]:
    return weights[f"{name}.gamma"], weights[f"{name}.beta"]
