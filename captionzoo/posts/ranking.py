"""Orders posts by voice and relevance, from word counts alone, so that ranking needs no model in memory."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cache
from pathlib import Path

import numpy as np
import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.text import sentences, stem, stems
from captionzoo.posts.voices import NOTICE, VOICES

WORDS_FILE = Path(__file__).with_name("voice_words.json")
SMOOTHING = 0.5
MIN_COUNT = 4
# What each part of a score is worth. The writer's own order says how fluent a draft is.
VOICE = 1.0
RELEVANCE = 2.0
LIKENESS = 1.0
FLUENCY = 1.0
REPETITION = 0.6
INVENTION = 0.7
REUSE = 3.0
FAMILIAR = 8  # uses in the corpus at which a word that the brief lacks is half as likely to be an invention


def rank(posts: list[str], brief: Brief, used: Set[str] = frozenset()) -> list[str]:
    """Takes them in the writer's order. A word that neither the brief nor such posts often have is likely nonsense.

    `used` holds the `voice_sentences` of earlier posts.
    """
    subject = set(stems(brief.read(brief.about).prose) or stems(brief.scene))
    brand_words = {word for text in (*brief.examples, *brief.traits) for word in stems(text)}

    def score(place: int) -> float:
        prose = brief.read(posts[place]).prose
        words = stems(prose)
        own = set(words) - subject
        added = _added_marks(prose, brief)
        return (
            VOICE * voice_chances(added).get(brief.voice, 0)
            + RELEVANCE * len(subject.intersection(words)) / max(len(subject), 1)
            + LIKENESS * len(own & brand_words) / max(len(own), 1)
            - REUSE * len(voice_sentences(posts[place], brief) & used)
            - FLUENCY * place / len(posts)
            - REPETITION * (len(words) - len(set(words)))
            - INVENTION * sum(FAMILIAR / (FAMILIAR + sum(_counts().get(mark, ()))) for mark in added)
        )

    return [posts[place] for place in sorted(range(len(posts)), key=score, reverse=True)]


def voice_sentences(post: str, brief: Brief) -> set[str]:
    """The sentences that have no word of the line, each without its case and marks."""
    subject = set(stems(f"{brief.about} {brief.scene}"))
    own = (sentence for sentence in sentences(brief.read(post).prose) if subject.isdisjoint(stems(sentence)))
    return {" ".join(regex.findall(r"\p{L}+", sentence.casefold())) for sentence in own} - {""}


def guess_voice(posts: Sequence[str]) -> str:
    """The personality that the posts' words are nearest to."""
    votes = [voice_chances(_marks(Brief().read(post).prose)) for post in posts]
    return max((voice for voice in VOICES if voice != NOTICE), key=lambda voice: sum(vote[voice] for vote in votes))


def voice_chances(marks: Iterable[str]) -> dict[str, float]:
    """Naive Bayes, tempered since a post's words are far from independent."""
    known = _log_chances()
    evidence = [known[mark] for mark in set(marks) if mark in known]
    totals = sum(evidence, np.zeros(len(VOICES))) / math.sqrt(len(evidence) or 1)
    chances = np.exp(totals - totals.max())
    return dict(zip(VOICES, chances / chances.sum(), strict=True))


def count_voice_words(pairs: Iterable[tuple[Brief, str]]) -> dict[str, list[int]]:
    """What WORDS_FILE holds: how many posts of each voice add a word or mark to their brief."""
    counts = Counter(
        (mark, brief.voice) for brief, post in pairs for mark in _added_marks(brief.read(post).prose, brief)
    )
    counts += {(mark, voice): 2 * MIN_COUNT for voice, traits in VOICES.items() for mark in _marks(" ".join(traits))}
    table = {mark: [counts[mark, voice] for voice in VOICES] for mark, _ in sorted(counts)}
    return {mark: row for mark, row in table.items() if sum(row) >= MIN_COUNT}


def _added_marks(prose: str, brief: Brief) -> set[str]:
    given = set(stems(" ".join([brief.about, brief.scene, *brief.entities])))
    return {mark for mark in _marks(prose) if stem(mark) not in given}


def _marks(prose: str) -> list[str]:
    return regex.findall(r"\p{L}+(?:'\p{L}+)?|[!?,]|\p{Emoji_Presentation}", prose.casefold().replace("’", "'"))


@cache
def _counts() -> dict[str, list[int]]:
    return json.loads(WORDS_FILE.read_bytes())


@cache
def _log_chances() -> dict[str, np.ndarray]:
    counts = np.array(list(_counts().values())) + SMOOTHING
    return dict(zip(_counts(), np.log(counts / counts.sum(axis=0)), strict=True))
