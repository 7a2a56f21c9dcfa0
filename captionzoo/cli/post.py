"""Write posts in a brand's voice, from a photo or one line, with every tag and fact kept.

examples:
  captionzoo post --about "Pear tarts are back on Friday at 9am" --voice sincerity --hashtag PearTart
  captionzoo post boots.jpg --voice ruggedness --entity "Tarn Ridge" --platform x -n 5
  captionzoo post --about "Closed on Monday for repairs" --voice notice --brand brand.toml
  captionzoo post --batch briefs.xlsx --out posts.xlsx --brand brand.toml
  captionzoo post latte.jpg --voice excitement --endpoint http://localhost:8080/v1 --model NAME
"""

import argparse
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from captionzoo.cli.common import add_json_option, at_least, emit, given
from captionzoo.errors import UsageError
from captionzoo.interruption import on_interruption
from captionzoo.posts.platforms import PLATFORMS
from captionzoo.posts.voices import VOICES

if TYPE_CHECKING:
    from captionzoo.posts.batch import Result
    from captionzoo.posts.maker import PostMaker

log = logging.getLogger(__name__)

ASKED = ("voice", "hashtags", "mentions", "urls", "entities", "platform", "brand", "keep_voice", "n", "seed")
BATCH_ONLY = ("out", "overwrite", "text_column", "encoding", "sheet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", nargs="?", type=Path, metavar="IMAGE")
    parser.add_argument("--about", metavar="TEXT", help="what the post must say; its facts are kept")
    parser.add_argument("--voice", help=", ".join(VOICES))
    parser.add_argument(
        "--keep-voice", action="store_true", default=None, help="also for grave news, which otherwise becomes a notice"
    )
    parser.add_argument("--platform", help=f"{', '.join(PLATFORMS)}; default: instagram")
    parser.add_argument("--brand", type=Path, metavar="FILE", help="a profile; `captionzoo brand` drafts one")
    parser.add_argument("-n", type=at_least(1), metavar="N", help="posts, best first; default 3, and 1 in a batch")
    parser.add_argument("--seed", type=at_least(0), metavar="S", help="another seed gives other posts")
    add_json_option(parser)

    required = parser.add_argument_group("what must appear; each may be repeated")
    required.add_argument("--hashtag", dest="hashtags", action="append", metavar="H", help="with or without its #")
    required.add_argument("--mention", dest="mentions", action="append", metavar="M", help="with or without its @")
    required.add_argument("--url", dest="urls", action="append", metavar="U")
    required.add_argument("--entity", dest="entities", action="append", metavar="E", help="a name, kept word for word")
    add_model_options(parser)

    many = parser.add_argument_group("many briefs")
    many.add_argument("--batch", type=Path, metavar="BRIEFS", help="CSV, Excel or JSON lines, a brief a row")
    many.add_argument("--out", type=Path, metavar="FILE", help="the table with its posts; run again to resume")
    many.add_argument("--overwrite", action="store_true", default=None)
    many.add_argument("--text-column", metavar="NAME", help='where the line is; default: "about"')
    many.add_argument("--encoding", metavar="NAME", help="of a text file; default: detected")
    many.add_argument("--sheet", metavar="NAME", help="of a spreadsheet")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    models = parser.add_argument_group("the models; without --endpoint, nothing that you give leaves this machine")
    models.add_argument("--run", help="a writer that you trained; default: the bundled one")
    models.add_argument("--endpoint", metavar="URL", help="OpenAI-compatible; its key goes in CAPTIONZOO_API_KEY")
    models.add_argument(
        "--model", metavar="NAME", help="the endpoint's model, or alone a local one's hub name or folder"
    )
    models.add_argument(
        "--describer",
        metavar="NAME",
        help='a hub name, a captioner run, "bundled", or "endpoint", which sends the photo there; default: SmolVLM',
    )
    models.add_argument("--examples", type=at_least(0), metavar="K", help="example posts in the prompt, 0 to 4")
    models.add_argument(
        "--non-selective", dest="selective", action="store_false", help="give absent attributes in the prompt as None"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.batch:
        return _batch(arguments)
    for name in given(arguments, BATCH_ONLY):
        raise UsageError(f"--{name.replace('_', '-')} goes with --batch.")
    if arguments.image is None and arguments.about is None:
        raise UsageError("Give an IMAGE, --about TEXT, or --batch BRIEFS.")
    posts = post_maker(arguments).write(arguments.image, about=arguments.about, **given(arguments, ASKED))
    for index, post in enumerate(posts):
        emit(arguments, asdict(post), "\n" * bool(index) + post.caption)
    if not arguments.json:
        if arguments.image:
            log.info("\nAlt text: %s", posts[0].description)
        for warning in posts[0].warnings:
            log.warning("Warning: %s", warning)
    return 0


def _batch(arguments: argparse.Namespace) -> int:
    """A row that fails is named, the rest are written, and the exit status is 1."""
    from captionzoo.posts.batch import write_batch

    def show(result: "Result") -> None:
        if result.error:
            log.error("captionzoo: %s: %s", result.place, result.error)
            if arguments.json:
                no_post = {"caption": None, "description": None, "warnings": ()}
                emit(arguments, {"id": result.id, **no_post, "error": result.error}, "")
        for post in result.posts:
            emit(arguments, {"id": result.id} | asdict(post), f"{result.id}\t{' '.join(post.caption.split())}")
        for warning in result.posts[0].warnings if result.posts and not arguments.json else ():
            log.warning("%s: %s", result.place, warning)

    if arguments.image or arguments.about:
        raise UsageError("With --batch, pictures and lines come from the table. Leave out IMAGE and --about.")
    options = given(arguments, (*ASKED, *BATCH_ONLY))
    with on_interruption():
        results = write_batch(arguments.batch, maker=post_maker(arguments), on_result=show, **options)
    return int(any(result.error for result in results))


def post_maker(arguments: argparse.Namespace) -> "PostMaker":
    from captionzoo.posts.maker import PostMaker

    models = given(arguments, ("run", "endpoint", "model", "describer", "examples", "selective"))
    return PostMaker(**models)
