"""From a user's pictures and captions to a prepared folder."""

import dataclasses
import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.cleaning import Cleaning
from captionzoo.data_pipeline.prepared import FORMAT_VERSION, MANIFEST, PREPARED_MARK, PreparedData, is_prepared
from captionzoo.data_pipeline.preparing import stages, writing
from captionzoo.data_pipeline.preparing.ledger import LEDGER, open_ledger, storable
from captionzoo.data_pipeline.preparing.report import write_report
from captionzoo.data_pipeline.preparing.sides import SPLIT_RULES, assign_splits
from captionzoo.data_pipeline.preparing.survey import Survey
from captionzoo.data_pipeline.readers import ReadOptions, find_source
from captionzoo.data_pipeline.readers.finder import PictureFinder
from captionzoo.data_pipeline.readers.in_memory import Data, as_source
from captionzoo.data_pipeline.vocabulary import KINDS, Vocabulary, usual_kind
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.storage import (
    cannot_write,
    explaining_full_disk,
    flush_to_disk,
    locked,
    read_versioned,
    write_versioned,
)

log = logging.getLogger(__name__)

PICTURE_SIZES = range(8, 1025)
WORK_FOLDER, LOCK = ".unfinished", ".lock"
ROWS_IN_MEMORY_BYTES = 2**20
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}

Folder = str | os.PathLike


@dataclasses.dataclass(frozen=True)
class Settings:
    """Everything but the rows themselves that decides the result."""

    cleaning: Cleaning
    picture_size: int
    seed: int
    splits: str
    vocabulary: str | None
    coverage: float
    vocabulary_size: int | None

    def __post_init__(self) -> None:
        if self.splits not in SPLIT_RULES:
            raise unknown_name("--splits", self.splits, SPLIT_RULES)
        if self.vocabulary and self.vocabulary not in KINDS:
            raise unknown_name("--vocabulary", self.vocabulary, KINDS)
        if self.picture_size not in PICTURE_SIZES:
            raise UsageError(
                f"--picture-size must be {PICTURE_SIZES[0]} to {PICTURE_SIZES[-1]}, not {self.picture_size}."
            )
        if not 0 < self.coverage <= 1:
            raise UsageError(f"--coverage is a share above 0 and up to 1, such as 0.99, not {self.coverage}.")


def prepare(
    source: Data,
    out: Folder,
    *,
    images: Folder | Sequence[Folder] | None = None,
    clean: str | Cleaning = "plain",
    picture_size: int = 96,
    seed: int = 0,
    workers: int | None = None,
    splits: str = "given",
    vocabulary: str | None = None,
    coverage: float = 0.99,
    vocabulary_size: int | None = None,
    **read_options: Any,
) -> PreparedData:
    """Reads, cleans and splits `source` into the folder `out`. `read_options` are those of `ReadOptions`.

    `source` is a path, a DataFrame, a `datasets.Dataset` or any iterable of (picture, caption).
    The same call returns a finished folder as it is, goes on with an interrupted one, and builds again if the source
    or a setting has changed; the old data then stays until the new is complete.
    """
    cleaning = Cleaning.named(clean) if isinstance(clean, str) else clean
    settings = Settings(cleaning, picture_size, seed, splits, vocabulary, coverage, vocabulary_size)
    out = Path(out)
    _check_ours(out)
    source = as_source(source, images)
    if is_prepared(source):
        raise UserError(f"{source} is already prepared. Train on it, or prepare its source again.")
    found = find_source(source, ReadOptions(**read_options, ignore_splits=splits != "given"))
    finder = PictureFinder(found.folder, _picture_folders(images), found.picture_folders)
    cleaning.check_installed()
    with explaining_full_disk(out), tempfile.SpooledTemporaryFile(ROWS_IN_MEMORY_BYTES) as spool:
        survey = Survey(found, finder, (FORMAT_VERSION, settings), spool)
        signature = survey.signature
        if not survey.count:
            raise UserError(f"{source} holds no captions.")
        if (finished := _finished(out, signature)) and not (out / LOCK).exists():  # a killed run leaves its lock file
            return finished
        out.mkdir(parents=True, exist_ok=True)
        (out / PREPARED_MARK).touch()
        with locked(out / LOCK):  # a second run into the same folder waits, then finds it finished
            if not _finished(out, signature):
                log.info("Preparing %s rows from %s (%s layout).", f"{survey.count:,}", found.description, found.layout)
                work = _work_folder(out, signature)
                if not is_prepared(work):
                    content = _build(work, survey, settings, workers, source)
                    _seal(work, {"source": storable(str(found.files[0])), "signature": signature, **content})
                _publish(work, out)
            shutil.rmtree(out / WORK_FOLDER, ignore_errors=True)
    data = PreparedData(out)
    if splits == "given" and not data.manifest["splits"]["train"]["pictures"]:
        log.warning("%s holds every picture out. To train on it, pass --splits seeded.", source)
    return data


