"""Caption photos. A picture that cannot be read is named, the rest are captioned, and the exit status is 1.

examples:
  captionzoo caption photo.jpg
  captionzoo caption holiday/ --run runs/mine --json > captions.jsonl
  captionzoo caption photo.jpg -n 5 --method random-beam --seed 7
  captionzoo caption photo.jpg --looks looks.png
"""

import argparse
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.cli.common import (
    add_json_option,
    add_search_options,
    at_least,
    emit,
    import_tensorflow_quietly,
    search_options,
)
from captionzoo.errors import UsageError, UserError

if TYPE_CHECKING:
    from captionzoo.captions.captioner import Candidate, Captioner

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pictures", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER")
    parser.add_argument("--run", help="a run folder; default: the bundled captioner")
    parser.add_argument("-n", type=at_least(1), default=1, help="show the N best captions with their scores")
    parser.add_argument("--looks", type=Path, metavar="FILE", help="draw where the model looked for each word")
    add_json_option(parser)
    add_search_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from captionzoo.checkpoints.run_folder import Run
    from captionzoo.decoding.options import SearchOptions

    paths = [path for named in arguments.pictures for path in _pictures_in(named)]
    if arguments.looks and len(paths) > 1:
        raise UsageError("--looks draws one picture at a time.")
    search = search_options(arguments)
    search["beams"] = max(search.get("beams", SearchOptions.beams), arguments.n)
    Run.find(arguments.run, "caption")  # a wrong folder should not wait for TensorFlow

    import_tensorflow_quietly()
    from captionzoo.captions.captioner import Captioner

    captioner, done = Captioner.load(arguments.run), 0
    for path, candidates in _caption_readable(captioner, paths, search):
        _show(arguments, path, candidates[: arguments.n], alone=arguments.pictures == [path])
        done += 1
        if arguments.looks:
            from captionzoo.captions.looks import draw_looks

            draw_looks(captioner, path, candidates[0], arguments.looks)
    return int(done < len(paths))


def _pictures_in(named: Path) -> list[Path]:
    from captionzoo.data_pipeline.pictures import find_pictures

    paths = find_pictures(named) if named.is_dir() else [named]
    if not paths:
        raise UserError(f"There are no pictures in {named}.")
    return paths


def _caption_readable(
    captioner: "Captioner", paths: list[Path], search: dict[str, Any]
) -> Iterator[tuple[Path, list["Candidate"]]]:
    from tqdm import tqdm

    from captionzoo.checkpoints.compiled import BATCH_SIZES

    def load(path: Path) -> Any:
        try:
            return captioner.load_picture(path)
        except UserError as error:
            log.error("captionzoo: %s", error)
            return None

    size = BATCH_SIZES[-1]
    with (
        ThreadPoolExecutor() as pool,
        tqdm(total=len(paths), unit="picture", disable=None, leave=False, delay=2) as bar,
    ):
        for start in range(0, len(paths), size):
            chunk = paths[start : start + size]
            loaded = [pair for pair in zip(chunk, pool.map(load, chunk), strict=True) if pair[1] is not None]
            if loaded:
                found = captioner.search(captioner.model_inputs([square for _, square in loaded]), **search)
                bar.clear()
                yield from zip((path for path, _ in loaded), found, strict=True)
            bar.update(len(chunk))


def _show(arguments: argparse.Namespace, path: Path, candidates: list["Candidate"], *, alone: bool) -> None:
    result: dict[str, Any] = {"image": str(path), "caption": candidates[0].text}
    lines = [candidates[0].text]
    if arguments.n > 1:
        result["candidates"] = [{"caption": each.text, "score": each.score} for each in candidates]
        lines = [f"{each.score:7.3f}  {each.text}" for each in candidates]
    emit(arguments, result, "\n".join(line if alone else f"{path}\t{line}" for line in lines))
