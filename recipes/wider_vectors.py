"""Widens a file of word vectors with what two sentence encoders know of each word, for text-cnn and bilstm.

    python recipes/wider_vectors.py GLOVE_FILE OUT

About one CPU-minute for 31,000 words on an AMD EPYC (Zen 5).
"""

import sys
from pathlib import Path

import numpy as np

from captionzoo.data_pipeline.readers.word_vectors import read_word_vectors
from captionzoo.inference.by_length import sentence_vectors
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.subwords import read_tokenizer
from captionzoo.pretrained.text_encoders import TextEncoder


def table_rows(words: list[str]) -> np.ndarray:
    """The mean of each word's rows in MiniLM's table of subwords."""
    files = find_model("sentence-transformers/all-MiniLM-L6-v2")
    table = dict(files.tensors("embeddings."))["word_embeddings.weight"]
    pieces = read_tokenizer(files).encode_batch(words, add_special_tokens=False)
    return np.stack([table[each.ids or [0]].mean(axis=0) for each in pieces])


def meanings(words: list[str]) -> np.ndarray:
    """What MPNet makes of each word as a sentence of its own."""
    encoder = TextEncoder(find_model("sentence-transformers/all-mpnet-base-v2"), 16)
    return sentence_vectors(encoder, "mean")([encoder.encode(word)[0] for word in words])


def principal_components(vectors: np.ndarray, count: int, norm: float) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    kept = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -count:]
    return kept * norm / np.linalg.norm(kept)


if __name__ == "__main__":
    glove = read_word_vectors(Path(sys.argv[1]), set())
    words = list(glove)
    own = np.stack(list(glove.values()))
    norm = float(np.linalg.norm(own))
    added = [principal_components(table_rows(words), 142, norm), principal_components(meanings(words), 128, 1.5 * norm)]
    with Path(sys.argv[2]).open("x", encoding="utf-8") as file:
        for word, vector in zip(words, np.hstack([own, *added]), strict=True):
            print(word, *(f"{value:.3f}" for value in vector), file=file)
