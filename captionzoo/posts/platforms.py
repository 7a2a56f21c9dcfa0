"""Each platform's limits and its way of counting. A brand profile may override the limits."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import regex

from captionzoo.errors import unknown_name
from captionzoo.posts.tags import find_links
from captionzoo.posts.text import emoji_spans, replace_spans

X_LINK_LENGTH = 23
_X_COUNTS_TWICE = regex.compile(r"[^\x00-\u10ff\u2000-\u200d\u2010-\u201f\u2032-\u2037]")


def _weighted(text: str) -> int:
    text = unicodedata.normalize("NFC", text)
    text = replace_spans(text, [(link.start, link.end, "-" * X_LINK_LENGTH) for link in find_links(text)])
    text = replace_spans(text, [(*span, "--") for span in emoji_spans(text)])
    return len(text) + len(_X_COUNTS_TWICE.findall(text))


def _emoji_as_bytes(text: str) -> int:
    return len(text) + sum(len(text[start:end].encode()) - (end - start) for start, end in emoji_spans(text))


COUNTERS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "weighted characters": _weighted,
    "UTF-16 units": lambda text: len(text.encode("utf-16-le", "surrogatepass")) // 2,
    "characters, with emoji as bytes": _emoji_as_bytes,
    "graphemes": lambda text: len(regex.findall(r"\X", text)),
}


@dataclass(frozen=True)
class Platform:
    """Where a post goes, with the limits there."""

    name: str
    limit: int
    unit: str = "characters"  # a key of COUNTERS
    max_hashtags: int | None = None
    max_mentions: int | None = None
    max_links: int | None = None
    spaced_tags: bool = False  # a tag must follow a space, and a hashtag runs to the next one
    handle_marks: str = "."  # allowed inside a handle, beside letters, digits and "_"
    usual_handle: str = ".+"  # a pattern; any other handle gets a warning

    def length(self, text: str) -> int:
        """In the platform's own unit."""
        return COUNTERS[self.unit](text)

    def fits(self, text: str) -> bool:
        """Whether the text is within the limit."""
        return self.length(text) <= self.limit


PLATFORMS = {
    "instagram": Platform("Instagram", 2200, max_hashtags=5, max_mentions=20, usual_handle=".{1,30}"),
    "x": Platform("X", 280, "weighted characters", handle_marks="", usual_handle=".{1,15}"),
    "linkedin": Platform("LinkedIn", 3000, handle_marks=".-"),
    "tiktok": Platform("TikTok", 2200, "UTF-16 units", max_hashtags=5, usual_handle=".{1,24}"),
    "threads": Platform(
        "Threads", 500, "characters, with emoji as bytes", max_hashtags=1, max_links=5, usual_handle=".{1,30}"
    ),
    "bluesky": Platform("Bluesky", 300, "graphemes", spaced_tags=True, handle_marks=".-", usual_handle=r"[^_]+\.[^_]+"),
}
DEFAULT_PLATFORM = "instagram"


def platform_key(name: str) -> str:
    """The key in PLATFORMS for a name as people type it."""
    key = regex.sub(r"\s", "", name.lower())
    key = {"twitter": "x"}.get(key, key)
    if key not in PLATFORMS:
        raise unknown_name("platform", name, PLATFORMS)
    return key
