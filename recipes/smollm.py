"""The bundled writer: SmolLM2-360M with changes of rank 8, on the model-written corpus. Also the ranker's word counts.

python recipes/smollm.py RUN PACKED
"""

import json
import logging
import sys
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.posts.ranking import WORDS_FILE, count_voice_words
from captionzoo.posts.table import read_examples

CORPUS = Path(__file__).parent / "corpora" / "posts"
SETTINGS = {
    "backbone": "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951",
    "held_out": 0.02,
}


def write_voice_words() -> None:
    examples = read_examples(CORPUS, SETTINGS["held_out"], describe=str)["train"]
    counts = count_voice_words((each.brief.voice, each.post) for each in examples)
    WORDS_FILE.write_text(json.dumps(counts, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    run, packed = sys.argv[1:]
    write_voice_words()
    captionzoo.train("smollm", CORPUS, run, settings=SETTINGS)
    Run(run).pack(packed)
    print(captionzoo.evaluate(packed, CORPUS))
