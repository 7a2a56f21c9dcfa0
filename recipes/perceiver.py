"""The small Perceiver, from scratch.

    python recipes/perceiver.py FLICKR8K RUN

At most 20 minutes on two cores of an AMD EPYC (Zen 5). Test CIDEr 36.0; docs/performance.md has the rest.
"""

import logging
import sys

import captionzoo

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    data, run = sys.argv[1:]
    captionzoo.train("perceiver", data, run, minutes=20)
    print(captionzoo.evaluate(run, data))
