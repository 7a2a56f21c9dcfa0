"""Word vectors in the text format of GloVe, word2vec and fastText."""

from collections.abc import Container
from pathlib import Path

import numpy as np

from captionzoo.data_pipeline.readers import read_lines
from captionzoo.data_pipeline.vocabulary import split_words
from captionzoo.errors import UserError

COMMON_WORDS = 40_000  # kept although training never saw them; these files list the commonest words first


def read_word_vectors(path: Path, wanted: Container[str]) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words, and of the commonest others."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give vectors= a file such as glove.6B.100d.txt.")
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(read_lines(path, "utf-8"), 1):
        word, _, numbers = line.strip().partition(" ")
        if not word or (number == 1 and numbers.isdecimal()):  # word2vec's first line holds two counts
            continue
        width = width or len(numbers.split())
        if word in vectors or not (word in wanted or (number <= COMMON_WORDS and split_words(word) == [word])):
            continue
        try:
            vector = np.array(numbers.split()[-width:], "float32")
        except ValueError:
            vector = np.empty(0)
        if not 0 < len(vector) == width or not np.isfinite(vector).all():
            raise UserError(f"{path} line {number} is not a word and {width or 'some'} numbers, with spaces between.")
        if len(numbers.split()) == width:  # a few of GloVe's entries are several words
            vectors[word] = vector
    if not vectors:
        raise UserError(f"{path} holds no word vectors. Each line should be a word and its numbers.")
    return vectors
