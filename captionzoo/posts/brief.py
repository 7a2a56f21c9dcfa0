"""What a post must say, and how it is made from what people type."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import regex

from captionzoo.errors import UsageError, UserError
from captionzoo.inference.grave_news import grave_news
from captionzoo.posts import tags
from captionzoo.posts.platforms import DEFAULT_PLATFORM, PLATFORMS, Platform
from captionzoo.posts.profile import Profile, find_profile
from captionzoo.posts.tags import HANDLE, HASHTAG, LINK, Tag, find_tags, tag_key
from captionzoo.posts.text import Span, is_within, plain, replace_spans, whole
from captionzoo.posts.voices import NOTICE, VOICES, find_voice

MAX_CHARACTERS = 5000  # of the line, and of each list
Values = str | Iterable[str] | None
_TAG_MASK = "\ufffc"


class Reading(NamedTuple):
    """A text as a brief sees it."""

    tags: list[Tag]
    prose: str  # the text with its tags masked, so that positions hold
    entities: dict[Span, str]  # where they stand, in any case


@dataclass(frozen=True)
class Brief:
    """What a post must say, in which voice and for which platform."""

    about: str = ""  # the user's line; its facts must be kept
    scene: str = ""  # the picture's description; its facts may be used
    voice: str = ""  # a key of VOICES, or "" for a brand with only traits of its own
    traits: tuple[str, ...] = ()  # by default the voice's
    hashtags: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()  # the brand's own handles
    urls: tuple[str, ...] = ()
    entities: tuple[str, ...] = ()
    platform: Platform = PLATFORMS[DEFAULT_PLATFORM]
    banned: tuple[str, ...] = ()
    emoji: str = "any"  # a key of EMOJI_ALLOWED
    examples: tuple[str, ...] = ()
    is_grave: bool = False
    warnings: tuple[str, ...] = ()  # about what was typed

    def __post_init__(self) -> None:
        object.__setattr__(self, "traits", self.traits or VOICES.get(self.voice, ()))

    @property
    def tags(self) -> tuple[str, ...]:
        """In the order that they are added to a post."""
        return (*self.urls, *self.mentions, *self.hashtags)

    @property
    def bare(self) -> str:
        """The shortest text that holds all that is required."""
        names = [name for name in self.entities if not any(_holds(other, name) for other in self.entities)]
        return " ".join([" | ".join(names), *self.missing_tags(" | ".join(names))]).strip()

    @property
    def known_mentions(self) -> tuple[str, ...]:
        """Those of which a post can say something: the brand's own, and those that the line gives a part."""
        known = {*map(tag_key, self.accounts), *(tag.key for tag in self.read(self.about).tags)}
        return tuple(mention for mention in self.mentions if tag_key(mention) in known)

    def read(self, text: str) -> Reading:
        """What looks like a tag inside an entity ("Booking.com") is none, and no entity hides inside a tag."""
        found = find_tags(text, "." + self.platform.handle_marks, self.urls)
        entities = {
            match.span(): name
            for name in self.entities
            for match in regex.finditer(whole(_any_spelling(name)), text, regex.IGNORECASE)
            if not any(tag.start < edge < tag.end for tag in found for edge in match.span())
        }
        required = set(map(tag_key, self.tags))
        found = [tag for tag in found if tag.key in required or not is_within(tag[:2], entities)]
        prose = replace_spans(text, [(tag.start, tag.end, _TAG_MASK * len(tag.text)) for tag in found])
        return Reading(found, prose, entities)

    def missing_tags(self, text: str) -> list[str]:
        """The required ones that the text lacks."""
        present = {tag.key for tag in self.read(text).tags}
        return [tag for tag in self.tags if tag_key(tag) not in present]

    def missing_entities(self, text: str) -> list[str]:
        """Those that do not stand in the text word for word."""
        present = {text[start:end] for start, end in self.read(text).entities}
        return [name for name in self.entities if name not in present]


