"""Compares a post with its brief: which facts it invents, loses, changes or swaps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.facts import Fact, find_facts
from captionzoo.posts.text import is_within, sentences, stem, stems

Key = tuple[str, str]

_JUST_BEFORE = r"(?i)(?<=(?:{})(?: (?:on|at))? ?(?:the |this |next )?)"
_STARTS = regex.compile(_JUST_BEFORE.format(r"\b(?:from|since|after|start(?:s|ing)?|begins?|(?:re)?opens|reopen)"))
_ENDS = regex.compile(_JUST_BEFORE.format(r"\b(?:until|till?|through|before|end(?:s|ing)?|clos(?:es?|ing))"))
_LASTS_UNTIL = regex.compile(_JUST_BEFORE.format(r"\b(?:until|till?|through|ends?)|(?:day|\d[ap]m|mon) ?(?:to|[-–])"))
_WORD_FOR_AN_END = regex.compile(
    r"(?i)\b(?:until|till?|through|to|by|before|between|end(?:s|ing)?|clos(?:es?|ing)|last|back|re(?:open|turn|sum)\w*)\b"
    r"|[-–]"
)

_HEDGE = regex.compile(r"(?i)\b(?:may(?= \p{Ll})(?<!\b(?:in|of|on|from|until|\d+\w*) may)|might|possibl[ey])\b")
_ANY_HEDGE = regex.compile(r"(?i)\b(?:may|maybe|might|can|could|possib\w+|potential\w*|risk|chance|perhaps)\b")
_NAME = regex.compile(r"(?<=\b(?:\p{Ll}+,?|(?:Dr|Mrs?|Ms)\.?) )\p{Lu}\p{Ll}[\p{L}\p{M}]+")
_RATES = {f"per {period}" for period in ("hour", "day", "night", "week", "month", "year")}
_FILLERS = {"a", "an", "the", "our", "your", "their", "own", "any", "is", "are", "be", "will", "on", "s", "'", "’"}
_SEPARATORS = {"and", "or", *"&,.;:!?/|+"}  # the order of what they join means nothing


class Statement:
    """A text's facts and how they stand in it, leaving out its tags and what is part of an entity's name."""

    def __init__(self, text: str, brief: Brief) -> None:
        _, self.text, self.entities = brief.read(text)
        facts = find_facts(self.text)
        self.keys = {fact.key for fact in facts}
        self.facts: dict[Key, list[Fact]] = defaultdict(list)
        for fact in facts:
            if not is_within(fact[:2], self.entities):
                self.facts[fact.key].append(fact)
        self.sure = sorted(fact for same in self.facts.values() for fact in same if fact.sure)

    def written(self, fact: Fact) -> str:
        """The fact as a message names it."""
        return f'the {fact.kind} "{self.text[fact.start : fact.end]}"'

    def has_before(self, key: Key, words: regex.Pattern) -> bool:
        """Whether `words` lead up to that fact anywhere."""
        return any(words.match(self.text, fact.start) for fact in self.facts.get(key, ()))

    def tokens(self) -> list[str]:
        """Its facts by their values, its other words by their stems, and what joins them."""
        values = {fact.start: fact for same in self.facts.values() for fact in same if fact.sure}
        tokens = []
        end = 0
        for found in regex.finditer(r"\p{L}+|\d+|\S", self.text):
            if fact := values.get(found.start()):
                tokens.append(f"{fact.kind}={fact.value}")
                end = fact.end
            elif found.start() >= end and found[0].casefold() not in _FILLERS:
                tokens.append(stem(found[0]))
        return tokens


def fact_faults(post: str, brief: Brief, may_drop: bool) -> Iterator[str]:
    """With `may_drop`, the post need not hold all that the line does."""
    line = Statement(brief.about, brief)
    said = Statement(post, brief)
    background = f"{brief.scene}\n{hashtag_words(brief)}"
    yield from _inventions(line, said, background)
    for key, fact in {fact.key: fact for fact in line.sure}.items():
        if key not in said.keys and not may_drop and fact.kind != "state":  # which has too many other words
            yield f"loses {line.written(fact)}"
        elif key in said.facts and fact.kind in ("day", "time", "month") and _shifts(key, line, said):
            yield f"changes whether {line.written(fact)} is a start or an end"
    yield from _swaps(line, said)
    if not may_drop:
        yield from _lost_words(line, said)


def hashtag_words(brief: Brief) -> str:
    """The user chose "#SundayRoast", so a post may say Sunday."""
    return "\n".join(" ".join(regex.findall(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\d+", tag)) for tag in brief.hashtags)


def _inventions(line: Statement, said: Statement, background: str) -> Iterator[str]:
    permitted = line.facts.keys() | {fact.key for fact in find_facts(background)}
    for fact in {fact[2:]: fact for fact in said.sure}.values():
        if fact.key not in permitted:
            yield f"invents {said.written(fact)}"
        elif fact.key in line.facts and not any(_agrees(source, fact) for source in line.facts[fact.key]):
            yield f"changes what {said.written(fact)} means"


def _lost_words(line: Statement, said: Statement) -> Iterator[str]:
    """The entailment model takes one name for another, and "contains" for "may contain"."""
    facts = [fact[:2] for same in line.facts.values() for fact in same]
    kept = set(stems(said.text))
    for name in _NAME.finditer(line.text):
        if not is_within(name.span(), facts) and not kept.issuperset(stems(name[0])):
            yield f'loses the name "{name[0]}"'
    if (hedge := _HEDGE.search(line.text)) and not _ANY_HEDGE.search(said.text):
        yield f'loses the "{hedge[0]}"'


def _agrees(source: Fact, fact: Fact) -> bool:
    units = {source.unit, fact.unit}
    # A unit may go unsaid, but "$10" is neither "$10 off" nor "$10 a week".
    matters = fact.kind == "price" and ("off" in units or fact.unit in _RATES)
    same_unit = len(units) == 1 or ("" in units and not matters)
    return not source.sure or (same_unit and source.bound == fact.bound)


def _shifts(key: Key, line: Statement, said: Statement) -> bool:
    edges = [{edge for edge in (_STARTS, _ENDS) if statement.has_before(key, edge)} for statement in (line, said)]
    # A closure ends when something opens, so its words cannot be compared.
    if all(edges) and edges[0].isdisjoint(edges[1]) and ("state", "closed") not in {fact.key for fact in line.sure}:
        return True
    written = {said.text[fact.start : fact.end] for fact in said.facts[key]}
    around = [sentence for sentence in sentences(said.text) if any(each in sentence for each in written)]
    return line.has_before(key, _LASTS_UNTIL) and not any(map(_WORD_FOR_AN_END.search, around))


def _swaps(line: Statement, said: Statement) -> Iterator[str]:
    """The entailment model overlooks two things that have changed places, as in "the gym is shut, the pool open"."""
    old = _neighbours(line.tokens(), said.tokens())
    new = _neighbours(said.tokens(), line.tokens())
    left_by = {neighbour: phrase for phrase in old for neighbour in old[phrase] - new[phrase]}
    took_place_of = {(phrase, left_by[each]) for phrase in new for each in new[phrase] - old[phrase] if each in left_by}
    swapped = {pair for pair in took_place_of if pair[::-1] in took_place_of and _kind(pair[0]) == _kind(pair[1])}
    # Neighbours may trade places: "bike check" is "check on bikes".
    touching = {(phrase, other) for phrase, other in swapped if (1, other) in old[phrase] | new[phrase]}
    if any(pair not in touching and pair[::-1] not in touching for pair in swapped):
        yield "moves two things into each other's place"


def _kind(token: str) -> str:
    return token.rpartition("=")[0]


def _neighbours(tokens: list[str], others: list[str]) -> dict[str, set[tuple[int, str]]]:
    """Of each phrase that both texts have once, by its first token: what stands before (-1) and after it (1)."""
    counts = Counter(tokens)
    other_counts = Counter(others)
    shared = {token for token in tokens if counts[token] == other_counts[token] == 1 and (_kind(token) or stems(token))}
    kept_pairs = {pair for pair in pairwise(others) if shared.issuperset(pair)}
    phrases: dict[str, set[tuple[int, str]]] = {}
    padded = [".", *tokens, "."]
    phrase = ""
    for previous, token, following in zip(padded, tokens, padded[2:], strict=False):
        if token not in shared:
            continue
        if (previous, token) not in kept_pairs:
            phrase = token
            phrases[phrase] = set() if previous in _SEPARATORS else {(-1, previous)}
        if (token, following) not in kept_pairs and following not in _SEPARATORS:
            phrases[phrase].add((1, following))
    return phrases
