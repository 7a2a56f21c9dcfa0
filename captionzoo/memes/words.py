"""How the meme captioner splits, sees and joins English words.

Every rule is a pattern that `regex` and RE2 read alike, so that an exported model applies the very same ones.
"""

from collections.abc import Iterable
from functools import lru_cache

import regex

Rules = Iterable[tuple[str, str]]

DETERMINERS = "a an the my your our their its every each some any another"
LINKS = "and or but so because if when whenever while until unless although though than as since whether"
PREPOSITIONS = "of to for with at from into onto about by in on without"
AUXILIARIES = "am is are was were be been being have has had do does did will would can could should may might must"
PRONOUNS = (
    "i me you we us he him his she her it they them this that these those there who what which why how where mine "
    "yours myself yourself i'm i've i'd i'll im ive you're you've you'd you'll we're we've it's that's there's he's "
    "she's they're u"
)
FILLERS = "just really very too also even now then still ever all quite please oh again today"
FUNCTION_WORDS = frozenset(f"{DETERMINERS} {LINKS} {PREPOSITIONS} {AUXILIARIES} {PRONOUNS} {FILLERS}".split())

NEGATION = (
    r"(?i:not|no|never|nobody|nothing|none|cannot|hardly|rarely|barely|without|.+n't"
    r"|(do|does|did|is|are|was|were|has|have|had|ca|wo|could|would|should)nt)"
)
PAST = (
    r"(?i:.+[^e]ed|ate|became|began|bent|bit|blew|bought|broke|brought|built|burnt|came|caught|chose|did|drank|drew"
    r"|drove|dug|fed|fell|felt|flew|forgot|fought|found|froze|gave|got|grew|had|heard|held|hid|hung|kept|knew|led"
    r"|left|lent|lost|made|meant|met|overslept|paid|ran|rang|rode|said|sang|sank|sat|saw|sent|shook|shot|shrank|slept"
    r"|sold|spent|spoke|stole|stood|stuck|stung|swam|taught|thought|threw|told|took|tore|understood|went|woke|won"
    r"|wore|wrote)"
)
# What can be told of a word that has never been seen.
TRAITS = (
    r"\p{Lu}.*",
    r".+\p{Lu}.*",
    r".*[0-9].*",
    r"[^\p{L}\p{N}]+",
    r"(?i:.{2,}ing)",
    r"(?i:.+[^s'ui]s)",
    r"(?i:.+'s|.+s')",
    r"(?i:.{3,}ly)",
    r"(?i:.{3,}er)",
    r"(?i:.{3,}est)",
    r"(?i:.+(ful|ous|ive|able|ible|less|ish|ic|al))",
    r"(?i:.+(ion|ment|ness|ity|ance|ence))",
    r"(?i:.+(en|wn)|gone|done)",
    NEGATION,
    PAST,
)

_LETTERS = r"[^ .,;:!?…—–]+"
SPLITTING = (
    ("[’‘]", "'"),
    (r'["“”()|\p{Z}\p{Cc}]', " "),
    (r"[. ]+$", ""),
    (rf"((?i:mrs?|ms|dr|st)\.|{_LETTERS}(?:[.:]{_LETTERS}|,[0-9]+)*(?:{_LETTERS})?|[.,;:!?…—–]+)", r" \1 "),
)
# Such a word loses its capital when it opened the sentence.
_OPENERS = FUNCTION_WORDS | {"someone", "somebody", "something", "nobody", "nothing", "everyone", "not", "stop", "got"}
PLAIN_OPENER = "|".join(sorted(word.capitalize() for word in _OPENERS if word.split("'")[0] != "i"))

# Tokens that change the word before them. Splitting drops brackets, so no sentence holds one.
DROP_S, ADD_S = "(-s)", "(+s)"
INFLECTING = (
    (r"([a-z]{2})ies \(-s\)", r"\1y"),
    (r"(ch|sh|ss|x|zz|go)es \(-s\)", r"\1"),
    (r"s \(-s\)", ""),
    (r"([^aeiou])y \(\+s\)", r"\1ies"),
    (r"(ch|sh|s|x|z|o) \(\+s\)", r"\1es"),
    (r" \(\+s\)", "s"),
)
JOINING = (
    *INFLECTING,
    (r"\([^)]*\)", ""),
    (r" +", " "),
    (r" ([.,;:!?…]+)", r"\1"),
    (r"[,;:—– ]+\|[.,;:—– ]*", " | "),
    (r"^[|, ]+|[|,;:—– ]+$", ""),
)


def rewrite(text: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        text = regex.sub(pattern, replacement, text)
    return text


def split(text: str) -> list[str]:
    """Words as they were typed, and punctuation, without quotation marks, brackets or a final full stop."""
    return rewrite(text, SPLITTING).split()


def join(words: Iterable[str]) -> str:
    return rewrite(" ".join(words), JOINING)


@lru_cache(maxsize=100_000)
def traits(word: str) -> tuple[bool, ...]:
    return tuple(bool(regex.fullmatch(pattern, word)) for pattern in TRAITS)


def is_punctuation(word: str) -> bool:
    return bool(regex.fullmatch(r"[\p{P}|]+", word))


def is_content(word: str) -> bool:
    return word.lower() not in FUNCTION_WORDS and any(character.isalnum() for character in word)
