"""Posts for a table of briefs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.readers import Column
from captionzoo.data_pipeline.readers.cells import cell_id, cell_list, cell_text
from captionzoo.data_pipeline.readers.sheets import Line, Sheet
from captionzoo.errors import UsageError, UserError
from captionzoo.posts.brief import Brief
from captionzoo.posts.journal import Journal, digest, file_digest, open_journal
from captionzoo.posts.maker import Post, PostMaker, check_count, check_request
from captionzoo.posts.platforms import platform_key
from captionzoo.posts.profile import Profile, find_profile
from captionzoo.posts.ranking import voice_sentences
from captionzoo.posts.voices import find_voice

log = logging.getLogger(__name__)

MAX_ROWS = 10_000
FAILURES_IN_A_ROW = 3  # of the models; then the cause is not the row, and the batch stops
NAMES = {
    "about": ("about", "line", "brief", "text", "message", "topic"),
    "picture": ("image", "picture", "photo", "image path", "image file", "file", "file name"),
    "id": ("id",),
    "voice": ("voice", "brand voice", "tone"),
    "platform": ("platform", "network", "channel"),
    "hashtags": ("hashtags", "hashtag", "tags"),
    "mentions": ("mentions", "mention", "handles", "handle"),
    "urls": ("urls", "url", "links", "link"),
    "entities": ("entities", "entity", "names"),
}
LISTS = ("hashtags", "mentions", "urls", "entities")


@dataclass(frozen=True)
class Result:
    """A row's posts, or why it has none."""

    id: Any  # the row's own, or else its number
    place: str
    posts: tuple[Post, ...] = ()
    error: str | None = None


def write_batch(
    briefs: str | Path,
    out: str | Path | None = None,
    *,
    maker: PostMaker | None = None,
    n: int = 1,
    seed: int = 0,
    overwrite: bool = False,
    text_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
    **shared: Any,
) -> list[Result]:
    """`shared` are arguments of `make_brief` for every row: a row's voice and platform win, and tags add up."""
    check_count(n)
    for name, check in (("voice", find_voice), ("platform", platform_key)):
        if shared.get(name):
            check(shared[name])
    briefs = Path(briefs)
    out = Path(out) if out else None
    wanted = Column(NAMES["about"] + NAMES["picture"], chosen=text_column)
    table = Sheet(briefs, wanted, encoding, sheet, others=["date", "time", *chain(*NAMES.values())])
    batch = _Batch(table, _positions(table, text_column), maker or PostMaker(), n, seed, shared)
    if out:
        table.check_output(out)
        if out.exists() and out.samefile(briefs):
            raise UsageError("--out is the file of briefs itself. Name another file.")
    job = digest(file_digest(briefs), sheet, batch.positions, batch.options)
    with open_journal(out, job, overwrite) if out else nullcontext() as journal:
        results = {}
        for number, result in batch.results(journal):
            results[number] = result
            on_result(result)
        if journal:
            additions = {number: _new_cells(result, n) for number, result in results.items()}
            journal.publish(lambda scratch: table.write(scratch, _new_names(table.names, n), additions))
    return list(results.values())


