"""Asks an entailment model whether a post says all that its line says, and states no other fact."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from statistics import fmean
from textwrap import wrap

import numpy as np
import regex

from captionzoo.data_pipeline.cleaning.language import other_language
from captionzoo.inference.entailment import Reading, default_entailment_model
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.facts import find_facts
from captionzoo.posts.checks.fidelity import hashtag_words
from captionzoo.posts.checks.guarantees import overflows
from captionzoo.posts.checks.mending import closes
from captionzoo.posts.tags import HANDLE, HASHTAG, LINK
from captionzoo.posts.text import Word, content_words, is_within, replace_spans, sentences, stems

PROBE_FILE = Path(__file__).with_name("probe.json")  # fitted by recipes/meaning_probe.py
PASSAGE_CHARACTERS = 450  # two of these fit the model's window
MIN_CLAUSE_WORDS = 3  # the model cannot judge a shorter piece alone
# The least probability of entailment for a clause of the line.
ENTAILED = 0.4
NEARLY_COPIED = 0.8  # with one word gone, which the model is apt to overlook
GRAVE = 0.85  # with any word gone from grave news
INVENTED = 0.8  # the probe's log-odds
SYNONYM = 0.9  # a clause that follows from the line this surely is no invention, whatever the probe says
_POINTING_TO_A_LINK = " details information link more"
# These spare most lines the half second that the language identifier takes to load.
_ONLY_ENGLISH = regex.compile(
    r"(?i)\b(?:the|and|our|your|with|from|this|now|until|(?:to|mon|tues|wednes|thurs|fri|satur|sun)days?)\b"
)
_CLAUSE_END = regex.compile(r"[,;:.!?…—–]+ |\n")


class MeaningCheck:
    """Each clause of the line must follow from the post.

    Entailment alone cannot tell an invented fact from an opinion: neither follows from the line. So a linear probe
    reads the model's vector of each word that the post adds, and says whether it states a fact.
    """

    def __init__(self) -> None:
        self.model = default_entailment_model()
        probe = json.loads(PROBE_FILE.read_bytes())
        self._weights = np.array(probe["weights"], "float32")
        self._bias = probe["bias"]

    def __call__(self, post: str, brief: Brief) -> list[str]:
        """At most one fault, which completes the sentence "The post ..."."""
        line = statement(brief.about, brief)
        said = statement(post, brief)
        fault = None if overflows(brief) else next(self._losses(line, said, brief.is_grave), None)
        fault = fault or next(self._inventions(f"{line} {brief.scene}".strip(), said, brief), None)
        return [fault] if fault else []

    def _losses(self, line: str, said: str, is_grave: bool) -> Iterator[str]:
        copied = {_wording(sentence) for sentence in sentences(said)}
        for sentence in sentences(line):
            if _wording(sentence) in copied:
                continue
            for clause in clauses(sentence):
                gone = len(new_words(clause, said))
                needed = NEARLY_COPIED if gone == 1 and len(stems(clause)) > 2 else ENTAILED
                # A fragment is unclear alone, and is lost in a long sentence, so both are asked.
                chance = fmean(self._entailment(_evidence(said, each), _tidy(each)) for each in {clause, sentence})
                if chance < (GRAVE if is_grave and gone else needed):
                    yield f'does not say "{clause}"'

    def _inventions(self, given: str, said: str, brief: Brief) -> Iterator[str]:
        known = " ".join([given, *brief.entities, *brief.mentions, hashtag_words(brief)])
        known += _POINTING_TO_A_LINK if brief.urls else ""
        for passage in _passages(said):
            if not (words := new_words(passage, known)):
                continue
            premise = _evidence(given, passage)
            [reading] = self.model.read([(premise, passage)])
            is_suspect = word_features(reading, passage, words) @ self._weights + self._bias > INVENTED
            for clause in dict.fromkeys(_clause_at(word.start, passage) for word in compress(words, is_suspect)):
                if not clause.endswith("?") and self._entailment(premise, clause) < SYNONYM:
                    yield f'says "{clause}", which the brief does not'

    def _entailment(self, premise: str, hypothesis: str) -> float:
        return self.model.relations([(premise, hypothesis)])[0].entailment


def is_english(brief: Brief) -> bool:
    """Whether the line may well be in the one language that the model knows."""
    prose = " ".join(regex.findall(r"[\p{L}\p{M}'’]+", brief.read(brief.about).prose))
    return not prose or bool(_ONLY_ENGLISH.search(prose)) or not other_language(prose, "en", "py3langid")


def statement(text: str, brief: Brief) -> str:
    """The text as prose: without closing tags and links, and with a hashtag in a sentence as its word."""
    reading = brief.read(text)
    edits = []
    for tag in reading.tags:
        if tag.kind == LINK:
            edits.append((tag.start, tag.end, "" if closes(tag, reading.prose) else "the link"))
        elif tag.kind == HASHTAG:
            edits.append((tag.start, tag.end, "" if closes(tag, reading.prose) else tag.text[1:]))
        elif tag.kind == HANDLE and closes(tag, reading.prose):
            edits.append((tag.start, tag.end, ""))
    return regex.sub(r"(?:[^\S\n]|\p{Emoji_Presentation}|\ufe0f)+", " ", replace_spans(text, edits)).strip()


def clauses(sentence: str) -> list[str]:
    """Pieces between punctuation. A short one stays with its neighbour."""
    pieces = [""]
    for piece in regex.split(r"(?<=[,;:—–] )", sentence):
        if min(len(piece.split()), len(pieces[-1].split())) < MIN_CLAUSE_WORDS:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return [piece.rstrip(",;:—– ") for piece in pieces if stems(piece)]


def new_words(text: str, other: str) -> list[Word]:
    """Those of `text` that `other` lacks. "Saturday" is not new beside "Sat", nor "three" beside "3"."""
    known = set(stems(other))
    known_facts = {fact.key for fact in find_facts(other)}
    respelled = [fact[:2] for fact in find_facts(text) if fact.key in known_facts]
    return [word for word in content_words(text) if word.stem not in known and not is_within(word[:2], respelled)]


def word_features(reading: Reading, hypothesis: str, words: Sequence[Word]) -> np.ndarray:
    """[words, width]: each word's vector, plus the mean of those of its clause. A word past the window has zeros."""
    starts, ends = reading.spans.T
    tokens = np.array([(starts < word.end) & (ends > word.start) for word in words], "float32")
    vectors = _row_shares(tokens) @ reading.vectors
    clause_ends = [end.end() for end in _CLAUSE_END.finditer(hypothesis)]
    numbers = np.array([bisect_right(clause_ends, word.start) for word in words])
    return vectors + _row_shares(numbers[:, None] == numbers) @ vectors


