"""What a judge of voice says of a post, and how often that is the voice that was asked for."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from captionzoo.evaluation.classification import classification_metrics
from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.mending import split_closing_hashtags
from captionzoo.posts.tags import LINK
from captionzoo.posts.text import replace_spans

TIE, UNREADABLE, WORDLESS = "tie", "unreadable", "wordless"


class Verdict(NamedTuple):
    """The voice that a judge gives a post."""

    voice: str  # or why there is none
    unreadable_votes: int = 0


class Judge(Protocol):
    """Posts in, voices out."""

    @property
    def name(self) -> str:
        """As reports give it."""

    @property
    def voices(self) -> Sequence[str]:
        """Those that it can name."""

    def verdicts(self, posts: Sequence[str]) -> list[Verdict]:
        """One for each post."""


def judged_text(post: str) -> str:
    """Without links and closing hashtags, which tell the brand and are no choice of the writer's."""
    links = [(tag.start, tag.end, "") for tag in Brief().read(post).tags if tag.kind == LINK]
    return " ".join(split_closing_hashtags(replace_spans(post, links), Brief())[0].split())


def ask(judge: Judge, posts: Sequence[str]) -> list[Verdict]:
    """A verdict for each post. The judge reads a repeated one once."""
    texts = [judged_text(post) for post in posts]
    different = list(dict.fromkeys(filter(None, texts)))
    verdicts = dict(zip(different, judge.verdicts(different) if different else [], strict=True))
    return [verdicts.get(text, Verdict(WORDLESS)) for text in texts]


def voice_figures(asked: Sequence[str], verdicts: Sequence[Verdict], voices: Sequence[str]) -> dict[str, Any]:
    """A post without a verdict counts as wrong, and has a column of its own in `confusion`."""
    named = [verdict.voice for verdict in verdicts]
    labels = [*voices, *(label for label in (TIE, UNREADABLE, WORDLESS) if label in named)]
    truths, guesses = (np.array([*map(labels.index, each)]) for each in (asked, named))
    found = classification_metrics(truths, guesses, labels)
    return {
        "accuracy": found["accuracy"],
        "macro_f1": float(np.mean([found["f1"][voice] for voice in set(asked)])),
        "ties": named.count(TIE),
        "unreadable_votes": sum(verdict.unreadable_votes for verdict in verdicts),
        "confusion": {voice: found["confusion"][voice] for voice in voices if voice in asked},
    }
