"""Plain text from what people paste and models write, and the ways that words and emoji are found in it."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import emoji
import ftfy
import regex
import Stemmer

from captionzoo.posts.tags import TYPED_LINK

Span = tuple[int, int]

_BLOCKS = "p|br|div|li|ul|ol|h[1-6]|hr|table|tbody|thead|tr|td|th|blockquote|section|article|pre|html|head|body"
_INLINE = "a|b|i|u|s|em|strong|span|font|small|sub|sup|mark|code|del|ins|img|meta|o:p|wbr"
_MARKUP = [
    (regex.compile(pattern, regex.IGNORECASE | regex.DOTALL), replacement)
    for pattern, replacement in (
        (r"<!--.*?-->|<(script|style)\b.*?</\1>", ""),
        (r"""<a\s[^<>]*?href=["']?(https?://[^\s"'<>]+)[^<>]*>(?:\1|(.*?))</a>""", r"\2 \1 "),
        (rf"</?(?:{_BLOCKS})(?:\s[^<>]*=[^<>]*)?\s*/?>", " "),
        (rf"</?(?:{_INLINE})(?:\s[^<>]*=[^<>]*)?\s*/?>", ""),
        (r"[\u200b\u00ad\u2060\u202a-\u202e\u2066-\u2069]", ""),  # invisible, and they split tags
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
        (r"\n{3,}", "\n\n"),
    )
]
_REPAIRS = ftfy.TextFixerConfig(
    unescape_html=True, uncurl_quotes=False, fix_character_width=False, fix_latin_ligatures=False, normalization=None
)
_LINK_OR_WORD = regex.compile(rf"{TYPED_LINK.pattern}|(?P<word>(?:(?!https?://)\S)+)")
SENTENCE_END = regex.compile(
    r"(?<!\b(?:\p{L}|Mrs?|Ms|Dr|St|Mk|No|Ltd|Co|Inc|vs))[.!?…]+[\"”)]?(?= \P{Ll})|[。！？]|(?=\n)"
)

_FUNCTION_WORDS = frozenset(
    regex.split(
        r"\s+",
        """a an the my your our their its his her this that these those each every all any some and or but so if when
        as than of to for with at from in into on by about over up out off am is are was were be been have has had do
        does did will would can could i we you they he she it us me them here there now just very too also not no
        s t d ll re ve m""",
    )
)


class Word(NamedTuple):
    """Where a word stands, and its stem."""

    start: int
    end: int
    stem: str


def plain(text: str) -> str:
    """Without HTML, control characters, mojibake or odd spaces. Links keep their bytes; the rest is in NFC."""
    before = None
    while text != before:  # what one step removes can complete a match for another
        before = text
        text = ftfy.fix_text(text, _REPAIRS)
        for pattern, replacement in _MARKUP:
            text = pattern.sub(replacement, text)
        text = _LINK_OR_WORD.sub(lambda found: unicodedata.normalize("NFC", found["word"] or "") or found[0], text)
    return text.strip()


def emoji_spans(text: str) -> list[Span]:
    """Without ©, ® and ™."""
    found = [] if text.isascii() else emoji.emoji_list(text)
    return [(each["match_start"], each["match_end"]) for each in found if each["emoji"] not in "©®™"]


def whole(pattern: str) -> str:
    """Matches only as whole words. Scripts without spaces have no word edges to look for."""
    letter = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u200d\ufe0f]]"
    return rf"(?V1)(?<!{letter})(?:{pattern})(?!{letter})"


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """The same for "closed" and "closing"."""
    return Stemmer.Stemmer("english").stemWord(word.casefold())  # threads cannot share a stemmer


def content_words(text: str) -> list[Word]:
    """The words that carry meaning, in order."""
    found = regex.finditer(r"\p{L}[\p{L}\p{M}]*", text)
    return [
        Word(word.start(), word.end(), stem(word[0])) for word in found if word[0].casefold() not in _FUNCTION_WORDS
    ]


def stems(text: str) -> list[str]:
    """Of the words that carry meaning, in order."""
    return [word.stem for word in content_words(text)]


def sentences(text: str) -> list[str]:
    """Without empty ones, and without the space around each."""
    ends = [0, *(end.end() for end in SENTENCE_END.finditer(text)), len(text)]
    return [sentence for start, end in pairwise(ends) if (sentence := text[start:end].strip())]


def is_within(span: Span, others: Iterable[Span]) -> bool:
    """Whether one of the others holds the span whole."""
    return any(start <= span[0] and span[1] <= end for start, end in others)


def replace_spans(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Each replacement is a start, an end and a text; none may overlap."""
    for start, end, replacement in sorted(replacements, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
