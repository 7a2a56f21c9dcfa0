"""frozen-encoder on DistilBERT. Most of a first run goes to the vectors, which are then cached.

    python recipes/frozen_encoder.py EMOTION_TABLES RUN

2.5 CPU-minutes on an AMD EPYC (Zen 5). Test accuracy 75.9% on the tables that docs/emotions.md names.
"""

import logging
import sys

import captionzoo

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    data, run = sys.argv[1:]
    captionzoo.train("frozen-encoder", data, run, steps=800)
    print(captionzoo.evaluate(run, data))
