"""Checks each family of text encoders against transformers, and prints the errors as a Markdown table.

    python benchmarks/text_parity.py [NAME...]

Needs the `peers` extra and downloads 1.7 GB. Exits with 1 if an error is over the tolerance.
"""

import sys

import numpy as np
import torch
import transformers

from captionzoo.data_pipeline.batching.sentence_batches import pad_tokens
from captionzoo.pretrained.hub import find_model
from captionzoo.pretrained.text_encoders import TextEncoder
from captionzoo.zoo.text_encoder import EncoderConfig, encode

MODELS = [
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
]
TEXTS = ["Zoë's train left without her!", "a very long sentence, " * 20]
TOLERANCE = 1e-3


def largest_error(name: str) -> float:
    encoder = TextEncoder(find_model(name), max_tokens=128)
    config = EncoderConfig(**encoder.shape())
    rows = [encoder.encode(text)[0] for text in TEXTS]
    ours = encode(config, pad_tokens(rows, config.max_tokens) | encoder.weights(config))[-1].numpy()
    peer = transformers.AutoModel.from_pretrained(name, revision=encoder.files.revision)
    with torch.no_grad():
        theirs = [peer(torch.tensor([row])).last_hidden_state[0].numpy() for row in rows]
    return max(np.abs(padded[: len(alone)] - alone).max() for padded, alone in zip(ours, theirs, strict=True))


if __name__ == "__main__":
    errors = {name: largest_error(name) for name in sys.argv[1:] or MODELS}
    print("| encoder | largest difference |\n|---|---|")
    print(*(f"| `{name}` | {error:.0e} |" for name, error in errors.items()), sep="\n")
    sys.exit(int(not max(errors.values()) <= TOLERANCE))
