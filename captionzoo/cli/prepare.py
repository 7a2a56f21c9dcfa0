"""Read photos with their captions, clean and split them, and write a folder to train from.

SOURCE is a folder or a caption file: COCO, Karpathy's JSON, Flickr8k or 30k, CSV, a spreadsheet, JSON, Parquet,
WebDataset shards, a Hugging Face image folder, pictures with .txt files, InstaCities1M, Instaloader or an Instagram
export. The source is never changed. The same command goes on after an interruption.

examples:
  captionzoo prepare photos/ --out prepared/
  captionzoo prepare captions.csv --images photos/ --out prepared/ --clean social
"""

import argparse

from captionzoo.cli.common import (
    LAYOUT_OPTIONS,
    add_json_option,
    add_layout_options,
    add_vocabulary_options,
    at_least,
    emit,
)
from captionzoo.interruption import on_interruption

_OPTIONS = {
    *("workers", "images", *LAYOUT_OPTIONS),
    *("picture_size", "splits", "seed", "vocabulary", "coverage", "vocabulary_size"),
}
_CLEANING_STEPS = {
    *("strip", "min_words", "max_words", "language", "language_detector"),
    *("names", "spacy_model", "repeats", "drop_grey"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or one that prepare made")
    add_json_option(parser)
    parser.argument_default = argparse.SUPPRESS  # the defaults are those of the Python function
    parser.add_argument("--workers", type=at_least(0), metavar="N", help="worker processes (default: one a core)")

    reading = parser.add_argument_group("reading")
    reading.add_argument("--images", action="append", metavar="DIR", help="where the pictures are; may be repeated")
    add_layout_options(reading)

    cleaning = parser.add_argument_group("cleaning", "--clean sets every step; the other options change one each.")
    cleaning.add_argument("--clean", choices=("plain", "social"), default="plain", help="(default: plain)")
    cleaning.add_argument(
        "--strip", type=_list_or_none, metavar="LIST", help="of links,handles,hashtags,emoji,symbols,spacing; or none"
    )
    cleaning.add_argument("--min-words", type=at_least(0), metavar="N", help="0 for no limit (social: 3)")
    cleaning.add_argument("--max-words", type=at_least(0), metavar="N", help="0 for no limit (social: 50)")
    cleaning.add_argument("--language", type=_word_or_none, metavar="CODE", help="to keep, or none (social: en)")
    cleaning.add_argument("--language-detector", metavar="NAME", help="py3langid (default) or langdetect")
    cleaning.add_argument(
        "--names", type=_list_or_none, metavar="LIST", help="spaCy labels, or none (social: PERSON,GPE,LOC,FAC,ORG)"
    )
    cleaning.add_argument("--spacy-model", metavar="NAME_OR_DIR", help="(default: en_core_web_sm)")
    cleaning.add_argument("--repeats", metavar="KIND", help="drop repeated pairs (plain), captions (social) or none")
    cleaning.add_argument("--drop-grey", action="store_true", help="drop grey pictures instead of converting them")

    result = parser.add_argument_group("result")
    result.add_argument("--picture-size", type=int, metavar="PIXELS", help="side of the stored squares (default: 96)")
    result.add_argument(
        "--splits", metavar="RULE", help="given (default; seeded if there are none), seeded or all-test"
    )
    result.add_argument("--seed", type=int, help="of the split (default: 0)")
    add_vocabulary_options(result)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.data_pipeline.cleaning import Cleaning
    from captionzoo.data_pipeline.preparing.prepare import prepare

    typed = vars(arguments)
    cleaning = Cleaning.named(arguments.clean, **{key: typed[key] for key in _CLEANING_STEPS & typed.keys()})
    options = {key: typed[key] for key in _OPTIONS & typed.keys()}
    with on_interruption():
        data = prepare(arguments.source, arguments.out, clean=cleaning, **options)

    summary, splits = data.summary, data.manifest["splits"]
    lines = [f"Read {summary['read']:,} rows, kept {summary['kept']:,}, dropped {sum(summary['dropped'].values()):,}."]
    lines += [f"  {count:>9,}  {reason.replace('_', ' ')}" for reason, count in summary["dropped"].items()]
    lines += [f"{name}: {size['pictures']:,} pictures, {size['captions']:,} captions" for name, size in splits.items()]
    lines += [f"vocabulary: {len(data.vocabulary):,} {data.vocabulary.kind}", f"Report: {data.folder / 'report.html'}"]
    emit(arguments, {**summary, "splits": splits, "vocabulary": len(data.vocabulary)}, "\n".join(lines))


def _word_or_none(text: str) -> str | None:
    return None if text.lower() in {"none", "off", "any", ""} else text


def _list_or_none(text: str) -> tuple[str, ...]:
    return tuple((_word_or_none(text) or "").replace(",", " ").split())
