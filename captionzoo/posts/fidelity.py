"""Compares a post with its brief: which facts it invents, loses, changes, swaps or negates."""

from collections.abc import Iterator

import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.facts import Fact, find_facts
from captionzoo.posts.text import SENTENCE_END, Span, is_within, stem, stems

_CLAUSE_END = regex.compile(rf"(?i)[,;:](?!\d)|[()]| [-–] |—|\b(?:and|but|or|then|while)\b|{SENTENCE_END.pattern}")
_ROLE_BEFORE = regex.compile(r"(?i)(?<=\b(was|were|now|from|to|until|till) (?:just |only )?)")
_NEGATOR = r"not|no|never|without|cannot|\w+n['’]t|(?:do|does|wo|ca|is|are)nt"
_NEGATED = regex.compile(
    rf"(?i)\b(?:{_NEGATOR}) (?!just\b|only\b|matter\b|wait\b|miss\b|forget\b|\d)(?P<rest>[^.,;:!?\n]+)"
)
_DENIAL = regex.compile(
    rf"(?i)\b(?:{_NEGATOR}|none|nothing|nor|neither|zero|free|skip\w*|un(?:able|available)|closed|stop\w*|paus\w+"
    r"|instead|except|\w{3,}less)\b"
)
_UNTIL = regex.compile(r"(?i)(?<=\b(?:until|till?|through|ends?(?: on)?) (?:the |this |next )?)")
_AN_END = regex.compile(
    r"(?i)\b(?:until|till?|through|to|by|before|between|\w*end(?:s|ing)?|clos\w+|last|back|re\w+)\b|[-–]"
)


class Statement:
    """A text's facts and clauses, leaving out its tags and what is part of an entity's name."""

    def __init__(self, text: str, brief: Brief) -> None:
        reading = brief.read(text)
        self.text = reading.prose
        self.all_facts = find_facts(self.text)
        self.facts = [fact for fact in self.all_facts if not is_within(fact[:2], reading.entities)]
        self.clause_ends = [end.span() for end in _CLAUSE_END.finditer(self.text)]

    def written(self, fact: Fact) -> str:
        return f'the {fact.kind} "{self.text[fact.start : fact.end]}"'

    def clause(self, place: int) -> Span:
        start = max((end for _, end in self.clause_ends if end <= place), default=0)
        return start, min((start for start, _ in self.clause_ends if start > place), default=len(self.text))

    def sentence(self, place: int) -> str:
        ends = [0, *(end.end() for end in SENTENCE_END.finditer(self.text)), len(self.text)]
        return self.text[max(end for end in ends if end <= place) : min(end for end in ends if end > place)]

    def company(self, fact: Fact) -> set[str]:
        """The words of its clause that say what a fact is about. Two facts in one clause share them out."""
        start, end = self.clause(fact.start)
        rivals = [
            other for other in self.facts if other.kind == fact.kind and other.sure and start <= other.start < end
        ]
        start = max((self._reach(other) for other in rivals if other.start < fact.start), default=start)
        end = self._reach(fact) if any(other.start > fact.start for other in rivals) else end
        role = _ROLE_BEFORE.match(self.text, fact.start) if len(rivals) > 1 or fact.kind == "price" else None
        words = stems(f"{self.text[start : fact.start]} {self.text[fact.end : end]}")
        return {*words, *([_role(role[1].lower())] if role else [])}

    def _reach(self, fact: Fact) -> int:
        """A count keeps the word after it."""
        counted = regex.compile(r"[- ]\w+").match(self.text, fact.end) if fact.kind == "number" else None
        return counted.end() if counted else fact.end


def _role(word: str) -> str:
    return {"was": "from", "were": "from", "now": "to", "until": "to", "till": "to"}.get(word, word)


def fact_faults(post: str, brief: Brief, may_drop: bool) -> Iterator[str]:
    line, said = Statement(brief.about, brief), Statement(post, brief)
    permitted = {fact.key for fact in (*line.facts, *find_facts(f"{brief.scene}\n{hashtag_words(brief)}"))}
    for fact in said.facts:
        sources = [source for source in line.facts if source.key == fact.key]
        if fact.sure and fact.key not in permitted:
            yield f"invents {said.written(fact)}"
        elif fact.sure and sources and not any(_agrees(source, fact) for source in sources):
            yield f"changes what {said.written(fact)} means"
    for fact in line.facts:
        kept = [each for each in said.all_facts if each.key == fact.key]
        if fact.sure and not kept and not may_drop:
            yield f"loses {line.written(fact)}"
        elif kept and _ends_something(fact, line) and not any(_AN_END.search(said.sentence(e.start)) for e in kept):
            yield f"no longer gives {line.written(fact)} as an end"
    yield from _swaps(line, said)
    yield from _negations(line, said, may_drop)


def hashtag_words(brief: Brief) -> str:
    """The user chose "#SundayRoast", so a post may say Sunday."""
    return "\n".join(" ".join(regex.findall(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\d+", tag)) for tag in brief.hashtags)


def _agrees(source: Fact, fact: Fact) -> bool:
    same_unit = source.unit == fact.unit or not (source.unit and fact.unit)
    return not source.sure or (same_unit and source.bound == fact.bound)


def _ends_something(fact: Fact, line: Statement) -> bool:
    return fact.sure and fact.kind in ("day", "time", "month") and bool(_UNTIL.match(line.text, fact.start))


def _swaps(line: Statement, said: Statement) -> Iterator[str]:
    """A fact has moved if it now stands with another's words, and with none of its own."""
    company: dict[tuple[str, str], set[str]] = {}
    for fact in line.facts:
        if fact.sure:
            company.setdefault(fact.key, set()).update(line.company(fact))
    for key, own in company.items():
        kept = [fact for fact in said.facts if fact.key == key]
        now = set().union(*map(said.company, kept))
        for other, theirs in company.items():
            if other[0] == key[0] and own - theirs and now & (theirs - own) and not now & (own - theirs):
                yield f"moves {said.written(kept[0])} to something else"
                break


def _negations(line: Statement, said: Statement, may_drop: bool) -> Iterator[str]:
    def places(statement: Statement, word: str) -> list[int]:
        return [found.start() for found in regex.finditer(r"\p{L}+", statement.text) if stem(found[0]) == word]

    def is_denied(statement: Statement, word: str) -> bool:
        return any(_DENIAL.search(statement.sentence(place)) for place in places(statement, word))

    for found in _NEGATED.finditer(line.text):
        if words := stems(found["rest"]):
            if places(said, words[0]):
                kept = is_denied(said, words[0])
            else:
                kept = may_drop or bool(_DENIAL.search(said.text))
            if not kept:
                yield f'loses the negation in "{found[0]}"'
    for found in _NEGATED.finditer(said.text):
        word = stem(found["rest"].split()[0]) if found["rest"].strip() else ""
        if word in stems(line.text) and len(places(said, word)) == 1 and not is_denied(line, word):
            yield f'negates the brief with "{found[0]}"'
