"""Sentence and meme pairs as batches for the loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from captionzoo.data_pipeline.batching.packing import NO_ROW, BatchPlan, pack_texts
from captionzoo.data_pipeline.readers.pairs import Pair
from captionzoo.data_pipeline.vocabulary import UNKNOWN
from captionzoo.memes import words
from captionzoo.memes.lexicon import Lexicon
from captionzoo.trainers.config import TrainingConfig

HASTY_SHARE = 0.2
UNKNOWN_EMOTION_SHARE = 0.15


class PairBatches:
    """With `word_dropout`, hides that share of a sentence's content words, so that they are copied by their place.

    Some sentences then also come as typed in haste, and some without their emotion.
    """

    def __init__(
        self, pairs: Sequence[Pair], lexicon: Lexicon, max_words: int, training: TrainingConfig, word_dropout: float = 0
    ) -> None:
        self.lexicon, self.max_words, self.seed, self.word_dropout = lexicon, max_words, training.seed, word_dropout
        views = [pairs, [_hasty(pair) for pair in pairs]] if word_dropout else [pairs]
        self.rows = [
            [
                (words.split(pair.sentence)[:max_words], pair.emotion, lexicon.encode(lexicon.pieces(pair, max_words)))
                for pair in view
            ]
            for view in views
        ]
        lengths = [
            [max(len(sentence), min(len(meme), max_words) + 1) for sentence, _, meme in view] for view in self.rows
        ]
        self.plan = BatchPlan(np.max(lengths, axis=0), training.batch_size, training.buckets, training.seed)
        self.batches_per_epoch = self.plan.batches_per_epoch
        self.hideable = np.array(
            [index > UNKNOWN and words.is_content(word) for index, word in enumerate(lexicon.known)]
        )

    def batch(self, index: int) -> dict[str, np.ndarray]:
        rows, length = self.plan.at(index)
        rng = np.random.default_rng([self.seed, index])
        sentences, emotions, memes = zip(
            *(self.rows[-1 if rng.random() < HASTY_SHARE else 0][row] for row in rows), strict=True
        )
        batch = self.lexicon.inputs(sentences, emotions, length)
        if self.word_dropout:
            hidden = self.hideable[batch["words"]] & (rng.random(batch["words"].shape) < self.word_dropout)
            batch["words"][hidden] = UNKNOWN
            batch["emotion"][rng.random(len(rows)) < UNKNOWN_EMOTION_SHARE] = 0
        texts = [[] if row == NO_ROW else [meme] for row, meme in zip(rows, memes, strict=True)]
        return batch | pack_texts(texts, length, self.max_words)


def _hasty(pair: Pair) -> Pair:
    return replace(pair, sentence=pair.sentence.lower().rstrip("!?") or pair.sentence)