def make_brief(
    about: str | None = None,
    voice: str | None = None,
    hashtags: Values = None,
    mentions: Values = None,
    urls: Values = None,
    entities: Values = None,
    platform: str | Platform | None = None,
    brand: str | Path | Profile | None = None,
    keep_voice: bool = False,
) -> Brief:
    """Tags may lack their sigils and come several to a string. What is given here wins over the brand's profile.

    Grave news gets the notice voice and no standing tags, unless `keep_voice` insists on both.
    """
    profile = find_profile(brand)
    voice = find_voice(voice) if voice and voice.strip() else profile.voice
    line = " ".join(_cleaned("line", about))
    warnings: tuple[str, ...] = ()
    if (grave := grave_news(line)) and not keep_voice:
        warnings = _grave_warnings(grave, voice, profile)
        voice = NOTICE
        profile = replace(profile, hashtags=(), mentions=(), urls=())
    if not voice and not profile.traits:
        raise UsageError(f"Choose a voice, or a brand profile that has one. The voices are: {', '.join(VOICES)}.")
    brief = Brief(
        about=line,
        voice=voice,
        traits=profile.traits if voice == profile.voice else (),
        entities=tuple(dict.fromkeys(" ".join(name.split()) for name in _cleaned("list of entities", entities))),
        platform=platform if isinstance(platform, Platform) else profile.find_platform(platform),
        accounts=tuple("@" + plain(handle).lstrip("@＠") for handle in profile.accounts),
        banned=tuple(filter(None, map(plain, profile.banned))),
        emoji="none" if voice == NOTICE else profile.emoji,
        examples=() if voice == NOTICE else profile.examples,
        is_grave=bool(grave),
        warnings=warnings,
    )
    brief = _with_tags(
        _with_whole_hashtags(brief),
        {
            HASHTAG: _cleaned("list of hashtags", hashtags),
            HANDLE: _cleaned("list of handles", mentions),
            LINK: _cleaned("list of links", urls),
        },
        {HASHTAG: profile.hashtags, HANDLE: profile.mentions, LINK: profile.urls},
    )
    _check_room(brief)
    return brief


def _grave_warnings(kind: str, voice: str, profile: Profile) -> tuple[str, ...]:
    effects = ["is in the notice voice"] if voice != NOTICE else []
    effects += ["has none of the profile's standing tags"] if profile.hashtags + profile.mentions + profile.urls else []
    warning = f"The line reads as news of {kind}, so the post {' and '.join(effects)}. To insist, use --keep-voice."
    return (warning,) if effects else ()


def _with_whole_hashtags(brief: Brief) -> Brief:
    """Mends the line's hashtags, where a platform would cut them short."""
    line = tags.part_hashtags(brief.about)
    broken = [
        (tag.start, rest.end())
        for tag in brief.read(line).tags
        if tag.kind == HASHTAG and (rest := tags.BROKEN_WORD.match(line, tag.end))
    ]
    return replace(
        brief,
        about=replace_spans(line, [(start, end, tags.closed_up(line[start:end])) for start, end in broken]),
        warnings=(*brief.warnings, *(_closed_up_warning(line[start:end]) for start, end in broken)),
    )


def _closed_up_warning(typed: str) -> str:
    tag = "#" + tags.closed_up(typed).lstrip("#＃")
    hint = " Part several with commas." if " " in typed else ""
    return f'A hashtag ends at a space or a mark, so "{typed}" became {tag}.{hint}'


def _cleaned(what: str, values: Values) -> list[str]:
    texts = [values] if isinstance(values, str) else list(values or ())
    if (length := sum(map(len, texts))) > MAX_CHARACTERS:
        raise UserError(f"The {what} is too long: {length:,} characters. Shorten it to {MAX_CHARACTERS:,}.")
    return [text for text in map(plain, texts) if text]


