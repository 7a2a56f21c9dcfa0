"""Scores a table of posts from any system, such as one that `post --batch` wrote."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from captionzoo.data_pipeline.readers import Column, MissingColumnError
from captionzoo.data_pipeline.readers.cells import cell_id, cell_list, cell_text
from captionzoo.data_pipeline.readers.sheets import Sheet
from captionzoo.errors import UsageError, UserError
from captionzoo.evaluation.matching import PREDICTION_NAMES, picture_locator
from captionzoo.posts.batch import LISTS, MAX_ROWS, NAMES
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.checks.guarantees import MAX_DRAFT_CHARACTERS
from captionzoo.posts.metrics.measuring import Measurer, Written
from captionzoo.posts.profile import Profile, find_profile
from captionzoo.posts.text import plain
from captionzoo.posts.voices import NOTICE

log = logging.getLogger(__name__)

# The first that a table has holds its posts, and the next holds the real ones. A batch writes the first or "caption".
POST_COLUMNS = ("post_caption", *PREDICTION_NAMES, "caption", "post", "tweet")
REAL_COLUMNS = ("reference", "real", "real post", "original", "caption", "post", "tweet")
Wanted = dict[str, tuple[Sequence[str], str | None]]  # each column's usual names, and the name that the user chose


class Entry(NamedTuple):
    """A row of the table."""

    number: int
    place: str
    cells: dict[str, Any]

    @property
    def id(self) -> str:
        """The row's own, or else its number."""
        return cell_text("id", cell_id(self.cells.get("id"))) or str(self.number)


def score_posts(posts: str | Path, *, reading: dict[str, Any] | None = None, **measuring: Any) -> dict[str, Any]:
    """`reading` holds the options of `read_written`, and `measuring` are those of `Measurer`."""
    return Measurer(**measuring).measure(read_written(Path(posts), **reading or {})).figures


def read_written(
    path: Path,
    briefs: str | Path | None = None,
    voice: str | None = None,
    brand: str | Path | None = None,
    images: str | Path | None = None,
    caption_column: str | None = None,
    reference_column: str | None = None,
    image_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Written]:
    """A row holds its own brief, or its `id` names one in the table `briefs`. `voice` and `brand` are as in a batch."""
    of_brief: Wanted = {"real": (REAL_COLUMNS, reference_column)}
    of_brief |= {key: (names, image_column if key == "picture" else None) for key, names in NAMES.items()}
    own: Wanted = {"post": ((*POST_COLUMNS, "text"), caption_column), "error": (("post_error", "error"), None)}
    _, entries = read_entries(path, own | ({"id": of_brief["id"]} if briefs else of_brief), "post", encoding, sheet)
    if briefs:
        entries = list(_joined(entries, Path(briefs), of_brief))
    refused = [each for each in entries if each.cells.get("error") and not each.cells["post"]]
    if refused:
        log.warning("Left out %d rows that have an error and no post, such as %s.", len(refused), refused[0].place)
    if not 0 < len(entries) - len(refused) <= MAX_ROWS:
        raise UserError(f"{path} holds {len(entries) - len(refused):,} posts. Give from 1 to {MAX_ROWS:,}.")
    profile = find_profile(brand)
    written = []
    skipped = {each.number for each in refused}
    locate = picture_locator(Path(briefs or path), images)
    for entry in (each for each in entries if each.number not in skipped):
        try:
            post, real = (post_in(entry.cells.get(key)) for key in ("post", "real"))
            picture = cell_text("picture", entry.cells.get("picture"))
            found = locate(picture) if picture else None
            written.append(Written(_brief(entry.cells, voice, profile), post, real, found))
        except UserError as error:
            raise UserError(f"{entry.place}: {error}") from error
    if empty := sum(not each.post for each in written):
        log.warning("Scored %d empty posts as they are.", empty)
    return written


def read_entries(
    path: Path, wanted: Wanted, required: str | None, encoding: str | None = None, sheet: str | None = None
) -> tuple[Sheet, list[Entry]]:
    """Chosen columns are taken first. Each other takes the first of its names that is still free."""
    names, chosen = wanted[required] if required else ([name for each, _ in wanted.values() for name in each], None)
    table = Sheet(
        path, Column(names, chosen=chosen), encoding, sheet, [name for each, _ in wanted.values() for name in each]
    )
    positions: dict[str, int] = {}
    for key, (names, chosen) in sorted(wanted.items(), key=lambda item: not item[1][1]):
        found = (Column([name], chosen=chosen, required=key == required).positions(table.names) for name in names)
        free = next((each for each in found if set(each) - set(positions.values())), [])
        if len(free) > 1:
            raise UserError(f'{path} has several columns named "{table.names[free[0]]}". Rename all but one.')
        if free:
            positions[key] = free[0]
        elif chosen or key == required:
            seen = ", ".join(f'"{name[:40]}"' for name in table.names[:12] if name) or "nothing"
            raise MissingColumnError(
                f'{path} has no "{chosen or key}" column; it has {seen}. Rename one, or see --help.'
            )
    log.info("%s: %s.", path.name, ", ".join(f'{key} from "{table.names[at]}"' for key, at in positions.items()))
    entries = []
    for line in table.lines():
        place = f"{path.name} row {line.number}"
        if line.problem:
            raise UserError(f"{place}: {line.problem}")
        entries.append(Entry(line.number, place, {key: line.cells[at] for key, at in positions.items()}))
    return table, entries


def post_in(cell: Any) -> str:
    """A cell as plain text."""
    text = cell_text("post", cell)
    if len(text) > MAX_DRAFT_CHARACTERS:
        raise UserError(f"The post has {len(text):,} characters. Shorten it to {MAX_DRAFT_CHARACTERS:,}.")
    return plain(text)


def require_briefs(written: list[Written], path: str | Path) -> None:
    """Pictures and captions alone more likely lack their --references than want a download for CLIPScore."""
    if not any(each.real or each.brief.voice or each.brief.tags or each.brief.entities for each in written):
        raise UsageError(
            f"{path} holds no briefs to measure by. For posts, add their columns or pass --briefs or --voice. "
            "For captions, pass --references or --metric clipscore."
        )


def _joined(posts: list[Entry], briefs: Path, wanted: Wanted) -> Iterator[Entry]:
    by_id: dict[str, Entry] = {}
    for brief in read_entries(briefs, wanted, None)[1]:
        if by_id.setdefault(brief.id, brief) is not brief:
            raise UserError(f'{brief.place} repeats the id "{brief.id}". Give each brief its own.')
    for post in posts:
        if not cell_text("id", cell_id(post.cells.get("id"))) or post.id not in by_id:
            raise UserError(f'{post.place} needs an "id" that names a brief in {briefs}.')
        yield post._replace(cells=by_id[post.id].cells | post.cells)


def _brief(cells: dict[str, Any], voice: str | None, profile: Profile) -> Brief:
    """Another system may have had no voice, and need not keep to a platform's limits."""
    voice = cell_text("voice", cells.get("voice")) or voice or profile.voice
    platform = profile.find_platform(cell_text("platform", cells.get("platform")) or None)
    brief = make_brief(
        cell_text("line", cells.get("about")),
        voice or NOTICE,
        platform=replace(platform, limit=10**6, max_hashtags=None, max_mentions=None, max_links=None),
        brand=profile,
        keep_voice=True,
        **{name: cell_list(name, cells.get(name)) for name in LISTS},
    )
    return brief if voice else replace(brief, voice="")
