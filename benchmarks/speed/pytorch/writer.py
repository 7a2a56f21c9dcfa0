"""The bundled writer in transformers."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.speed.contest import Entry
from benchmarks.speed.posts import CHECKED_TOKENS, entry
from benchmarks.speed.pytorch.describer import Describer
from benchmarks.speed.pytorch.twin import LOW_RANK_GAIN
from captionzoo.checkpoints.run_folder import Run
from captionzoo.inference import chat
from captionzoo.posts import writers
from captionzoo.posts.brief import Brief
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.prompts import brief_text, restore_links

KERNELS = (
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    ("self_attn.o_proj",),
    ("mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down_proj",),
)
SAMPLING = {"temperature": chat.TEMPERATURE, "top_k": 40, "top_p": 0.95}


def merged_writer() -> tuple[Any, Any]:
    """The tokenizer, and the float32 model with our changes added to its kernels."""
    run, (name, revision) = Run.find(None, "post"), writers.default_models()[0].split("@")
    model = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=torch.float32).requires_grad_(False)
    learned = {key: torch.tensor(value).float() for key, value in run.best_weights().items()}
    for index in range(len(learned) // 2):
        layer = model.model.layers[index // len(KERNELS)]
        kernels = [layer.get_submodule(part).weight for part in KERNELS[index % len(KERNELS)]]
        change = learned[f"changes.{index}.narrow.kernel"] @ learned[f"changes.{index}.kernel"]
        for kernel, part in zip(kernels, change.T.split([len(each) for each in kernels]), strict=True):
            kernel += part * LOW_RANK_GAIN / run.description.config["rank"]
    return AutoTokenizer.from_pretrained(name, revision=revision), model


def prompt(brief: Brief) -> str:
    return f"<|im_start|>user\n{brief_text(brief)}<|im_end|>\n<|im_start|>assistant\n"


class Peer:
    def __init__(self, precision: str) -> None:
        self.dtype = getattr(torch, precision)
        self.tokenizer, self.model = merged_writer()
        self.model.to(self.dtype)

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        torch.manual_seed(seed)
        drafts = self._generate(brief, count, do_sample=True, max_new_tokens=writers.SHORT_POST, **SAMPLING)
        return restore_links(drafts, brief)

    def likeliest_start(self, brief: Brief) -> str:
        return self._generate(brief, 1, do_sample=False, max_new_tokens=CHECKED_TOKENS)[0]

    @torch.inference_mode()
    def _generate(self, brief: Brief, count: int, **options: Any) -> list[str]:
        tokens = self.tokenizer(prompt(brief), return_tensors="pt")["input_ids"]
        cache = self.model.model(tokens[:, :-1], use_cache=True).past_key_values
        cache.batch_repeat_interleave(count)
        tokens = tokens.repeat(count, 1)
        found = self.model.generate(tokens, attention_mask=torch.ones_like(tokens), past_key_values=cache, **options)
        return self.tokenizer.batch_decode(found[:, tokens.shape[1] :], skip_special_tokens=True)


def posts(precision: str, pictures: list[Path]) -> Entry:
    peer = Peer(precision)
    describer = cache(lambda: Describer(precision))
    maker = PostMaker(writer=peer, describer=lambda pixels: describer().captions([pixels])[0])
    return entry(maker, peer.likeliest_start, pictures)
