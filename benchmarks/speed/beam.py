"""Beam search with the Perceiver's decoder alone, beside transformers and CTranslate2.

All get the same briefly trained weights and the same memories, of validation pictures. All write exactly 17 tokens
with 3 beams, and repeat no run of 4. Our last token is the end; theirs is one more word.
"""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import beam_peers
from benchmarks.speed.beam_peers import BEAMS, NO_REPEAT, WORDS
from benchmarks.speed.contest import Entry, Result, contest, detail, in_own_process, ratio

PICTURES = 32
SIZES = {"": {}, "wide-": {"width": 256, "decoder_layers": 3, "expansion": 4, "latents": 49}}
TRAINING_STEPS = 60
MIN_AGREEMENT = {"float32": 0.9, "bfloat16": 0.5, "int8": 0.5}  # rounding flips near-ties


def run(data: Path, scratch: Path, headline: bool = False) -> None:
    for size in [""] if headline else SIZES:
        folder = scratch / f"{size}decoder"
        in_own_process(prepare, data, folder, SIZES[size])
        for batch in (32, 1):
            compare(f"{size}beam-{batch}", folder, batch)


def compare(work: str, folder: Path, batch: int) -> None:
    peers = {
        "transformers": beam_peers.transformers_settings(folder, batch),
        "ctranslate2-fp32": beam_peers.ctranslate2_settings(folder, batch, "float32"),
        "ctranslate2-int8": beam_peers.ctranslate2_settings(folder, batch, "int8"),
    }
    for peer, settings in peers.items():
        results = contest(work, "pictures", {"captionzoo": partial(ours, folder, batch), **settings}, seconds=0.5)
        mine = results.pop("captionzoo")
        for name, result in results.items():
            check_agreement(work, name, mine, result)
        ratio(work, peer, mine, results.values())


def check_agreement(work: str, name: str, mine: Result, theirs: Result) -> None:
    """The last token can reorder the beams, so a peer's best may begin with any of ours."""
    share = float(np.mean([best[:WORDS] in beams for beams, best in zip(mine.answer, theirs.answer, strict=True)]))
    detail(work=work, row=name, same_caption=share)
    if share < next(least for precision, least in MIN_AGREEMENT.items() if precision in name):
        raise SystemExit(f"{name} does not do the same work: only {share:.0%} of its captions are ours.")


def prepare(data: Path, folder: Path, settings: dict[str, int]) -> None:
    import captionzoo
    from captionzoo.checkpoints.weights import weight_arrays
    from captionzoo.training import plan_job

    captionzoo.train("perceiver", data, folder / "run", steps=TRAINING_STEPS, settings=settings | {"buckets": 1})
    model, job = captionzoo.load_model(folder / "run"), plan_job("perceiver", data, **settings)[1]
    assert job.validation_batches
    pictures = job.validation_batches.batch(0)["pictures"][:PICTURES]
    np.save(folder / "memories.npy", model.encode({"pictures": pictures} | job.constants))
    np.savez(folder / "weights.npz", **weight_arrays(model))
    (folder / "config.json").write_text(json.dumps(asdict(model.config)))


def ours(folder: Path, batch: int) -> Entry:
    import captionzoo
    from captionzoo.decoding.options import SearchOptions

    captioner = captionzoo.Captioner.load(folder / "run")
    captioner.model.encode = lambda inputs: inputs["memory"]
    options = SearchOptions(beams=BEAMS, min_length=WORDS, max_length=WORDS, no_repeat=NO_REPEAT)
    seeds = np.zeros(batch, "int32")

    def search(memory: np.ndarray) -> list[list[list[int]]]:
        found = captioner.compiled({"memory": memory}, options, seeds)
        return [[tokens[:WORDS].tolist() for tokens, _ in beams] for beams in found]

    return beam_peers.entry(search, folder, batch)
