"""The small cnn-lstm, from scratch or on a frozen backbone such as google/siglip-base-patch16-224.

    python recipes/cnn_lstm.py FLICKR8K RUN [BACKBONE]

3 to 4 minutes on two cores of an AMD EPYC (Zen 5), worked out from its rate, once a backbone's features are cached.
Test CIDEr 82.1 on SigLIP, measured with release 0.1.0, which had the same settings for a backbone.
"""

import logging
import sys

import captionzoo

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    data, run, *backbone = sys.argv[1:]
    settings = {"patience": 0} | ({"backbone": backbone[0]} if backbone else {})
    captionzoo.train("cnn-lstm", data, run, steps=1500, settings=settings)
    print(captionzoo.evaluate(run, data))
