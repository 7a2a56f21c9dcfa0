"""Words that a post must not use: unsupported claims, offensive and banned words, and the name of its voice."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

import regex
from glin_profanity.data.dictionary import dictionary

from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.fidelity import hashtag_words
from captionzoo.posts.text import is_within, whole

_VOICE_NAMES = {
    "sincerity": "sincer",
    "excitement": "excit",
    "competence": "competen",
    "sophistication": "sophisticat",
    "ruggedness": "rugged",
}
# The library lists these, but in a brand's post they nearly always mean what they say.
_INNOCENT = {
    *("big black", "cornhole", "domination", "escort", "girl on", "hard core", "hardcore", "hoe", "how to kill"),
    *("jelly donut", "nude", "scat", "shrimping", "snatch", "snowballing", "strap on", "taste my", "tied up"),
    *("tight white", "tongue in a", "twinkie", "xx", "butt", "bareback", "poof", "pegging", "spunk"),
}
_ALSO_OFFENSIVE = {
    *("arse", "chink", "crap", "crappy", "damn", "dickhead", "dyke", "fag", "goddamn", "gook", "idiot", "moron"),
    *("nazi", "piss", "prick", "spastic", "stupid", "wanker", "whore"),
}


def _any_of(phrases: Sequence[str], endings: str) -> regex.Pattern:
    words = "|".join("[- ]".join(map(regex.escape, phrase.split())) for phrase in phrases)
    return regex.compile(whole(f"(?P<what>{words or '(?!)'})(?:{endings})?"), regex.IGNORECASE)


@cache
def _offensive() -> regex.Pattern:
    listed = {*dictionary.get_words("english"), *_ALSO_OFFENSIVE} - _INNOCENT
    compounds = r"\b(?P<what>\w*(?:fuck|shit(?!ake)|bitch)\w*|\p{L}+\*+\p{L}+)"
    return regex.compile(f"{_any_of(sorted(listed), 's').pattern}|{compounds}", regex.IGNORECASE)


@cache
def _claims() -> list[tuple[regex.Pattern, regex.Pattern]]:
    """Each claim, and what supports it."""

    def compiled(*patterns: str) -> regex.Pattern:
        return regex.compile(whole("|".join(filter(None, patterns)).replace(" ", r"[\s-]")), regex.IGNORECASE)

    lines = files(__package__).joinpath("claims.txt").read_text(encoding="utf-8").splitlines()
    parts = [line.partition(" <= ") for line in lines if line and not line.startswith("#")]
    return [(compiled(claim), compiled(claim, support)) for claim, _, support in parts]


def wording_faults(post: str, brief: Brief) -> Iterator[str]:
    """What the line itself says is allowed, unless the profile bans it."""
    reading = brief.read(post)
    typed = f"{brief.read(brief.about).prose}\n{hashtag_words(brief)}"

    def unsupported(pattern: regex.Pattern, support: regex.Pattern, source: str) -> Iterator[str]:
        for found in pattern.finditer(reading.prose):
            in_brief = _subject(found) in map(_subject, support.finditer(source))
            if not in_brief and not is_within(found.span(), reading.entities):
                yield found[0]

    for claim, support in _claims():
        for words in unsupported(claim, support, f"{typed}\n{brief.scene}"):
            yield f'claims "{words}", which the brief does not say'
    yield from (f'uses the offensive word "{word}"' for word in unsupported(_offensive(), _offensive(), typed))
    banned = _any_of(brief.banned, "s|es|d|ed|ing|ly")
    yield from (f'uses the banned word "{word}"' for word in unsupported(banned, banned, ""))
    if brief.voice in _VOICE_NAMES:
        name = regex.compile(rf"\b(?:in|un|over)?{_VOICE_NAMES[brief.voice]}\w*", regex.IGNORECASE)
        yield from (f'names its voice with "{word}"' for word in unsupported(name, name, typed))


def _subject(found: regex.Match) -> str:
    return (found.groupdict().get("what") or "").casefold()
