"""Compares a post with its brief: which facts it invents, loses, changes, swaps or negates."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.facts import Fact, find_facts
from captionzoo.posts.text import SENTENCE_END, Span, is_within, stem, stems

Key = tuple[str, str]

_CLAUSE_END = regex.compile(rf"[,;:](?!\d)|[()]| [-–] |—|\b(?:and|but|or|then|while)\b|{SENTENCE_END.pattern}")
_COUNTED = regex.compile(r"[- ]\p{L}++(?! \d)")
_ROLE = regex.compile(
    r"(?i)(?<=\b(?:(?P<first>was|were|from)|now|to|for(?<=\d for)|until|till) (?:just |only )?|\w[-–])"
)

_JUST_BEFORE = r"(?i)(?<=(?:{})(?: (?:on|at))? ?(?:the |this |next )?)"
_STARTS = regex.compile(_JUST_BEFORE.format(r"\b(?:from|since|after|start(?:s|ing)?|begins?|(?:re)?opens|reopen)"))
_ENDS = regex.compile(_JUST_BEFORE.format(r"\b(?:until|till?|through|before|end(?:s|ing)?|clos(?:es?|ing))"))
_LASTS_UNTIL = regex.compile(_JUST_BEFORE.format(r"\b(?:until|till?|through|ends?)|(?:day|\d[ap]m|mon) ?(?:to|[-–])"))
_WORD_FOR_AN_END = regex.compile(
    r"(?i)\b(?:until|till?|through|to|by|before|between|end(?:s|ing)?|clos(?:es?|ing)|last|back|re(?:open|turn|sum)\w*)\b"
    r"|[-–]"
)

_NEGATOR = r"not|no|never|without|cannot|\w+n['’]t|(?:do|does|wo|ca|is|are)nt"
_NEGATED = regex.compile(
    rf"(?i)\b(?:{_NEGATOR}) (?!(?:just|only|matter|wait|miss|forget)\b|\d)(?P<scope>\w[^.,;:!?\n]*)"
)
_DENIAL = regex.compile(
    rf"(?i)\b(?:{_NEGATOR}|none|nothing|nor|neither|zero|free|skip\w*|un(?:able|available)|closed|stop\w*|paus\w+"
    r"|instead|except|\w{3,}less)\b"
)
_NAME = regex.compile(r"(?<=\b\p{Ll}+,? )\p{Lu}\p{Ll}{2,}")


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
        self.words = [(word.start(), stem(word[0])) for word in regex.finditer(r"\p{L}+", self.text)]
        self._clause_ends = self._ends(_CLAUSE_END)
        self._sentence_ends = self._ends(SENTENCE_END)

    def written(self, fact: Fact) -> str:
        return f'the {fact.kind} "{self.text[fact.start : fact.end]}"'

    def sentence(self, place: int) -> str:
        return self.text[slice(*_around(place, self._sentence_ends))]

    def denies(self, word: str) -> bool:
        sentences = {self.sentence(place) for place, each in self.words if each == word}
        return any(map(_DENIAL.search, sentences))

    def has_before(self, key: Key, words: regex.Pattern) -> bool:
        return any(words.match(self.text, fact.start) for fact in self.facts.get(key, ()))

    def company(self, keys: set[Key]) -> dict[Key, set[str]]:
        """The words of its clause that say what a fact is about. Facts of one kind in one clause share them out."""
        company = defaultdict(set)
        facts = sorted((fact for key in keys for fact in self.facts.get(key, ())), key=lambda fact: (fact.kind, fact))
        for (kind, (start, clause_end)), group in groupby(
            facts, lambda f: (f.kind, _around(f.start, self._clause_ends))
        ):
            rivals = list(group)
            for fact in rivals:
                counted = _COUNTED.match(self.text, fact.end) if kind == "number" else None
                end = clause_end if fact is rivals[-1] else counted.end() if counted else fact.end
                company[fact.key].update(stems(f"{self.text[start : fact.start]} {self.text[fact.end : end]}"))
                if (len(rivals) > 1 or kind == "price") and (role := _ROLE.match(self.text, fact.start)):
                    company[fact.key].add("from" if role["first"] else "to")
                start = end
        return company

    def _ends(self, marks: regex.Pattern) -> list[int]:
        return [0, *(mark.end() for mark in marks.finditer(self.text)), len(self.text)]


def _around(place: int, ends: list[int]) -> Span:
    index = bisect_right(ends, place)
    return ends[index - 1], ends[index]


def fact_faults(post: str, brief: Brief, may_drop: bool) -> Iterator[str]:
    line, said = Statement(brief.about, brief), Statement(post, brief)
    background = f"{brief.scene}\n{hashtag_words(brief)}"
    yield from _inventions(line, said, background)
    yield from _new_names(said, "\n".join([brief.about, background, *brief.entities, *brief.tags]))
    for key, fact in {fact.key: fact for fact in line.sure}.items():
        if key not in said.keys and not may_drop:
            yield f"loses {line.written(fact)}"
        elif key in said.facts and fact.kind in ("day", "time", "month") and _shifts(key, line, said):
            yield f"changes whether {line.written(fact)} is a start or an end"
    yield from _swaps(line, said)
    yield from _negations(line, said, may_drop)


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


def _agrees(source: Fact, fact: Fact) -> bool:
    units = {source.unit, fact.unit}
    # A unit may go unsaid, but "$10" is a price and "$10 off" is none.
    same_unit = len(units) == 1 or ("" in units and not (fact.kind == "price" and "off" in units))
    return not source.sure or (same_unit and source.bound == fact.bound)


def _new_names(said: Statement, given: str) -> Iterator[str]:
    given, facts = given.casefold(), {fact.start for same in said.facts.values() for fact in same}
    for name in _NAME.finditer(said.text):
        if stem(name[0])[:5] not in given and name.start() not in facts:
            yield f'invents the name "{name[0]}"'


def _shifts(key: Key, line: Statement, said: Statement) -> bool:
    edges = [{edge for edge in (_STARTS, _ENDS) if statement.has_before(key, edge)} for statement in (line, said)]
    # A closure ends when something opens, so its words cannot be compared.
    if all(edges) and edges[0].isdisjoint(edges[1]) and ("state", "closed") not in {fact.key for fact in line.sure}:
        return True
    sentences = {said.sentence(fact.start) for fact in said.facts[key]}
    return line.has_before(key, _LASTS_UNTIL) and not any(map(_WORD_FOR_AN_END.search, sentences))


def _swaps(line: Statement, said: Statement) -> Iterator[str]:
    """A fact has moved if it now stands with another's words, and with none of its own."""
    keys = {fact.key for fact in line.sure}
    before, now = line.company(keys), said.company(keys)
    for key in list(now):
        for other in (other for other in before if other[0] == key[0]):
            own, taken = before[key] - before[other], now[key] & (before[other] - before[key])
            if taken and not own & now[key] and (own or not before[other] & now[other]):
                yield f"moves {said.written(said.facts[key][0])} to something else"
                break


def _negations(line: Statement, said: Statement, may_drop: bool) -> Iterator[str]:
    in_line, in_post = (
        {words[0]: found[0] for found in _NEGATED.finditer(statement.text) if (words := stems(found["scope"]))}
        for statement in (line, said)
    )
    post_words, line_words = [word for _, word in said.words], set(stems(line.text))
    for word, phrase in in_line.items():
        if not (said.denies(word) if word in post_words else may_drop or _DENIAL.search(said.text)):
            yield f'loses the negation in "{phrase}"'
    for word, phrase in in_post.items():
        if word in line_words and post_words.count(word) == 1 and word in stems(phrase.split()[1]):
            moved = in_line and not any(word in stems(scope) for scope in in_line.values())
            if not line.denies(word) or (moved and in_line.keys().isdisjoint(stems(" ".join(in_post.values())))):
                yield f'negates the brief with "{phrase}"'
