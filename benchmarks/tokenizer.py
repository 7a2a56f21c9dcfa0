"""How far the Java-free word splitting is from pycocoevalcap's own PTB tokenizer. Needs Java.

    python benchmarks/tokenizer.py PREPARED [PREDICTIONS...]

Scores the validation split both ways: each picture's first caption against its others, and each file of predictions.
"""

import sys
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from captionzoo.data_pipeline.readers import read_records
from captionzoo.evaluation.matching import group_references, match, read_predictions
from captionzoo.evaluation.metrics import caption_metrics, scored_words


def treebank(groups: list[list[str]]) -> dict[int, list[str]]:
    return PTBTokenizer().tokenize({key: [{"caption": text} for text in texts] for key, texts in enumerate(groups)})


def report(name: str, captions: list[str], references: list[list[str]]) -> None:
    wanted, written = treebank(references), treebank([[caption] for caption in captions])
    ours = caption_metrics(captions, references)
    theirs = {
        "bleu4": Bleu(4).compute_score(wanted, written, verbose=0)[0][3],
        "rouge_l": Rouge().compute_score(wanted, written)[0],
        "cider": Cider().compute_score(wanted, written)[0],
    }
    print(name, *(f"{metric} {ours[metric]:.3f} (PTB {100 * score:.3f})" for metric, score in theirs.items()), sep="  ")


def main(prepared: str, *prediction_files: str) -> None:
    references = [
        each for each in group_references(read_records(prepared), Path(prepared)) if "test" not in each.splits
    ]
    texts = [text for each in references for text in each.captions]
    differing = sum(scored_words(text) != words for text, words in zip(texts, treebank([texts])[0], strict=True))
    print(f"{differing} of {len(texts):,} training and validation captions are split differently")
    held_out = [each.captions for each in references if "validation" in each.splits]
    report("first captions", [captions[0] for captions in held_out], [captions[1:] for captions in held_out])
    for file in prediction_files:
        pairs, _ = match(read_predictions(Path(file)), references)
        report(file, [each.caption for each in pairs.values()], [reference.captions for reference in pairs])


if __name__ == "__main__":
    main(*sys.argv[1:])
