"""text-cnn on GloVe's 50-wide vectors.

    python recipes/text_cnn.py EMOTION_TABLES GLOVE_FILE RUN

Two cores of an AMD EPYC (Zen 5). Test accuracy 74.1% on the tables that docs/emotions.md names.
"""

import logging
import sys

import captionzoo

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    data, glove, run = sys.argv[1:]
    captionzoo.train("text-cnn", data, run, steps=700, settings={"vectors": glove})
    print(captionzoo.evaluate(run, data))
