"""Beam search with the Perceiver's decoder alone, beside transformers and CTranslate2.

All get the same briefly trained weights and the same memories: those of validation pictures, with noise, without which
so young a model would give them all one caption. All write exactly 17 tokens with 3 beams, and repeat no run of 4.
Our last token is the end; theirs is one more word. Ratios are for our default, int8, unless the work ends in
"-float32". Captions are compared with ours in float32.
"""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed import beam_peers
from benchmarks.speed.beam_peers import NO_REPEAT, WORDS
from benchmarks.speed.contest import Entry, Result, contest, detail, in_own_process, ratio
from captionzoo.runtime.precision import PRECISIONS

PICTURES = 32
SIZES = {"": {}, "wide-": {"width": 256, "decoder_layers": 3, "expansion": 4, "latents": 49}}
TRAINING_STEPS = 60
NOISE = 3
MIN_AGREEMENT = 0.9  # in float32; a peer's other precisions run the same code, and their rounding flips near-ties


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
    contestants = {name: each for settings in peers.values() for name, each in settings.items()}
    contestants |= {f"captionzoo {precision}": partial(ours, folder, batch, precision) for precision in PRECISIONS}
    results = contest(work, "pictures", contestants, seconds=0.3)
    exact = results.pop("captionzoo float32")
    detail(work=work, different_captions=len(set(map(tuple, exact.answer))))
    for name, result in results.items():
        check_agreement(work, name, exact, result)
    for peer, settings in peers.items():
        ratio(work, peer, results["captionzoo int8"], [results[name] for name in settings])
    ratio(f"{work}-float32", "ctranslate2-fp32", exact, [results[name] for name in peers["ctranslate2-fp32"]])


def check_agreement(work: str, name: str, mine: Result, theirs: Result) -> None:
    share = float(np.equal(mine.answer, theirs.answer).all(axis=1).mean())
    detail(work=work, row=name, same_caption=share)
    if "float32" in name and share < MIN_AGREEMENT:
        raise SystemExit(f"{name} does not do the same work: only {share:.0%} of its captions are ours.")


def prepare(data: Path, folder: Path, settings: dict[str, int]) -> None:
    import captionzoo
    from captionzoo.checkpoints.weights import weight_arrays
    from captionzoo.training import plan_job

    captionzoo.train("perceiver", data, folder / "run", steps=TRAINING_STEPS, settings=settings | {"buckets": 1})
    model, job = captionzoo.load_model(folder / "run"), plan_job("perceiver", data, **settings)[1]
    assert job.validation_batches
    pictures = job.validation_batches.batch(0)["pictures"][:PICTURES]
    memories = model.encode({"pictures": pictures} | job.constants).numpy()
    noise = np.random.default_rng(0).standard_normal(memories[:, :1].shape, "float32")
    np.save(folder / "memories.npy", memories + NOISE * noise)
    np.savez(folder / "weights.npz", **weight_arrays(model))
    (folder / "config.json").write_text(json.dumps(asdict(model.config)))


def ours(folder: Path, batch: int, precision: str) -> Entry:
    import captionzoo
    from captionzoo.decoding.options import SearchOptions

    captionzoo.set_precision(precision)
    captioner = captionzoo.Captioner.load(folder / "run")
    captioner.trained.identity = None  # this program is not the run's own, so it is not cached
    captioner.model.encode = lambda inputs: inputs["memory"]
    seeds = np.zeros(batch, "int32")

    def search(memory: np.ndarray, beams: int) -> list[list[int]]:
        options = SearchOptions(beams=beams, min_length=WORDS, max_length=WORDS, no_repeat=NO_REPEAT)
        return [found[0][0].tolist() for found in captioner.searcher({"memory": memory}, options, seeds)]

    return beam_peers.entry(search, folder, batch)