class _Batch:
    def __init__(
        self, table: Sheet, positions: dict[str, int], maker: PostMaker, n: int, seed: int, shared: dict
    ) -> None:
        self.table = table
        self.positions = positions
        self.maker = maker
        self.n = n
        self.seed = seed
        self.shared = shared | {"brand": find_profile(shared.get("brand"))}
        self.options = digest(n, seed, self.shared, maker.identity(), version("captionzoo"))
        self.lines = list(table.lines())
        if not 0 < len(self.lines) <= MAX_ROWS:
            raise UserError(f"{table.path} holds {len(self.lines):,} briefs. Give from 1 to {MAX_ROWS:,}.")
        profile: Profile = self.shared["brand"]
        if not ("voice" in positions or shared.get("voice") or profile.voice or profile.traits):
            raise UsageError(f'{table.path} has no "voice" column. Add one, or pass --voice or --brand.')
        self.failures = 0
        self.used: set[str] = set()

    def results(self, journal: Journal | None) -> Iterator[tuple[int, Result]]:
        for line in self.lines:
            place = f"{self.table.path.name} row {line.number}"
            own_id = cell_id(line.cells[self.positions["id"]]) if "id" in self.positions else None
            name = line.number if own_id is None else own_id
            try:
                posts = self._posts(line, own_id, journal)
                self.used |= voice_sentences(posts[0].caption, Brief())
                yield line.number, Result(name, place, posts)
            except UserError as error:
                if self.failures >= FAILURES_IN_A_ROW:
                    raise UserError(f"Stopped at {place}, after {self.failures} failures in a row: {error}") from error
                yield line.number, Result(name, place, error=str(error))

    def _posts(self, line: Line, own_id: Any, journal: Journal | None) -> tuple[Post, ...]:
        asked = self._asked(line)
        picture = self.table.path.parent / name.replace("\\", "/") if (name := asked.pop("picture", "")) else None
        content = digest(asked, str(own_id or ""), picture and _picture_digest(picture))
        key = digest(content, self.options)
        saved = journal.entries.get(key, []) if journal else []
        if saved and not saved[0]["last_resort"]:  # which is tried again, since an endpoint may do better now
            return tuple(Post(**post | {"warnings": tuple(post["warnings"])}) for post in saved)
        for name in LISTS:
            asked[name] = [*asked.get(name, ()), *cell_list(name, self.shared.get(name))]
        request = check_request(picture, self.n, **self.shared | asked)
        self.failures += 1
        posts = self.maker.answer(*request, n=self.n, seed=int(digest(content, self.seed)[:6], 16), used=self.used)
        self.failures = 0
        if journal:
            journal.add(key, [asdict(post) for post in posts])
        return tuple(posts)

    def _asked(self, line: Line) -> dict[str, Any]:
        if line.problem:
            raise UserError(line.problem)
        cells = {name: line.cells[position] for name, position in self.positions.items() if name != "id"}
        asked = {name: (cell_list if name in LISTS else cell_text)(name, cell) for name, cell in cells.items()}
        return {name: value for name, value in asked.items() if value}


def _positions(table: Sheet, text_column: str | None) -> dict[str, int]:
    positions = {}
    for key, names in NAMES.items():
        chosen = text_column if key == "about" else None
        column = Column(names, chosen=chosen, required=key == "about")
        found = replace(column, names=names[:1]).positions(table.names) or column.positions(table.names)
        if len(found) > 1:
            rivals = " and ".join(f'"{table.names[position]}"' for position in found)
            raise UserError(f"{table.path}: {rivals} could each be the {key} column. Rename one.")
        if found:
            positions[key] = found[0]
    if "about" not in positions and (text_column or "picture" not in positions):
        seen = ", ".join(f'"{name[:40]}"' for name in table.names[:12] if name) or "nothing"
        wanted = f'"{text_column}"' if text_column else '"about" or "image"'
        raise UserError(
            f"{table.path} has no {wanted} column; it has {seen}. "
            "Name the line's column with --text-column, or give its number if there is no header."
        )
    if unread := [name for position, name in enumerate(table.names) if name and position not in positions.values()]:
        log.info("Columns that are kept but not read: %s.", ", ".join(unread))
    return positions


def _picture_digest(picture: Path) -> str:
    try:
        if picture.is_file():
            return file_digest(picture)
    except OSError as error:
        raise UserError(f"{picture} cannot be opened: {error.strerror}.") from error
    raise UserError(f"There is no picture {picture}. Give its path from the table's folder.")


def _new_names(taken: list[str], n: int) -> list[str]:
    names = ["caption", *(f"caption_{rank}" for rank in range(2, n + 1)), "description", "warnings", "error"]
    for index in range(len(names)):
        while names[index] in map(str.lower, taken):
            names[index] = f"post_{names[index]}"
    return names


def _new_cells(result: Result, n: int) -> list[Any]:
    captions = [post.caption for post in result.posts] + [None] * (n - len(result.posts))
    best = result.posts[0] if result.posts else None
    return [*captions, best and best.description, list(best.warnings if best else ()), result.error]
