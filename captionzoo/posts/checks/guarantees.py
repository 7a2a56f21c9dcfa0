"""What holds for every post, whichever writer drafted it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.fidelity import fact_faults
from captionzoo.posts.checks.mending import closes, mend, spare_emoji, unwrap
from captionzoo.posts.checks.wording import wording_faults
from captionzoo.posts.tags import HANDLE, LINK, tag_key
from captionzoo.posts.text import SENTENCE_END, is_within, plain, stems

MAX_DRAFT_CHARACTERS = 10_000
_POINTS_TO_A_LINK = regex.compile(
    r"(?i)\b(?:details(?: are)?|more|click|tap|apply|book) here\b|\blink in (?:\w+ )?(?:bio|profile|comments)\b"
)
_AS_OUR_OWN = regex.compile(
    r"(?i)(?<=\b(?:(?:us|we['’]re|we are|here)(?: \w+)? (?:at|on)|(?:find|follow|visit|tag|message|contact|dm) us"
    r"|follow(?: along)?(?: with| at| on)?|our (?:account|page|profile|team)(?: at)?)[:,]? )"
)
_LEFT_FROM_THE_PROMPT = regex.compile(
    r"(?im)\[[^\]\n]*\]|\{[^}\n]*\}|<[^<>\s][^<>\n]*>|\ufffd|\ufffc|\bas an ai\b|\blanguage model\b"
    r"|\bI(?: a|['’])m (?:sorry, but|unable)\b|\bI (?:cannot|can['’]t) (?:help|assist|write|create)\b"
    r"|(?:^|\. )(?:hashtags?|mentions?|handles?|urls?|entit(?:y|ies)|voice|tone|traits|brief|scene|platform):"
)


def finish(draft: str, brief: Brief) -> str:
    """Mends what is safe to mend. The result may still have faults."""
    draft = unwrap(draft[:MAX_DRAFT_CHARACTERS])
    post = mend(draft, brief)
    if brief.platform.fits(post):
        return post
    for end in reversed(list(SENTENCE_END.finditer(draft, 0, 2 * brief.platform.limit))):
        start = draft[: end.end()]
        if not overflows(brief) and _shared_words(start, brief) != _shared_words(draft, brief):
            break  # only sentences that add nothing from the line may go
        if brief.platform.fits(shorter := mend(start, brief)):
            return shorter
    return post


def faults(post: str, brief: Brief) -> list[str]:
    """Each completes the sentence "The post ...". These checks need no model."""
    found = [
        *_form_faults(post, brief),
        *_mention_faults(post, brief),
        *fact_faults(post, brief, may_drop=overflows(brief)),
        *wording_faults(post, brief),
        *_sense_faults(post, brief),
    ]
    return list(dict.fromkeys(found))


def overflows(brief: Brief) -> bool:
    """Whether the line with its tags is too long for the platform, so that a post may leave facts out."""
    return not brief.platform.fits(mend(brief.about, brief, forcibly=True))


def last_resort(brief: Brief) -> str:
    """The user's own line, or else the description, with all that is required, and shortened if it must be."""
    line = plain(brief.about if has_words(brief) or not brief.scene else brief.scene)
    post = mend(line, brief, forcibly=True)
    if not brief.platform.fits(post):
        post = _shortened(line, brief)
    return brief.bare if any(_form_faults(post, brief)) else post


def has_words(brief: Brief) -> bool:
    """Whether the line holds anything beside tags."""
    return bool(regex.search(r"[\p{L}\p{N}\p{Extended_Pictographic}]", brief.read(brief.about).prose))


def _shortened(line: str, brief: Brief) -> str:
    def longest(ends: list[int], mark: str) -> tuple[int, str]:
        def cut(end: int) -> str:
            return mend(line[:end].rstrip(" ,;:") + mark, brief, forcibly=True)

        fitting = bisect_left(ends, True, key=lambda end: not brief.platform.fits(cut(end)))
        return (ends[fitting - 1], cut(ends[fitting - 1])) if fitting else (0, brief.bare)

    at_sentence = longest([end.end() for end in SENTENCE_END.finditer(line)], "")
    at_word = longest([gap.start() for gap in regex.finditer(r"\s+", line)], " …")
    if not at_word[0] and not brief.read(line).prose.isascii():
        at_word = longest([letter.end() for letter in regex.finditer(r"\X", line)], " …")
    # Half a sentence can mislead ("free coffee [until noon]"), so a whole one is worth some room.
    return at_sentence[1] if 2 * at_sentence[0] >= at_word[0] else at_word[1]


def _form_faults(post: str, brief: Brief) -> Iterator[str]:
    reading = brief.read(post)
    counts = Counter(tag.text for tag in reading.tags)
    for required in brief.tags:
        if counts[required] != 1:
            yield f"repeats {required}" if counts[required] else f"lacks {required}"
    for tag in reading.tags:
        if tag.text not in brief.tags:
            yield f"invents the {tag.kind} {tag.text}"
        elif tag.kind == LINK and post[tag.end : tag.end + 1].strip() and not is_within(tag[:2], reading.entities):
            yield f"has something stuck to {tag.text}"
    yield from (f'lacks "{name}"' for name in brief.missing_entities(post))
    platform = brief.platform
    if not platform.fits(post):
        yield f"counts {platform.length(post):,} {platform.unit}, and {platform.name} takes {platform.limit:,}"


def _mention_faults(post: str, brief: Brief) -> Iterator[str]:
    """Nothing says who a handle is but the line and the profile."""
    reading = brief.read(post)
    own = set(map(tag_key, brief.accounts))
    own |= {tag.key for tag in brief.read(brief.about).tags if _AS_OUR_OWN.match(brief.about, tag.start)}
    known = brief.known_mentions
    for tag in reading.tags:
        if tag.kind != HANDLE or tag.key in own or is_within(tag[:2], reading.entities):
            continue
        if _AS_OUR_OWN.match(post, tag.start):
            yield f"presents {tag.text} as the brand's own account"
        elif tag.text in brief.mentions and tag.text not in known and not closes(tag, reading.prose):
            yield f"gives {tag.text} a part that the line does not"


def _sense_faults(post: str, brief: Brief) -> Iterator[str]:
    prose = brief.read(post).prose
    typed = "\n".join([brief.about, *brief.entities])
    if spare_emoji(post, brief):
        yield "has more emoji than the brand allows"
    if not stems(prose):
        yield "has no words"
    elif any(map(str.isascii, stems(brief.read(brief.about).prose))) and not _shared_words(post, brief):
        yield "says nothing that the line says"
    for found in _LEFT_FROM_THE_PROMPT.finditer(post):
        if found[0].removeprefix(". ") not in typed:
            yield f'holds "{found[0]}", which is not meant for readers'
    if regex.search(r"[:,](?:\s+[#\p{Extended_Pictographic}]\S*)*$", post):
        yield "breaks off"
    if not brief.urls and _POINTS_TO_A_LINK.search(post) and not _POINTS_TO_A_LINK.search(typed):
        yield "points to a link that is not there"


def _shared_words(post: str, brief: Brief) -> set[str]:
    return set(stems(brief.read(post).prose)) & set(stems(brief.read(brief.about).prose))
