"""Orders posts by voice and relevance, from word counts alone, so that ranking needs no model in memory."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.text import stems
from captionzoo.posts.voices import NOTICE, VOICES

WORDS_FILE = Path(__file__).with_name("voice_words.json")
SMOOTHING = 0.5
MIN_COUNT = 4
# What each part of a score is worth. The writer's own order says how fluent a draft is.
VOICE, RELEVANCE, LIKENESS, FLUENCY, REPETITION = 1.0, 3.0, 1.0, 1.0, 0.5


def rank(posts: list[str], brief: Brief) -> list[str]:
    """Takes them in the writer's order."""
    subject = set(stems(brief.read(brief.about).prose) or stems(brief.scene))
    brand_words = {word for text in (*brief.examples, *brief.traits) for word in stems(text)}
    given = set(_marks(" ".join([brief.about, brief.scene, *brief.entities])))

    def score(place: int) -> float:
        prose = brief.read(posts[place]).prose
        words = stems(prose)
        own = set(words) - subject
        chances = voice_chances(mark for mark in _marks(prose) if mark not in given)
        return (
            VOICE * chances.get(brief.voice, 0)
            + RELEVANCE * len(subject.intersection(words)) / max(len(subject), 1)
            + LIKENESS * len(own & brand_words) / max(len(own), 1)
            - FLUENCY * place / len(posts)
            - REPETITION * (len(words) - len(set(words)))
        )

    return [posts[place] for place in sorted(range(len(posts)), key=score, reverse=True)]


def guess_voice(posts: Sequence[str]) -> str:
    votes = [voice_chances(_marks(Brief().read(post).prose)) for post in posts]
    return max((voice for voice in VOICES if voice != NOTICE), key=lambda voice: sum(vote[voice] for vote in votes))


def voice_chances(marks: Iterable[str]) -> dict[str, float]:
    """Naive Bayes, tempered since a post's words are far from independent."""
    known = _log_chances()
    evidence = [known[mark] for mark in set(marks) if mark in known]
    totals = sum(evidence, np.zeros(len(VOICES))) / math.sqrt(len(evidence) or 1)
    chances = np.exp(totals - totals.max())
    return dict(zip(VOICES, chances / chances.sum(), strict=True))


def count_voice_words(voiced_posts: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
    """What WORDS_FILE holds: in how many posts of each voice a word or mark stands."""
    counts = Counter((mark, voice) for voice, post in voiced_posts for mark in set(_marks(Brief().read(post).prose)))
    counts += {(mark, voice): 2 * MIN_COUNT for voice, traits in VOICES.items() for mark in _marks(" ".join(traits))}
    table = {mark: [counts[mark, voice] for voice in VOICES] for mark, _ in sorted(counts)}
    return {mark: row for mark, row in table.items() if sum(row) >= MIN_COUNT}


def _marks(prose: str) -> list[str]:
    return regex.findall(r"\p{L}+(?:'\p{L}+)?|[!?,]|\p{Emoji_Presentation}", prose.casefold().replace("’", "'"))


@cache
def _log_chances() -> dict[str, np.ndarray]:
    table = json.loads(WORDS_FILE.read_bytes())
    counts = np.array(list(table.values())) + SMOOTHING
    return dict(zip(table, np.log(counts / counts.sum(axis=0)), strict=True))
