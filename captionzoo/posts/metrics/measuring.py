"""Measures posts against their briefs: voice, likeness to the real post, fit to the picture, and coverage."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from captionzoo.errors import UserError, unknown_name
from captionzoo.evaluation.metrics import RESAMPLES, interval, resampled_means
from captionzoo.posts.brief import Brief
from captionzoo.posts.metrics.judges import load_judge
from captionzoo.posts.metrics.verdicts import Judge, ask, voice_figures
from captionzoo.posts.text import replace_spans

if TYPE_CHECKING:
    from captionzoo.evaluation.clipscore import ClipScorer
    from captionzoo.posts.metrics.similarity import Similarity

log = logging.getLogger(__name__)

# What each needs of a post.
POST_METRICS = {
    "voice": "a voice that the judge knows",
    "cosine": "a real post",
    "clipscore": "a picture",
    "coverage": "a required hashtag, entity, handle or link",
}
KINDS = {"hashtags": "hashtags", "entities": "entities", "handles": "mentions", "links": "urls"}


@dataclass(frozen=True)
class Written:
    """A post with its brief, and what it can be measured against."""

    brief: Brief
    post: str
    real: str = ""
    picture: Path | None = None
    drafts: Sequence[str] = ()  # as the writer left them


@dataclass
class Measured:
    """A writer's figures, with their bootstrap draws."""

    figures: dict[str, Any]
    draws: dict[str, np.ndarray] = field(default_factory=dict)  # alike for the same briefs, so they can be subtracted

    def add(self, name: str, parts: Iterable[tuple[float, int]]) -> None:
        """Takes each post's sum and count. A figure with nothing to count is left out."""
        table = np.array(list(parts), float)
        total, count = table.sum(axis=0)
        if count:
            sums, counts = resampled_means(table).T
            self.draws[name] = np.divide(sums, counts, out=np.full(RESAMPLES, total / count), where=counts > 0)
            self.figures[name] = float(total / count)
            self.figures["intervals"][name] = interval(self.draws[name])
            self.figures["counts"][name] = int(count)


class Measurer:
    """Each model is loaded once, and only if a post needs it. Without `metrics`, all are taken that the posts allow."""

    def __init__(
        self,
        metrics: Sequence[str] | None = None,
        judge: str | Path | Judge | None = None,
        judge_endpoint: str | None = None,
        reasoned: bool = False,
        scorer: str | Path | None = None,
        encoder: str | None = None,
    ) -> None:
        if unknown := [name for name in metrics or () if name not in POST_METRICS]:
            raise unknown_name("metric for posts", unknown[0], POST_METRICS)
        self.asked = metrics or ()
        self.metrics = [name for name in POST_METRICS if name in (metrics or POST_METRICS)]
        self._judge = (judge, judge_endpoint, reasoned)
        self._scorer = scorer
        self._encoder = encoder

    @cached_property
    def judge(self) -> Judge:
        """Names each post's voice."""
        judge, endpoint, reasoned = self._judge
        return load_judge(judge, endpoint, reasoned) if isinstance(judge, str | Path | None) else judge

    @cached_property
    def scorer(self) -> "ClipScorer":
        """Gives CLIPScore."""
        from captionzoo.evaluation.clipscore import ClipScorer

        return ClipScorer(self._scorer)

    @cached_property
    def similarity(self) -> "Similarity":
        """Gives the cosine with the real post."""
        from captionzoo.posts.metrics.similarity import Similarity

        return Similarity(self._encoder)

    def measure(self, written: Sequence[Written]) -> Measured:
        """Each metric for which some post has what it needs."""
        measured = Measured({"posts": len(written), "intervals": {}, "counts": {}})
        for metric in self.metrics:
            before = len(measured.draws)
            getattr(self, f"_add_{metric}")(written, measured)
            if len(measured.draws) == before:
                problem = f"No post has {POST_METRICS[metric]}, so there is no figure for {metric}."
                if metric in self.asked:
                    raise UserError(f"{problem} Add that column, or choose another --metric.")
                log.info(problem)
        return measured

    def _add_voice(self, written: Sequence[Written], measured: Measured) -> None:
        judged = [each for each in written if each.brief.voice and each.brief.voice in self.judge.voices]
        if judged:
            asked = [each.brief.voice for each in judged]
            verdicts = ask(self.judge, [each.post for each in judged])
            measured.figures |= {"judge": self.judge.name} | voice_figures(asked, verdicts, self.judge.voices)
            measured.add(
                "accuracy", ((verdict.voice == voice, 1) for verdict, voice in zip(verdicts, asked, strict=True))
            )

    def _add_cosine(self, written: Sequence[Written], measured: Measured) -> None:
        if paired := [each for each in written if each.real]:
            measured.figures["cosine_model"] = self.similarity.name
            cosines = self.similarity.cosines([each.post for each in paired], [each.real for each in paired])
            measured.add("cosine", ((cosine, 1) for cosine in cosines))

    def _add_clipscore(self, written: Sequence[Written], measured: Measured) -> None:
        if lost := [each.picture for each in written if each.picture and not each.picture.is_file()]:
            log.warning("CLIPScore leaves out %d missing pictures, such as %s. Pass --images DIR.", len(lost), lost[0])
        if shown := [each for each in written if each.picture and each.picture.is_file()]:
            pictures = [each.picture for each in shown if each.picture]
            measured.figures["clipscore_model"] = self.scorer.name
            for name, texts in {
                "clipscore": [each.post for each in shown],
                "clipscore_without_attributes": [without_attributes(each.post, each.brief) for each in shown],
            }.items():
                measured.add(name, ((score, 1) for score in self.scorer.scores(pictures, texts)))

    def _add_coverage(self, written: Sequence[Written], measured: Measured) -> None:
        for kind in KINDS:
            measured.add(f"draft_coverage_{kind}", (_covered(each.drafts, each.brief, kind) for each in written))
        for kind in KINDS:
            measured.add(f"coverage_{kind}", (_covered([each.post], each.brief, kind) for each in written))


def without_attributes(post: str, brief: Brief) -> str:
    """Without any hashtag, handle or link, and without the brief's entities."""
    reading = brief.read(post)
    return " ".join(replace_spans(post, _apart([*reading.entities, *(tag[:2] for tag in reading.tags)])).split())


def _apart(spans: list[tuple[int, int]]) -> Iterator[tuple[int, int, str]]:
    """One entity may lie within another."""
    done = 0
    for start, end in sorted(spans):
        if end > done:
            yield max(start, done), end, ""
            done = end


def _covered(texts: Sequence[str], brief: Brief, kind: str) -> tuple[int, int]:
    required = set(getattr(brief, KINDS[kind]))
    missing = brief.missing_entities if kind == "entities" else brief.missing_tags
    return sum(len(required.difference(missing(text))) for text in texts), len(required) * len(texts)
