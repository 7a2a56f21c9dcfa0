"""Makes a writer's training pairs, each a brief and its post, from a table of posts."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import regex

from captionzoo.data_pipeline.cleaning.language import other_language
from captionzoo.data_pipeline.readers import Column, Row, read_table, tables
from captionzoo.data_pipeline.splits import SPLITS, carve, lacking, split_named
from captionzoo.errors import UsageError, UserError
from captionzoo.posts import tags
from captionzoo.posts.brief import MAX_CHARACTERS, Brief
from captionzoo.posts.checks.facts import find_facts
from captionzoo.posts.ranking import guess_voice
from captionzoo.posts.text import plain, stems
from captionzoo.posts.voices import find_voice

log = logging.getLogger(__name__)

MIN_WORDS = 10
POST_NAMES = ("post", "caption", "text", "tweet", "message")
VOICE_NAMES = ("voice", "personality")
MIN_SAMPLED = 5  # of a voice; a rarer one would shrink an even sample to nothing
MIN_BRANDS = 10  # with fewer, holding out whole brands would hold out too much
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'’-]*")
# Capitalised words in a row, unless they open a sentence.
_NAME = regex.compile(r"(?<=[\p{Ll}\d,] )(?!I\b)\p{Lu}[\w'’&-]*(?: (?:& |of )?(?!I\b)\p{Lu}[\w'’&-]*){0,3}")


@dataclass(frozen=True)
class Example:
    """A post, and the brief that should lead to it."""

    brief: Brief
    post: str
    brand: str = ""
    split: str | None = None
    picture: Path | None = None


def read_examples(
    source: Path, held_out: float, describe: Callable[[Path], str], **reading: str
) -> dict[str, list[Example]]:
    """The examples of each split. A repeated post counts once."""
    by_post = dict[str, Example]()
    dropped = Counter[str]()
    for row, folder, named_split in _rows(source, **reading):
        too_long = len(row.values["post"]) > MAX_CHARACTERS
        post = "" if too_long else plain(row.values["post"])
        if reason := "too long" if too_long else _unusable(post) or ("repeated" if post in by_post else None):
            dropped[reason] += 1
            continue
        try:
            brief = _brief(post, row.values, lambda name: describe(folder / name))  # noqa: B023
        except UserError as error:
            raise UserError(f"{row.place}: {error}") from error
        split = split_named(row.values["split"], row.place) or named_split
        picture = folder / row.values["image"] if row.values["image"] else None
        by_post[post] = Example(brief, post, row.values["brand"].casefold(), split, picture)
    left_out = "".join(f"; {count:,} {reason}" for reason, count in dropped.most_common())
    if not by_post:
        raise UserError(f"{source} holds no usable post{left_out}. A post needs {MIN_WORDS} English words or more.")
    log.info("Posts: %s kept%s.", f"{len(by_post):,}", left_out)
    return _split(_with_voices(list(by_post.values())), held_out)


def shuffled(examples: list[Example]) -> list[Example]:
    """In an order that only the posts decide."""
    return sorted(examples, key=lambda each: hashlib.sha256(each.post.encode()).digest())


def even_sample(examples: list[Example], count: int) -> list[Example]:
    """At most `count`, and as many of each voice as of any other. The voices take turns."""
    by_voice = defaultdict(list)
    for example in shuffled(examples):
        by_voice[example.brief.voice].append(example)
    enough = min(MIN_SAMPLED, max(map(len, by_voice.values()), default=0))
    if rare := [voice for voice, own in by_voice.items() if len(own) < enough]:
        log.warning("Too few posts to sample in these voices: %s.", ", ".join(rare))
    turns = zip(*(own for own in by_voice.values() if len(own) >= enough), strict=False)
    return [each for at, turn in enumerate(turns) if not at or (at + 1) * len(turn) <= count for each in turn][:count]


def gist(prose: str) -> str:
    """Stands in for the user's line: every fact, and every other word that carries meaning. So no wording is given."""
    facts = {(fact.start, fact.end): prose[fact.start : fact.end] for fact in find_facts(prose) if fact.sure}
    words = [word for word in _WORD.finditer(prose) if len(word[0]) > 2 and stems(word[0])]
    free = [word for word in words if not any(start <= word.start() < end for start, end in facts)]
    kept = facts | {word.span(): word[0].lower() for word in free[::2]}
    return ", ".join(dict.fromkeys(kept[span] for span in sorted(kept)))


