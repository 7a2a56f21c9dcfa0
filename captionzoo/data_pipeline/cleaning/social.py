"""Strips a scraped post down to its sentences."""

import unicodedata
from collections.abc import Callable, Sequence

import ftfy
import regex

MAX_TAGS_IN_A_SENTENCE = 3

# The word that leads to a link or a handle ("RT @ana:", "recipe at https://...") would dangle without it.
_LEAD_IN = r"(?:(?:\b(?:rt|via|by|with|from|for|at|on|to|cc|ft|feat|pc|repost|credit|photo)\b|\bw/)[.:]? ?)?"
_LINK = regex.compile(
    rf"(?i){_LEAD_IN}(?:https?:\S*|\bwww\.\S+|(?<!\w)link(?: is)? in (?:my |our |the )?bio\b"
    r"|(?<![\w@.-])\w[\w.-]*\.(?:(?:com|org|net|edu|gov|co\.uk)\b(?![\w.-]*@)(?:/\S*)?|[a-z]{2,4}/\S+))"
)
_HAS_LINK = regex.compile(r"(?i)https?:|\.[a-z\d]| bio")
_ADDRESS = r"(?:(?<![\w.+-])[\w.+-]++@\w[\w-]*+\.\w[\w.-]*+|[@＠]\w++(?:\.\w++)*+(?:['’]s\b)?)"
_HANDLES = regex.compile(rf"(?i){_LEAD_IN}{_ADDRESS}(?:(?:,| and| &)? ?{_ADDRESS})*+:?")
_TAG = regex.compile(r"[#＃]((?!\d\d?\b)\w++)")  # "#1 fan" has no tag
_TAG_RUN = regex.compile(rf"(?:{_TAG.pattern} ?)++")
_ONE_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\d+")
_WORD_BEFORE = regex.compile(r"(?r)\w $")
_NEEDS_A_NOUN = regex.compile(
    r"(?ir)\b(?:an?|the|my|our|your|his|their|own|on|of|in|at|for|from|with|and|to|is|it['’]s|are|very) $"
)
_EMOJI = regex.compile(
    r"[\d#*]\ufe0f?\u20e3|[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]"
    r"[\u200d\ufe0e\ufe0f\U000e0020-\U000e007f]*"
    r"|(?<!\S)(?:</?3+|[xX]D+)(?!\w)|[:;=]-?[()*]+(?!\w)|(?<!\w)[:;]-?[DPpOo/](?![\w/])|(?<!\S)\(:"
)
_SYMBOLS = regex.compile(
    r"""(?V1)
    [[\p{So}\p{Sk}\p{Sm}\p{Po}\p{Pc}\p{Co}\p{Cc}\p{Cf}\p{Me}\ufe0e\ufe0f]
        --[\n.,:;!?'"%&/+…¿¡°。、！？，،؟।\u200c\u200d\#@＃＠]--\p{Extended_Pictographic}--\p{Regional_Indicator}--\p{Emoji_Modifier}]
    (?<![\p{Extended_Pictographic}\d\#*][\ufe0e\ufe0f]?[\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f]+)
    | [\#@＃＠](?!\w) | [©®™] | (?<!\S)[\p{M}\u200c\u200d]+
    """,
    regex.VERBOSE,
)
_SPACED_LETTERS = regex.compile(r"(?<![\w'’.&/-])\p{LC}(?: \p{LC}){2,}(?![\w'’&/-])")
_CHAT_LETTERS = set("aiurxy ")  # "u r a" is three words
_UNMARKED_SENTENCE_END = regex.compile(r"(?<=\w)[^\S\n]*+\n\s*+(?=\p{Lu})")
_LEFTOVERS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\( ?[\p{P} ]{0,4}\)|\[ ?\]|“ ?”|(?<!\S)\" ?\"(?!\S)", " "),  # brackets and quotes around nothing
        (r"(?<=\S) \?+(?!\S)", ""),  # an emoji that an old encoding turned into question marks
        (r"(?<=[.,:;!?])(?: [-–—.,:;!/+]+(?!\S))+", ""),
        (r"(?<=\w) (?=[.,:;!]+(?!\w))", ""),
        (r"[,:;](?=[.!?])", ""),
        (r"([!?])[!?]+", r"\1"),
        (r"\.{4,}", "..."),
        (r"^(?:[-–—.,:;!?/&+)] ?)++(?<!^[-.+](?=\d))|(?<![-–—,:;/&( ])[-–—,:;/&( ]++$", ""),
    )
]


def _strip_hashtags(text: str) -> str:
    """A tag that serves as a word of the sentence ("a walk in the #rain") loses only its sign."""

    def words_kept(run: regex.Match) -> str:
        tags, following = _TAG.findall(run[0]), text[run.end() : run.end() + 1]
        follows_word = _WORD_BEFORE.match(text, 0, run.start())
        goes_on = following.islower() or (follows_word and (following.isalpha() or following in set(",.!?&")))
        if len(tags) > MAX_TAGS_IN_A_SENTENCE:
            return " "
        words = [tag for tag in tags if goes_on and _ONE_WORD.fullmatch(tag)]
        if not words and _NEEDS_A_NOUN.match(text, 0, run.start()):
            words = _ONE_WORD.findall(tags[0])
        return f" {' '.join(words)} "

    return _TAG_RUN.sub(words_kept, text) if "#" in text or "＃" in text else text


def _strip_symbols(text: str) -> str:
    """Styled letters (script, bold, full-width) become plain ones."""
    return unicodedata.normalize("NFKC", _SYMBOLS.sub(" ", text.replace(" @ ", " at ")))


def _join_spaced_letters(text: str) -> str:
    return _SPACED_LETTERS.sub(
        lambda run: run[0] if set(run[0].lower()) <= _CHAT_LETTERS else run[0].replace(" ", ""), text
    )


# In this order: links hold # and @, and a wider gap between spaced words is lost once other steps leave gaps too.
STRIPPERS: dict[str, Callable[[str], str]] = {
    "spacing": _join_spaced_letters,
    "links": lambda text: _LINK.sub(" ", text) if _HAS_LINK.search(text) else text,
    "handles": lambda text: _HANDLES.sub(" ", text) if "@" in text or "＠" in text else text,
    "hashtags": _strip_hashtags,
    "emoji": lambda text: _EMOJI.sub(" ", text),
    "symbols": _strip_symbols,
}


def strip_once(text: str, steps: Sequence[str]) -> str:
    """One pass. What it removes can bring new matches together, so the caller repeats it until nothing changes."""
    text = ftfy.fix_encoding(ftfy.fixes.unescape_html(text))
    for step, strip in STRIPPERS.items():
        if step in steps:
            text = strip(text)
    if "symbols" in steps:
        text = " ".join(_UNMARKED_SENTENCE_END.sub(". ", text).split())
        for leftover, replacement in _LEFTOVERS:
            text = leftover.sub(replacement, text)
    return text
