"""The bundled meme captioner.

    python recipes/gru_attention.py glove.6B.50d.txt runs/meme              # holds out subjects and a phrasing
    python recipes/gru_attention.py glove.6B.50d.txt runs/all --bundle DIR  # trains on every pair, and packs the run

About 3 minutes on an AMD EPYC (Zen 5) with 2 cores: worked out from 18 steps a second over 400 steps, and 25 s of
compiling. On the corpus's 574 test pairs, written in the reference's form, the first command's run gives 52% exactly,
BLEU-4 84.0 and ROUGE-L 89.4; the forms' fixed words count towards those. Measured with a 31,522-word subset of GloVe.
"""

import argparse
import logging
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run

CORPUS = Path(__file__).parent / "corpora" / "memes"
STEPS = 2600

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vectors", help="GloVe's 50-number vectors, as text")
    parser.add_argument("out", help="the run folder")
    parser.add_argument("--bundle", type=Path, help="a folder for run.json and the weights in float16")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    settings = {"vectors": arguments.vectors, "patience": 0, "all_splits": bool(arguments.bundle)}
    captionzoo.train("gru-attention", CORPUS, arguments.out, steps=STEPS, settings=settings)
    if arguments.bundle:
        Run(arguments.out).pack(arguments.bundle)
    else:
        print(captionzoo.evaluate(arguments.out, CORPUS))
