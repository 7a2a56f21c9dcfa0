"""Caption photos. A picture that cannot be read is named, the rest are captioned, and the exit status is 1.

examples:
  captionzoo caption photo.jpg
  captionzoo caption holiday/ --run runs/mine --json > captions.jsonl
  captionzoo caption holiday/ --out captions.csv
  captionzoo caption holiday/ --sidecars --detail long --prefix "ohwx,"
  captionzoo caption photo.jpg --prompt "What colour is the car?"
  captionzoo caption photo.jpg --endpoint http://localhost:8080/v1 --model NAME
  captionzoo caption photo.jpg -n 5 --method random-beam --seed 7
  captionzoo caption photo.jpg --looks looks.png
"""

import argparse
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.cli.common import (
    add_json_option,
    add_search_options,
    at_least,
    emit,
    given,
    search_options,
)
from captionzoo.errors import UsageError, UserError

if TYPE_CHECKING:
    from captionzoo.inference.captioner import Candidate, Captioner

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pictures", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER")
    parser.add_argument("--run", action="append", help='default: SmolVLM; "bundled" is faster; several are an ensemble')
    parser.add_argument("--model", metavar="NAME", help="another SmolVLM, by hub name or folder; or the endpoint's")
    parser.add_argument("--endpoint", metavar="URL", help="send the pictures to this OpenAI-compatible server")
    asking = parser.add_mutually_exclusive_group()
    asking.add_argument("--detail", choices=("short", "long"), help="one sentence (the default), or up to three")
    asking.add_argument("--prompt", metavar="TEXT", help="your own question or instruction")
    parser.add_argument("--prefix", metavar="TEXT", help="goes before every caption, such as a trigger word")
    parser.add_argument("--suffix", metavar="TEXT", help="goes after every caption")
    parser.add_argument("-n", type=at_least(1), default=1, help="show the N best captions with their scores")
    parser.add_argument("--looks", type=Path, metavar="FILE", help="draw where the model looked for each word")
    saving = parser.add_mutually_exclusive_group()
    saving.add_argument("--out", type=Path, metavar="FILE", help="also write a .csv or .jsonl file")
    saving.add_argument("--sidecars", action="store_true", help="write a .txt beside each picture that has none")
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")
    parser.add_argument("--fast", action="store_true", help="the default; --precision float32 is the exact way")
    add_json_option(parser)
    add_search_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from captionzoo.captions import outputs
    from captionzoo.checkpoints.run_folder import Run
    from captionzoo.inference.captioner import check_choice, check_question, takes_prompt

    # Mistakes should not wait for a download.
    paths = [path for named in arguments.pictures for path in _pictures_in(named)]
    out, overwrite = arguments.out, arguments.overwrite
    if arguments.looks and len(paths) > 1:
        raise UsageError("--looks draws one picture at a time.")
    if arguments.looks and arguments.endpoint:
        raise UsageError("--looks needs a model on this machine. Leave it out, or --endpoint.")
    for file, suffixes in ((out, outputs.TABLE_SUFFIXES), (arguments.looks, outputs.LOOKS_SUFFIXES)):
        if file:
            outputs.check_new_file(file, suffixes, overwrite)
    check_choice(arguments.run, arguments.model, arguments.endpoint)
    runs = [Run.find(name, "caption") for name in arguments.run or ()]
    check_question(arguments.detail or "short", arguments.prompt, all(map(takes_prompt, runs)))
    sidecars = {}
    if arguments.sidecars:
        sidecars = outputs.sidecar_paths(paths, overwrite)
        if skipped := len(set(paths)) - len(sidecars):
            log.info("Left out %d picture(s) with a text file already. --overwrite replaces those.", skipped)
        paths = list(sidecars)

    results, finished = [], False
    try:
        for path, result in _results(arguments, paths) if paths else ():
            results.append(result)
            if sidecars:
                outputs.write_sidecar(sidecars[path], result["caption"], overwrite)
        finished = True
    finally:
        # An interruption keeps what was done, but never in place of a whole table.
        if out and results and ((finished and overwrite) or not out.exists()):
            outputs.write_table(out, results)
        elif out and results and finished:
            raise UserError(f"Something else has written {out} meanwhile, so it is left as it is.")
    return int(len(results) < len(paths))


def _results(arguments: argparse.Namespace, paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Prints each result too."""
    from captionzoo.decoding.options import SearchOptions

    search = search_options(arguments)
    if arguments.n > 1:  # an endpoint takes no beams
        search["beams"] = max(search.get("beams", SearchOptions.beams), arguments.n)
    # Wrong values are refused before any download. The model's own limit on length is not known yet.
    fields = {name: value for name, value in search.items() if name != "seed"}
    SearchOptions(max_length=fields.pop("max_length", sys.maxsize), **fields)

    from captionzoo.data_pipeline.pictures import load_square
    from captionzoo.inference.captioner import Captioner

    # Nor is a model fetched until one picture has opened.
    paths = list(dropwhile(lambda path: _loaded(partial(load_square, size=8), path) is None, paths))
    if not paths:
        return
    captioner = Captioner.load(arguments.run, **given(arguments, ("model", "endpoint")))
    search |= given(arguments, ("detail", "prompt", "prefix", "suffix"))
    for path, candidates in _caption_readable(captioner, paths, search):
        yield path, _show(arguments, path, candidates[: arguments.n], alone=arguments.pictures == [path])
        if arguments.looks:
            from captionzoo.captions.looks import draw_looks

            draw_looks(captioner, path, candidates[0], arguments.looks, arguments.overwrite)


def _pictures_in(named: Path) -> list[Path]:
    from captionzoo.data_pipeline.pictures import find_pictures

    paths = find_pictures(named) if named.is_dir() else [named]
    if not paths:
        raise UserError(f"There are no pictures in {named}.")
    return paths


def _loaded(load: Callable[[Path], Any], path: Path) -> Any:
    try:
        return load(path)
    except UserError as error:
        log.error("captionzoo: %s", error)
        return None


def _caption_readable(
    captioner: "Captioner", paths: list[Path], search: dict[str, Any]
) -> Iterator[tuple[Path, list["Candidate"]]]:
    from captionzoo.inference.search import in_chunks
    from captionzoo.progress import ProgressBar

    load = partial(_loaded, captioner.load_picture)
    with ThreadPoolExecutor() as pool, ProgressBar(label="Captioning", total=len(paths), unit="picture") as bar:
        for chunk in in_chunks(paths, captioner.chunk_size):
            loaded = [pair for pair in zip(chunk, pool.map(load, chunk), strict=True) if pair[1] is not None]
            if loaded:
                found = captioner.search(captioner.model_inputs([square for _, square in loaded]), **search)
                bar.clear()
                yield from zip((path for path, _ in loaded), found, strict=True)
            bar.update(len(chunk))


def _show(arguments: argparse.Namespace, path: Path, candidates: list["Candidate"], *, alone: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"image": str(path), "caption": candidates[0].text}
    lines = [candidates[0].text]
    if arguments.n > 1:
        result["candidates"] = [{"caption": each.text, "score": each.score} for each in candidates]
        lines = [f"{each.score:7.3f}  {each.text}" for each in candidates]
    emit(arguments, result, "\n".join(line if alone else f"{path}\t{line}" for line in lines))
    return result
