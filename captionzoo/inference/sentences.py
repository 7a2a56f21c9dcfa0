"""Turns what a language model wrote into whole sentences that say no more than it is sure of."""

from collections.abc import Callable

import regex

_END = regex.compile(r"(?<!\b(?:\p{Lu}|Mrs?|Ms|Dr|St|No|vs))[.!?…]+[\"”]?(?=\s+\P{Ll}|\s*$)|[。！？]")
_QUOTE = regex.compile(r"[\"“”]")
_GUESSWORK = regex.compile(  # which is often wrong
    r", (?:likely|possibly|probably|specifically|suggesting|indicating|creating|which (?:appears?|seems?) to)\b.*"
)
_CLAUSE = regex.compile(
    r"[,;:] | (?:and|with|that|which|while|featuring|displaying|showing|labell?ed|named|called|titled|from|by|for|"
    r"in|on|at|of) "
)
_LOOSE_END = regex.compile(
    r"(?:[\s,;:(-]+|\b(?:an?|the|its|their|his|her|and|or|but|with|of|in|on|at|to|for|from|by|that|which|is|are|has|"
    r"have|there|it|reads|says)\b)+$(?r)"
)
_READING = regex.compile(r"[\"“][^\"“”]*[\"”]?|(?<=\S )(?:[\p{Lu}\d][\w'&.-]*(?<!\.)(?: (?=[\p{Lu}\d]))?)+")
_BEFORE_NOUN = regex.compile(r" (?!(?:on|in|at|and|with|written|is|that|which|by|for|to|of|from)\b)\p{Ll}")
MIN_WORDS = 2


def whole_sentences(text: str) -> list[str]:
    """Those of the first paragraph. No sentence ends inside a quotation."""
    paragraph = text.strip().partition("\n")[0]
    ends = [end.end() for end in _END.finditer(paragraph) if len(_QUOTE.findall(paragraph, 0, end.end())) % 2 == 0]
    return [paragraph[start:end].strip() for start, end in zip([0, *ends], ends, strict=False)]


def has_sentences(text: str, count: int) -> bool:
    """Whether a text that is being written can stop here. A stop after a digit may be a decimal point."""
    return "\n" in text.lstrip() or (len(whole_sentences(text)) >= count and not text[-2:-1].isdigit())


def unbroken(text: str) -> str:
    """Of a text that was cut off, the whole sentences; without any, the whole clauses."""
    text = " ".join(text.replace("\ufffd", "").split())
    if sentences := whole_sentences(text):
        return " ".join(sentences)
    quotes = [quote.start() for quote in _QUOTE.finditer(text)]
    return _up_to_clause(text, quotes[-1] if len(quotes) % 2 else len(text)) or text


def plain_sentences(text: str, count: int, has_ended: bool) -> list[str]:
    """Up to `count`, without guesswork or repeats."""
    paragraph = text.strip().partition("\n")[0]
    is_cut = not has_ended and paragraph == text.strip()
    found = whole_sentences(paragraph) or [unbroken(paragraph) if is_cut else _closed(paragraph)]
    plain = (_closed(sentence[: guess.start()]) if (guess := _guess_in(sentence)) else sentence for sentence in found)
    return list(dict.fromkeys(plain))[:count]


def readings(sentence: str) -> list[tuple[int, int]]:
    """Where it quotes text, or gives a name or a number."""
    return [match.span() for match in _READING.finditer(sentence)]


def without_unsure(sentence: str, is_sure: Callable[[int, int], bool]) -> str:
    """Leaves out each reading that fails `is_sure(start, end)`. Nothing is left if the sentence is about one."""
    for start, end in reversed(readings(sentence)):
        is_quoted = bool(_QUOTE.match(sentence, start))
        if start < len(sentence) and not is_sure(start + is_quoted, end - is_quoted):
            is_adjective = not is_quoted and _BEFORE_NOUN.match(sentence, end)
            sentence = (
                _joined(sentence[:start], sentence[end + 1 :]) if is_adjective else _up_to_clause(sentence, start)
            )
    return sentence


def _guess_in(sentence: str) -> regex.Match[str] | None:
    guess = _GUESSWORK.search(sentence)
    before = sentence[: guess.start()] if guess else ""
    is_aside = len(before.split()) > MIN_WORDS and not _LOOSE_END.search(before) and not _QUOTE.search(before)
    return guess if is_aside else None


def _up_to_clause(sentence: str, place: int) -> str:
    """Ends the sentence before the clause that `place` is in."""
    starts = (match.start() for match in _CLAUSE.finditer(sentence, 0, place))
    outside = [start for start in starts if len(_QUOTE.findall(sentence, 0, start)) % 2 == 0]
    kept = _closed(sentence[: outside[-1]]) if outside else ""
    return kept if len(kept.split()) >= MIN_WORDS else ""


def _closed(text: str) -> str:
    text = _LOOSE_END.sub("", text)
    return text if not text or whole_sentences(text) else f"{text}."


def _joined(before: str, after: str) -> str:
    """With the article that the next word takes."""
    return regex.sub(r"\b([Aa])n? $", r"\1n " if after[0] in "aeiou" else r"\1 ", before) + after