def _row_shares(members: np.ndarray) -> np.ndarray:
    return (members / np.maximum(members.sum(axis=1, keepdims=True), 1)).astype("float32")


def _clause_at(place: int, text: str) -> str:
    ends = [0, *(end.end() for end in _CLAUSE_END.finditer(text)), len(text)]
    index = bisect_right(ends, place)
    return text[ends[index - 1] : ends[index]].strip(" ,;:.")


def _tidy(text: str) -> str:
    """The model was trained on whole sentences."""
    return text[0].upper() + text[1:] + ("" if text[-1] in ".!?" else ".")


def _wording(sentence: str) -> str:
    return sentence.casefold().replace(",", "").rstrip(".!")


def _passages(text: str) -> list[str]:
    """Runs of sentences that the model can read at once."""
    passages = [""]
    for piece in _pieces(text):
        if len(passages[-1]) + len(piece) > PASSAGE_CHARACTERS:
            passages.append("")
        passages[-1] = f"{passages[-1]} {piece}".strip()
    return passages


def _evidence(text: str, hypothesis: str) -> str:
    """A short text whole; of a long one, the sentences that have most of the hypothesis's words."""
    if len(text) <= PASSAGE_CHARACTERS:
        return text
    wanted = set(stems(hypothesis))
    shared = {piece: len(wanted.intersection(stems(piece))) for piece in _pieces(text)}
    kept: list[str] = []
    for piece in sorted(shared, key=shared.__getitem__, reverse=True):
        if shared[piece] and len(" ".join([*kept, piece])) <= PASSAGE_CHARACTERS:
            kept.append(piece)
    return " ".join(piece for piece in shared if piece in kept)


def _pieces(text: str) -> list[str]:
    return [piece for sentence in sentences(text) for piece in wrap(sentence, PASSAGE_CHARACTERS)]
