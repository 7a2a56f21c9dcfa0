"""The bundled writer: SmolLM2-360M with a LoRA of rank 8, in two stages. Also the ranker's word counts.

    python recipes/smollm.py RUNS PACKED

About 50 CPU-minutes and 8 GB on an AMD EPYC (Zen 5). docs/writers.md has its ratings.

The first corpus teaches it to state any news. It also tempts so small a model into flourishes about the subject,
which it often garbles, so the second teaches voice sentences that suit any subject.
"""

import json
import logging
import sys
from pathlib import Path

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.posts.ranking import WORDS_FILE, count_voice_words
from captionzoo.posts.training.table import read_examples

VARIED = Path(__file__).parent / "corpora" / "posts"
STEADY = VARIED / "steady"
BACKBONE = "HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951"


def write_voice_words() -> None:
    examples = [each for corpus in (VARIED, STEADY) for each in read_examples(corpus, 0, describe=str)["train"]]
    counts = count_voice_words((each.brief, each.post) for each in examples)
    WORDS_FILE.write_text(json.dumps(counts, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    captionzoo.tune_process()
    varied, steady = (Path(sys.argv[1], name) for name in ("varied", "steady"))
    write_voice_words()
    captionzoo.train("smollm", VARIED, varied, settings={"backbone": BACKBONE, "held_out": 0.02})
    last_stage = {"held_out": 0.01, "accumulate": 1, "learning_rate": 1e-3}
    captionzoo.train("smollm", STEADY, steady, steps=150, start_from=varied, settings=last_stage)
    Run(steady).pack(sys.argv[2])
