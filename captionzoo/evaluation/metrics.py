"""BLEU, ROUGE-L and CIDEr-D from pycocoevalcap, times 100 as papers print them.

Its tokenizer needs Java, so words are split here the way it splits them: lower case, without punctuation.
Scripts that have no spaces are split into characters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captionzoo.data_pipeline.cleaning import without_markers
from captionzoo.data_pipeline.vocabulary import is_unspaced, split_characters

METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider", "cider_wrong_pictures", "distinct")
RESAMPLES = 1000

_PUNCTUATION = regex.compile(r"[.,;:!?–—。、，；：！？．「」『』（）《》〈〉【】・-]+")
_TREEBANK_SPLITS = {
    regex.compile(r"n 't\b"): " n't",
    regex.compile(r"(?<!\S)(?|(can)(not)|(gon|wan)(na)|(got)(ta)|(\p{Sc})(\S+))(?!\S)"): r"\1 \2",
    regex.compile(r"(?<=\b[dlo]) '(?=\w\w)"): "'",
    regex.compile(r"(?<=\w) / (?=\w)"): "/",
}

Texts = dict[int, list[str]]


def scored_words(text: str) -> str:
    """The text's tokens with a space between, without markers such as <start>."""
    words = " ".join(word for word in split_characters(without_markers(text)) if not _PUNCTUATION.fullmatch(word))
    for pattern, replacement in _TREEBANK_SPLITS.items():
        words = pattern.sub(replacement, words)
    return " ".join(words.split())


def caption_metrics(
    captions: Sequence[str], references: Sequence[Sequence[str]], *, with_control: bool = False
) -> dict[str, Any]:
    """The control gives each caption to another picture: what a model that never looked would score."""
    wanted, written = _as_words(captions, references)
    scores = {name: float(score) for name, score in _scores(_statistics(wanted, written).mean(axis=0)).items()}
    if with_control:
        cycle = np.random.default_rng(0).permutation(len(captions)).tolist()
        swapped = dict(zip(cycle, np.roll(cycle, 1).tolist(), strict=True))
        control = _cider(wanted, {key: written[swapped[key]] for key in wanted})
        scores["cider_wrong_pictures"] = 100 * float(control.mean())
    unit = {"scored_by": "character"} if any(is_unspaced(text) for texts in references for text in texts) else {}
    return scores | {"distinct": len(set(captions)) / len(captions)} | unit


def resampled_metrics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, np.ndarray]:
    """Each metric over RESAMPLES bootstrap draws of the pictures. CIDEr keeps the whole set's word weights.

    The draws depend only on the number of pictures, so two systems' results can be subtracted draw by draw.
    """
    return _scores(resampled_means(_statistics(*_as_words(captions, references))).T)


def resampled_means(values: np.ndarray) -> np.ndarray:
    """The mean of each bootstrap draw. The draws depend only on the number of values."""
    rng = np.random.default_rng(0)
    return np.array([rng.choice(values, len(values)).mean(axis=0) for _ in range(RESAMPLES)])


def interval(draws: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.percentile(draws, [2.5, 97.5]).tolist()


def _as_words(captions: Sequence[str], references: Sequence[Sequence[str]]) -> tuple[Texts, Texts]:
    wanted = {index: [scored_words(text) for text in texts] for index, texts in enumerate(references)}
    return wanted, {index: [scored_words(text)] for index, text in enumerate(captions)}


def _statistics(wanted: Texts, written: Texts) -> np.ndarray:
    """[pictures, 12], whose mean over any pictures gives their metrics."""
    counts = (cook_test(written[key][0], cook_refs(wanted[key]), eff="closest") for key in wanted)
    bleu = [[*each["correct"], *each["guess"], each["testlen"], each["reflen"]] for each in counts]
    return np.column_stack([bleu, Rouge().compute_score(wanted, written)[1], _cider(wanted, written)])


def _cider(wanted: Texts, written: Texts) -> np.ndarray:
    has_words = any(map(any, wanted.values()))  # pycocoevalcap fails otherwise
    return Cider().compute_score(wanted, written)[1] if has_words else np.zeros(len(wanted))


def _scores(means: np.ndarray) -> dict[str, np.ndarray]:
    matched, guessed, (length, wanted_length, rouge, cider) = np.split(means, 3)
    precisions = np.cumprod(matched / np.maximum(guessed, 1e-9), axis=0)
    brevity = np.exp(np.minimum(0, 1 - wanted_length / np.maximum(length, 1e-9)))
    scores = {f"bleu{order}": brevity * product ** (1 / order) for order, product in enumerate(precisions, 1)}
    return {name: 100 * score for name, score in (scores | {"rouge_l": rouge, "cider": cider}).items()}