def _with_tags(brief: Brief, typed: dict[str, list[str]], standing: dict[str, tuple[str, ...]]) -> Brief:
    warnings = list(brief.warnings)
    parsers: dict[str, Callable[[str], list[str]]] = {
        HASHTAG: lambda value: _parse_hashtags(value, warnings),
        HANDLE: lambda value: _parse_handles(value, brief.platform, warnings),
        LINK: _parse_links,
    }
    links = tuple(link for value in typed[LINK] for link in _parse_links(value))
    in_line = replace(brief, urls=links).read(brief.about).tags
    found = {}
    for kind, parse in parsers.items():
        values = [*typed[kind], *(tag.text for tag in in_line if tag.kind == kind), *map(plain, standing[kind])]
        spellings: dict[str, str] = {}
        for tag in (tag for value in values for tag in parse(value)):
            spellings.setdefault(tag_key(tag), tag)
        found[kind] = tuple(spellings.values())
    return replace(
        brief,
        hashtags=found[HASHTAG],
        mentions=found[HANDLE],
        urls=found[LINK],
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _parse_hashtags(value: str, warnings: list[str]) -> list[str]:
    parsed = []
    for words in filter(None, map(str.strip, regex.split(r"[#＃,;，、\n]", value))):
        tag = "#" + tags.closed_up(words)
        if tags.hashtags(tag) != [tag]:
            raise UserError(
                f'"{tag}" cannot be a hashtag, which needs a letter and takes only letters, digits and "_".'
            )
        if tag[1:] != words:
            warnings.append(_closed_up_warning(words))
        parsed.append(tag)
    return parsed


def _parse_handles(value: str, platform: Platform, warnings: list[str]) -> list[str]:
    parsed = []
    for piece in filter(None, map(str.strip, regex.split(r"[,;\n]| (?=[@＠])", value))):
        handle = "@" + piece.lstrip("@＠")
        if not regex.fullmatch(tags.handle_pattern(platform.handle_marks), handle):
            marks = " ".join("_" + platform.handle_marks)
            raise UserError(
                f'"{piece}" cannot be a handle on {platform.name}, which takes the letters A to Z, digits and {marks}'
            )
        if not regex.fullmatch(platform.usual_handle, handle[1:]):
            warnings.append(f"{handle} does not look like a handle on {platform.name}. Check that it exists.")
        parsed.append(handle)
    return parsed


def _parse_links(value: str) -> list[str]:
    links = regex.split(r"[,;]?\s+|[,;](?=https?://)(?<![?=].*)", value)
    for link in links:
        if not regex.match(r"(?i)https?://\w[^<>]*$", link) and tags.urls(link) != [link]:
            raise UserError(f'"{link}" is not a link. Give the whole address, from https://, with %20 for a space.')
    return links


def _check_room(brief: Brief) -> None:
    platform = brief.platform
    for what, given, most in (
        ("hashtags", brief.hashtags, platform.max_hashtags),
        ("handles", brief.mentions, platform.max_mentions),
        ("links", brief.urls, platform.max_links),
    ):
        if most is not None and len(given) > most:
            raise UserError(
                f"Too many {what}: {platform.name} takes {most}, and the brief has {len(given)}. "
                "Leave some out, or change the limit in a brand profile."
            )
    if not platform.fits("… " + brief.bare):
        raise UserError(
            f"Too long for {platform.name}, which takes {platform.limit:,} {platform.unit}: the tags, links and "
            f"entities alone count {platform.length(brief.bare):,}. Leave some out, or use a shorter link."
        )
    if sorted(tag.text for tag in brief.read(brief.bare).tags) != sorted(brief.tags):
        raise UserError("An entity repeats or respells a tag, which can stand only once. Give it as one or the other.")


def _holds(longer: str, name: str) -> bool:
    return longer != name and not Brief(entities=(name,)).missing_entities(longer)


def _any_spelling(name: str) -> str:
    """Models drop accents and curl apostrophes."""
    return "".join(
        "['’]"
        if letter in "'’"
        else f"[{letter}{unicodedata.normalize('NFD', letter)[0]}]"
        if letter.isalpha()
        else regex.escape(letter)
        for letter in name
    )
