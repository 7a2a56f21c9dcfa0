"""Widens a file of word vectors with MiniLM's own table, for text-cnn and bilstm. It takes a few seconds.

python recipes/wider_vectors.py GLOVE_FILE OUT
"""

import sys
from pathlib import Path

import numpy as np

from captionzoo.data_pipeline.readers.word_vectors import read_word_vectors
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.subwords import read_tokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ADDED_WIDTH = 142

if __name__ == "__main__":
    glove, files = read_word_vectors(Path(sys.argv[1]), set()), find_model(ENCODER)
    table = dict(files.tensors("embeddings."))["word_embeddings.weight"]
    pieces = read_tokenizer(files).encode_batch(list(glove), add_special_tokens=False)
    added = np.stack([table[each.ids or [0]].mean(axis=0) for each in pieces])
    added -= added.mean(axis=0)
    added = added @ np.linalg.eigh(added.T @ added).eigenvectors[:, -ADDED_WIDTH:]
    own = np.stack(list(glove.values()))
    joined = np.hstack([own, added * np.linalg.norm(own) / np.linalg.norm(added)])
    with Path(sys.argv[2]).open("x", encoding="utf-8") as file:
        for word, vector in zip(glove, joined, strict=True):
            print(word, *(f"{value:.3f}" for value in vector), file=file)