def _check_ours(out: Path) -> None:
    if not out.exists() or (out / PREPARED_MARK).exists():
        return
    if is_prepared(out):  # copied without its hidden files
        read_versioned(out / MANIFEST, "prepared", FORMAT_VERSION)
    elif out.is_file() or any(entry.name not in _LITTER for entry in out.iterdir()):
        raise UserError(f"{out} exists and was not made by captionzoo prepare. Pass a new or empty folder as --out.")


def _picture_folders(images: Folder | Sequence[Folder] | None) -> list[Path]:
    folders = [images] if isinstance(images, str | os.PathLike) else images or []
    for folder in folders:
        if not Path(folder).is_dir():
            raise UserError(f"--images: there is no folder {folder}.")
    return [Path(os.path.abspath(folder)) for folder in folders]  # noqa: PTH100


def _finished(out: Path, signature: str) -> PreparedData | None:
    with suppress(UserError):  # a damaged folder is built again
        if (data := PreparedData(out)).manifest["signature"] == signature:
            return data
    return None


def _work_folder(out: Path, signature: str) -> Path:
    work = out / WORK_FOLDER / signature[:16]
    if work.exists():
        log.info("Going on from where the last run stopped.")
    else:
        shutil.rmtree(work.parent, ignore_errors=True)
        work.mkdir(parents=True)
    return work


def _build(work: Path, survey: Survey, settings: Settings, workers: int | None, source: Path) -> dict[str, Any]:
    try:
        with closing(open_ledger(work)) as ledger:
            stages.clean_captions(ledger, survey.rows(), survey.count, settings.cleaning, workers)
            if settings.cleaning.names:
                stages.drop_names(ledger, settings.cleaning, workers)
            stages.decode_pictures(ledger, work, settings.picture_size, settings.cleaning, workers)
            if not writing.count_rows(ledger)["kept"]:
                raise UserError(f"{source} has no usable pair of picture and caption.\n{_why_dropped(ledger)}")
            assign_splits(ledger, settings.splits, settings.seed)
            vocabulary = _vocabulary(ledger, settings)
            writing.write_dropped(ledger, work)
            content = writing.write_kept(ledger, work, vocabulary, settings.picture_size)
            content["summary"] = writing.count_rows(ledger)
            write_report(ledger, work, str(source), content, vocabulary, settings.picture_size)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise cannot_write(work.parent, error) from error
        raise UserError(f"Cannot use {work.parent} ({error}). Delete that folder to start afresh.") from error
    return {"picture_size": settings.picture_size, "settings": dataclasses.asdict(settings), **content}


def _vocabulary(ledger: sqlite3.Connection, settings: Settings) -> Vocabulary:
    kind = settings.vocabulary or usual_kind(writing.training_captions(ledger))
    if kind == "characters" and not settings.vocabulary:
        log.info("Captions in a script without spaces are learned by character.")
    vocabulary = Vocabulary.build(writing.training_captions(ledger), kind, settings.coverage, settings.vocabulary_size)
    return vocabulary.spelled_like(writing.training_captions(ledger))


def _why_dropped(ledger: sqlite3.Connection) -> str:
    firsts = ledger.execute("SELECT reason, count(*), min(id), place, detail FROM rows GROUP BY reason")
    return "\n".join(
        f"  {count:,} {reason}, such as {place}: {detail}".rstrip(": ") for reason, count, _, place, detail in firsts
    )


def _seal(work: Path, content: dict[str, Any]) -> None:
    """With a manifest, the work is complete and on disk, and only has to be moved."""
    for file in _results(work):
        flush_to_disk(file)
    sizes = {file.name: file.stat().st_size for file in _results(work) if file.stem not in {"dropped", "report"}}
    write_versioned(work / MANIFEST, "prepared", FORMAT_VERSION, {**content, "file_sizes": sizes})


def _publish(work: Path, out: Path) -> None:
    """The manifest goes first and comes back last, so that a mix of old and new files is never taken for finished.

    Cut off at any point, it can be done again.
    """
    sizes = read_versioned(work / MANIFEST, "prepared", FORMAT_VERSION)["file_sizes"]
    (out / MANIFEST).unlink(missing_ok=True)
    for spent in [*work.glob(f"{LEDGER}*"), *(shard for shard in out.glob("pixels-*.u8") if shard.name not in sizes)]:
        spent.unlink()
    for file in [*_results(work), work / MANIFEST]:
        file.replace(out / file.name)


def _results(work: Path) -> list[Path]:
    return sorted(file for file in work.iterdir() if not file.name.startswith((".", LEDGER, MANIFEST)))