def _rows(
    source: Path,
    text_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    images: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    **foreign: str,
) -> Iterator[tuple[Row, Path, str | None]]:
    for name in foreign:
        raise UsageError(f"--{name.replace('_', '-')} does not apply to a table of posts. Leave it out.")
    columns = {
        "post": Column(POST_NAMES, "--text-column", text_column),
        "voice": Column(VOICE_NAMES, "--label-column", label_column, required=False),
        "split": tables.split_column(split_column),
        "image": Column(("image", "picture", "photo", "file_name"), required=False),
        **{name: tables.optional_column(name) for name in ("about", "scene", "entities", "brand")},
    }
    for path, named_split in tables.tables_in(source).items():
        for row in read_table(path, columns, encoding=encoding, sheet=sheet):
            yield row, Path(images or path.parent), named_split


def _unusable(post: str) -> str | None:
    words = _WORD.findall(Brief().read(post).prose)
    if len(words) < MIN_WORDS:
        return f"under {MIN_WORDS} words" if words else "without words"
    return "not English" if other_language(" ".join(words), "en", "py3langid") else None


def _brief(post: str, cells: dict[str, str], describe: Callable[[str], str]) -> Brief:
    prose = Brief().read(post).prose
    about = plain(cells["about"])
    scene = plain(cells["scene"])
    names = [name.strip() for name in cells["entities"].split("|") if name.strip()]
    if not about and not scene:
        names = names or [name for name in _NAME.findall(prose) if not find_facts(name)]
        about = gist(prose)
        scene = describe(cells["image"]) if cells["image"] else ""
    mentions = tuple(dict.fromkeys(tags.mentions(post)))
    return Brief(
        about=about,
        scene=scene,
        voice=find_voice(cells["voice"]) if cells["voice"] else "",
        hashtags=tuple(dict.fromkeys(tags.hashtags(post))),
        mentions=mentions,
        accounts=mentions,  # the brand's own post shows that a writer may use them
        urls=tuple(dict.fromkeys(tags.urls(post))),
        entities=tuple(dict.fromkeys(names)),
    )


def _with_voices(examples: list[Example]) -> list[Example]:
    """Posts without a voice get the one that all such posts of their brand are nearest to."""
    unlabelled = defaultdict(list)
    for example in examples:
        if not example.brief.voice:
            unlabelled[example.brand].append(example.post)
    voices = {brand: guess_voice(posts) for brand, posts in unlabelled.items()}
    if voices:
        log.info("Posts without a voice are learned as %s.", " and ".join(sorted(set(voices.values()))))
    return [replace(each, brief=replace(each.brief, voice=each.brief.voice or voices[each.brand])) for each in examples]


def _split(examples: list[Example], held_out: float) -> dict[str, list[Example]]:
    """Splits that the table lacks are drawn from training: whole brands if there are many, or else posts."""
    free = [each for each in examples if each.split in (None, "train")]
    by_brand = len({each.brand for each in free}) >= MIN_BRANDS

    def group(example: Example) -> bytes:
        return hashlib.sha256((example.brand if by_brand else example.post).encode()).digest()

    wanted = lacking({each.split for each in examples})
    groups = sorted(set(map(group, free)))
    count = max(int(held_out * len(groups)), by_brand and held_out > 0)
    drawn = carve(groups, wanted, count)
    if by_brand and count and "test" in wanted:
        voices = defaultdict[bytes, Counter[str]](Counter)
        for each in free:
            voices[group(each)][each.brief.voice] += 1
        rest = {each: voices[each].most_common(1)[0][0] for each in groups[count:]}
        drawn = dict.fromkeys(groups[:count], "validation") | dict.fromkeys(_test_brands(rest, held_out), "test")
    by_split: dict[str, list[Example]] = {split: [] for split in SPLITS}
    for each in examples:
        by_split[drawn.get(group(each), "train") if each.split in (None, "train") else each.split].append(each)
    return by_split


def _test_brands(voices: dict[bytes, str], held_out: float) -> Iterator[bytes]:
    """A share of each voice's brands, and at least one, unless that would leave none to learn the voice from."""
    for voice in set(voices.values()):
        brands = [brand for brand in voices if voices[brand] == voice]
        yield from brands[1 : 1 + max(round(held_out * len(brands)), 1)]
