"""A short fine-tuning of Flan-T5-small, on the steady part of the post corpus.

python recipes/flan_t5.py RUN

2 CPU-minutes on an AMD EPYC (Zen 5). On 50 held-out briefs, 80% of its drafts keep the guarantees, and every brief gets
one that does. Those posts have not been rated.
"""

import logging
import sys
from pathlib import Path

import captionzoo

CORPUS = Path(__file__).parent / "corpora" / "posts" / "steady"
SETTINGS = {"backbone": "google/flan-t5-small", "learning_rate": 3e-3, "accumulate": 1}

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    captionzoo.train("flan-t5", CORPUS, sys.argv[1], steps=200, settings=SETTINGS)
    print(captionzoo.evaluate(sys.argv[1], CORPUS))
