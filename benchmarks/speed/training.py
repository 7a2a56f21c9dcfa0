"""Training each captioner's small preset, in real captions a second. The Perceiver's works have no prefix.

train               ours as `train` runs it, input included, against an ordinary loader's batches made beforehand:
                    in the same model in PyTorch, compiled, and in our own model in a plain eager float32 loop
train-same-batches  both sides on our packed batches, made beforehand, with their sampled softmax
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from benchmarks.speed.contest import Entry, Result, contest, detail, in_own_process, late, ratio, wanted
from captionzoo.runtime.devices import cpu_features

PREFIXES = {"perceiver": "", "vit-features": "vit-features-", "cnn-lstm": "cnn-lstm-"}
# On an x86 CPU without instructions for bfloat16, PyTorch's products in it were 50 times slower than in float32.
PRECISIONS = ("float32",) if cpu_features["SSE2"] and not cpu_features["AVX512BF16"] else ("bfloat16", "float32")
SECONDS = 2


def run(data: Path, scratch: Path, headline: bool = False, only: Sequence[str] = (), sides: Sequence[str] = ()) -> None:
    for model in ["perceiver"] if headline else PREFIXES:
        folder, prefix = scratch / model, PREFIXES[model]
        ordinary = {
            "captionzoo": late("ours:training", model, data),
            **pytorch(folder, "padded"),
            "eager": late("ours:eager_training", model, data, folder),
        }
        same = {"captionzoo": late("ours:training_on_same_batches", model, data, folder), **pytorch(folder, "same")}
        for work, contestants in {f"{prefix}train": ordinary, f"{prefix}train-same-batches": same}.items():
            if not wanted(work, only):
                continue
            if not folder.exists():
                in_own_process(late("ours:hand_over_captioner", model, data, folder))
            results = compare(work, "captions", contestants, sides)
            if {"captionzoo", "eager"} <= results.keys():
                ours, eager = (megabytes_an_example(results[name]) for name in ("captionzoo", "eager"))
                detail(work=work, megabytes_a_caption=ours, eager_megabytes_a_caption=eager, share=ours / eager)


def pytorch(folder: Path, sample: str) -> dict[str, Callable[[], Entry]]:
    return {f"pytorch-{each}": late("pytorch.loop:training", folder, sample, each, True) for each in PRECISIONS}


def compare(
    work: str, unit: str, contestants: dict[str, Callable[[], Entry]], sides: Iterable[str], seconds: float = SECONDS
) -> dict[str, Result]:
    """A contestant is named PEER or PEER-SETTING. Gives a ratio for each peer."""
    results = contest(work, unit, {name: each for name, each in contestants.items() if wanted(name, sides)}, seconds)
    peers: dict[str, list[Result]] = {}
    for name, result in results.items():
        peers.setdefault(name.partition("-")[0], []).append(result)
    for peer, settings in peers.items():
        if peer != "captionzoo" and "captionzoo" in results:
            ratio(work, peer, results["captionzoo"], settings)
    return results


def megabytes_an_example(result: Result) -> float:
    """What training adds to the set-up's memory, the compiler's included, for each real example in a step."""
    return (result.peak_megabytes - result.set_up_megabytes) / result.answer
