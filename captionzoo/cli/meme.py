"""Turn a sentence into a meme.

examples:
  captionzoo meme "I don't understand physics" --out meme.png
  captionzoo meme "The bus is late again" --out ideas.png -n 6
  captionzoo meme "I passed!" --out party.gif --emotion joy
  captionzoo meme "one more episode | sunrise" --exact --picture cat.jpg --out cat-meme.jpg
  captionzoo meme "It rains again" --out rain.png --endpoint http://localhost:8080/v1 --model NAME
  captionzoo meme --sentences ideas.txt --out memes/
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.cli.common import add_json_option, at_least, emit, given
from captionzoo.errors import UsageError, UserError
from captionzoo.memes.forms import EMOTIONS

if TYPE_CHECKING:
    from captionzoo.memes.maker import MemeMaker

log = logging.getLogger(__name__)

MAKER_OPTIONS = ("run", "emotion_run", "model", "endpoint", "templates", "template", "picture", "font")
CHOICES = ("emotion", "form", "exact", "count", "seed", "keep_case")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".png, .jpg, .webp, or .gif (animated)")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("-n", dest="count", type=at_least(1), default=1, metavar="N", help="up to N memes on one sheet")
    parser.add_argument("--animated", action="store_true", help="make a .webp move too")
    add_json_option(parser)

    words = parser.add_argument_group("the words")
    words.add_argument("--exact", action="store_true", help='draw TEXT as it is; " | " parts top from bottom')
    words.add_argument("--emotion", choices=EMOTIONS, help="default: the classifier's")
    words.add_argument("--form", help="such as not-sure-if; docs/templates.md lists them")
    words.add_argument(
        "--seed", type=at_least(0), metavar="S", help="1, 2... give the next captions, and other templates"
    )
    words.add_argument("--run", help="a gru-attention run; default: the bundled captioner")
    words.add_argument(
        "--model", metavar="NAME", help="writes jokes: the endpoint's, or a local one's hub name or folder"
    )
    words.add_argument("--endpoint", metavar="URL", help="OpenAI-compatible; its key goes in CAPTIONZOO_API_KEY")
    words.add_argument("--emotion-run", metavar="RUN", help="default: the bundled classifier")

    art = parser.add_argument_group("the picture")
    art.add_argument("--template", metavar="NAME")
    art.add_argument("--templates", metavar="DIR", help="your own collection, in memegen's format")
    art.add_argument("--picture", metavar="FILE", help="your own picture or animation")
    art.add_argument("--font", action="append", metavar="FILE", help="tried before the usual fonts; can be repeated")
    art.add_argument("--keep-case", action="store_true", help="draw the letters as they are, not in capitals")

    many = parser.add_argument_group("many sentences: --out is then a folder, or a picture for one sheet of them all")
    many.add_argument("--sentences", type=Path, metavar="FILE", help="one a line, or a table with a text column")
    many.add_argument("--format", choices=("png", "jpg", "webp", "gif"), default="png", help="of the files in a folder")
    many.add_argument("--resume", action="store_true", help="make only the memes that the folder lacks")
    many.add_argument("--text-column", metavar="NAME")
    many.add_argument("--encoding", metavar="NAME")
    many.add_argument("--sheet", metavar="NAME", help="of a spreadsheet")


def run(arguments: argparse.Namespace) -> int:
    from captionzoo.memes.maker import MemeMaker, check_request

    if (arguments.text is None) == (arguments.sentences is None):
        raise UsageError("Give one TEXT, in quotes, or --sentences FILE.")
    maker = MemeMaker(**given(arguments, MAKER_OPTIONS))
    if arguments.sentences:
        return _many(arguments, maker)
    check_request(arguments.text, count=arguments.count)
    _check_outputs(arguments, [arguments.out], several=arguments.count > 1)
    options = given(arguments, (*CHOICES, "animated", "overwrite"))
    made = maker.write(arguments.text, arguments.out, **options)
    _show(arguments, made)
    _say_note(made)
    return 0


def _many(arguments: argparse.Namespace, maker: "MemeMaker") -> int:
    """A sentence that fails is named, the rest are made, and the exit status is 1."""
    from captionzoo.memes.maker import MAX_ON_SHEET
    from captionzoo.memes.rendering import SAVE_OPTIONS, save, sheet
    from captionzoo.memes.resuming import marks, renumber
    from captionzoo.memes.sentences import read_sentences

    sentences = read_sentences(arguments.sentences, **given(arguments, ("text_column", "encoding", "sheet")))
    out = arguments.out
    on_one_sheet = out.suffix.lower() in SAVE_OPTIONS
    if on_one_sheet and len(sentences) * arguments.count > MAX_ON_SHEET:
        raise UsageError(f"A sheet holds {MAX_ON_SHEET} memes at most. Name a folder as --out.")
    if not on_one_sheet and out.is_file():
        raise UserError(f"{out} is a file. Name a folder as --out, or a picture for a sheet.")
    work = [
        (sentence, out if on_one_sheet else out / f"{number:04}.{arguments.format}", mark)
        for number, (sentence, mark) in enumerate(zip(sentences, marks(sentences), strict=True), 1)
    ]
    if arguments.resume and not on_one_sheet:
        renumber(out, f".{arguments.format}", {file: mark for _, file, mark in work})
    if arguments.resume:
        work = [(sentence, file, mark) for sentence, file, mark in work if not file.exists()]
    _check_outputs(arguments, [file for _, file, _ in work], several=on_one_sheet or arguments.count > 1)

    memes = []
    failed = False
    for sentence, file, mark in work:
        choices: dict[str, Any] = {"emotion": sentence.emotion} | given(arguments, CHOICES)
        try:
            if on_one_sheet:
                for number, candidate in enumerate(maker.make(sentence.text, **choices)):
                    memes.append(candidate.meme)
                    made = candidate.summary() | {"file": str(file)}
                    _show(arguments, {"text": sentence.text} | made)
                    if number == 0:
                        _say_note(made, sentence.place)
            else:
                options = given(arguments, ("animated", "overwrite")) | choices
                made = maker.write(sentence.text, file, comment=mark, **options)
                _show(arguments, {"text": sentence.text} | made)
                _say_note(made, sentence.place)
        except UserError as error:
            log.error("captionzoo: %s: %s", sentence.place, error)
            failed = True
    if memes:
        save(sheet(memes), out, arguments.overwrite)
    return int(failed)


def _check_outputs(arguments: argparse.Namespace, files: list[Path], several: bool) -> None:
    """Refuses a bad file name before any model loads."""
    from captionzoo.memes.maker import check_output

    for file in files:
        check_output(file, animated=arguments.animated, several=several, overwrite=arguments.overwrite)


def _say_note(made: dict[str, Any], place: str = "") -> None:
    if made["note"]:
        log.warning("%s%s", place and f"{place}: ", made["note"])


def _show(arguments: argparse.Namespace, made: dict[str, Any]) -> None:
    lines = [f"{made['file']}\t{each['template']}\t{each['caption']}" for each in made.get("candidates", [made])]
    emit(arguments, made, "\n".join(lines))
