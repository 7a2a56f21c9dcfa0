"""Turn a sentence into a meme.

examples:
  captionzoo meme "I don't understand physics" --out meme.png
  captionzoo meme "The bus is late again" --out ideas.png -n 6
  captionzoo meme "I passed!" --out party.gif --emotion joy
  captionzoo meme "one more episode | sunrise" --exact --picture cat.jpg --out cat-meme.jpg
  captionzoo meme --sentences ideas.txt --out memes/
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.cli.common import add_json_option, at_least, emit, given, import_tensorflow_quietly
from captionzoo.errors import UsageError, UserError
from captionzoo.memes.forms import EMOTIONS

if TYPE_CHECKING:
    from captionzoo.memes.maker import MemeMaker

log = logging.getLogger(__name__)

CHOICES = ("emotion", "form", "exact", "count", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".png, .jpg, .webp, or .gif (animated)")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("-n", dest="count", type=at_least(1), default=1, metavar="N", help="N candidates on one sheet")
    parser.add_argument("--animated", action="store_true", help="make a .webp move too")
    add_json_option(parser)

    words = parser.add_argument_group("the words")
    words.add_argument("--exact", action="store_true", help='draw TEXT as it is; " | " parts top from bottom')
    words.add_argument("--emotion", choices=EMOTIONS, help="default: the classifier's")
    words.add_argument("--form", help="such as not-sure-if; docs/templates.md lists them")
    words.add_argument("--run", help="a gru-attention run; default: the bundled captioner")
    words.add_argument("--emotion-run", metavar="RUN", help="default: the bundled classifier")

    art = parser.add_argument_group("the picture")
    art.add_argument("--template", metavar="NAME")
    art.add_argument("--templates", metavar="DIR", help="your own collection, in memegen's format")
    art.add_argument("--picture", metavar="FILE", help="your own picture or animation")
    art.add_argument("--font", metavar="FILE", help="for a script that the bundled fonts lack")
    art.add_argument("--seed", type=at_least(0), metavar="S", help="another choice among equally suitable templates")

    many = parser.add_argument_group("many sentences: --out is then a folder, or a picture for one sheet of them all")
    many.add_argument("--sentences", type=Path, metavar="FILE", help="one a line, or a table with a text column")
    many.add_argument("--format", choices=("png", "jpg", "webp", "gif"), default="png", help="of the files in a folder")
    many.add_argument("--resume", action="store_true", help="make only the files that the folder lacks")
    many.add_argument("--text-column", metavar="NAME")
    many.add_argument("--encoding", metavar="NAME")
    many.add_argument("--sheet", metavar="NAME", help="of a spreadsheet")


def run(arguments: argparse.Namespace) -> int:
    from captionzoo.memes.maker import MemeMaker, check_request

    if (arguments.text is None) == (arguments.sentences is None):
        raise UsageError("Give one TEXT, in quotes, or --sentences FILE.")
    maker = MemeMaker(**given(arguments, ("run", "emotion_run", "templates", "template", "picture", "font")))
    if arguments.sentences:
        return _many(arguments, maker)
    check_request(arguments.text, count=arguments.count)
    _get_ready(arguments, maker, [arguments.out], several=arguments.count > 1)
    options = given(arguments, (*CHOICES, "animated", "overwrite"))
    _show(arguments, maker.write(arguments.text, arguments.out, **options))
    return 0


def _many(arguments: argparse.Namespace, maker: "MemeMaker") -> int:
    """A sentence that fails is named, the rest are made, and the exit status is 1."""
    from captionzoo.memes.maker import MAX_ON_SHEET
    from captionzoo.memes.rendering import SAVE_OPTIONS, save, sheet
    from captionzoo.memes.sentences import read_sentences

    sentences = read_sentences(arguments.sentences, **given(arguments, ("text_column", "encoding", "sheet")))
    out, on_one_sheet = arguments.out, arguments.out.suffix.lower() in SAVE_OPTIONS
    if on_one_sheet and len(sentences) * arguments.count > MAX_ON_SHEET:
        raise UsageError(f"A sheet holds {MAX_ON_SHEET} memes at most. Name a folder as --out.")
    if not on_one_sheet and out.is_file():
        raise UserError(f"{out} is a file. Name a folder as --out, or a picture for a sheet.")
    work = [
        (sentence, out if on_one_sheet else out / f"{number:04}.{arguments.format}")
        for number, sentence in enumerate(sentences, 1)
    ]
    if arguments.resume:
        work = [(sentence, file) for sentence, file in work if not file.exists()]
    _get_ready(arguments, maker, [file for _, file in work], several=on_one_sheet or arguments.count > 1)

    memes, failed = [], False
    for sentence, file in work:
        choices: dict[str, Any] = {"emotion": sentence.emotion} | given(arguments, CHOICES)
        try:
            if on_one_sheet:
                for candidate in maker.make(sentence.text, **choices):
                    memes.append(candidate.meme)
                    _show(arguments, {"text": sentence.text} | candidate.summary() | {"file": str(file)})
            else:
                made = maker.write(sentence.text, file, **given(arguments, ("animated", "overwrite")), **choices)
                _show(arguments, {"text": sentence.text} | made)
        except UserError as error:
            log.error("captionzoo: %s: %s", sentence.place, error)
            failed = True
    if memes:
        save(sheet(memes), out, arguments.overwrite)
    return int(failed)


def _get_ready(arguments: argparse.Namespace, maker: "MemeMaker", files: list[Path], several: bool) -> None:
    """Refuses a bad file name before TensorFlow loads, and loads that only if a model will run."""
    from captionzoo.memes.maker import check_output

    for file in files:
        check_output(file, animated=arguments.animated, several=several, overwrite=arguments.overwrite)
    if not (arguments.exact and (arguments.emotion or maker.given_picture)):
        import_tensorflow_quietly()


def _show(arguments: argparse.Namespace, made: dict[str, Any]) -> None:
    lines = [f"{made['file']}\t{each['template']}\t{each['caption']}" for each in made.get("candidates", [made])]
    emit(arguments, made, "\n".join(lines))
