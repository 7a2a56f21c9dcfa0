"""BLEU, ROUGE-L and CIDEr-D from pycocoevalcap, times 100 as papers print them.

Its tokenizer needs Java, so words are split here the way it splits them: lower case, without punctuation.
"""

from collections.abc import Sequence

import numpy as np
import regex
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captionzoo.data_pipeline.vocabulary import split_words

_PUNCTUATION = regex.compile(r"[.,;:!?-]+")


def scored_words(text: str) -> str:
    return " ".join(word for word in split_words(text) if not _PUNCTUATION.fullmatch(word))


def caption_metrics(
    captions: Sequence[str], references: Sequence[Sequence[str]], *, with_control: bool = False
) -> dict[str, float]:
    """The control gives each caption to another picture: what a model that never looked would score."""
    wanted = {index: [scored_words(text) for text in texts] for index, texts in enumerate(references)}
    written = {index: [scored_words(text)] for index, text in enumerate(captions)}
    bleu, _ = Bleu(4).compute_score(wanted, written, verbose=0)
    scores = {f"bleu{order}": score for order, score in enumerate(bleu, 1)}
    scores["rouge_l"], _ = Rouge().compute_score(wanted, written)
    scores["cider"], _ = Cider().compute_score(wanted, written)
    if with_control:
        cycle = np.random.default_rng(0).permutation(len(captions)).tolist()
        swapped = dict(zip(cycle, np.roll(cycle, 1).tolist(), strict=True))
        scores["cider_wrong_pictures"], _ = Cider().compute_score(
            wanted, {key: written[swapped[key]] for key in wanted}
        )
    return {name: 100 * float(score) for name, score in scores.items()} | {
        "distinct": len(set(captions)) / len(captions)
    }
