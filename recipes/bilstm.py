"""bilstm on GloVe's 50-wide vectors. It stops early, when validation stops improving.

    python recipes/bilstm.py EMOTION_TABLES GLOVE_FILE RUN

Two cores of an AMD EPYC (Zen 5). Test accuracy 73.8% on the tables that docs/emotions.md names.
"""

import logging
import sys

import captionzoo

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data, glove, run = sys.argv[1:]
    captionzoo.train("bilstm", data, run, steps=1200, settings={"vectors": glove})
    print(captionzoo.evaluate(run, data))
