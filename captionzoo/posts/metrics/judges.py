"""Chooses a judge of voice, and keeps out one that was trained on the writer's posts."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.labelled import DIGEST_BYTES, Example
from captionzoo.errors import UsageError, UserError
from captionzoo.inference.endpoint import Endpoint
from captionzoo.posts.metrics.g_eval import LikelihoodJudge, ReasoningJudge
from captionzoo.posts.metrics.verdicts import Judge, Verdict, judged_text
from captionzoo.posts.voices import VOICES

if TYPE_CHECKING:
    from captionzoo.inference.classifier import EmotionClassifier

BUNDLED_JUDGE = Path(__file__).with_name("judge")
CORPUS_DIGESTS = Path(__file__).with_name("corpus_digests.txt")  # of the posts behind the ranker and the bundled writer
CHANCE_OVERLAP = 0.05


class ClassifierJudge:
    """A text classifier whose labels are voices."""

    def __init__(self, run: Run, name: str) -> None:
        stored = run.description.preprocessing
        self.run = run
        self.name = name
        self.seen = unpacked(stored["seen"])
        self.voices = [label.casefold() for label in stored["labels"]]
        if others := sorted(set(self.voices) - set(VOICES)):
            raise UserError(f'{run.folder} has the label "{others[0]}". A judge\'s are voices: {", ".join(VOICES)}.')

    def verdicts(self, posts: Sequence[str]) -> list[Verdict]:
        """One for each post."""
        return [Verdict(self.voices[best]) for best in self._classifier.probabilities(posts).argmax(axis=1)]

    @cached_property
    def _classifier(self) -> "EmotionClassifier":
        from captionzoo.inference.classifier import EmotionClassifier

        return EmotionClassifier.load(self.run.folder)


def load_judge(judge: str | Path | None = None, judge_endpoint: str | None = None, reasoned: bool = False) -> Judge:
    """`judge` is "bundled", a classifier's run, a chat model's hub name or folder, or its name at `judge_endpoint`."""
    name = str(judge or "bundled")
    if judge_endpoint:
        if not judge:
            raise UsageError("--judge-endpoint needs --judge NAME, the name that the server gives its model.")
        return ReasoningJudge.remote(f"{name}, reasoned", Endpoint(judge_endpoint, name))
    if Run.is_named_by(name):
        if reasoned:
            raise UsageError("A classifier does not reason. With --reasoned, name a language model as --judge.")
        classifier = ClassifierJudge(Run.find(BUNDLED_JUDGE if name == "bundled" else name, "emotion"), name)
        refuse_shared_training_data(
            classifier, unpacked(CORPUS_DIGESTS.read_text("ascii")), "the corpus that ranks drafts"
        )
        return classifier
    from captionzoo.inference.language_model import LocalModel
    from captionzoo.pretrained.hub import find_model
    from captionzoo.pretrained.language_models import LlamaCheckpoint, open_checkpoint

    checkpoint = open_checkpoint(find_model(name))
    if not isinstance(checkpoint, LlamaCheckpoint):
        raise UserError(f"{name} is no chat model. A judge is a classifier's run, or a model such as SmolLM2.")
    model = LocalModel(checkpoint)
    return ReasoningJudge.local(f"{name}, reasoned", model) if reasoned else LikelihoodJudge(name, model)


def refuse_shared_training_data(judge: Judge, posts: set[bytes], whose: str) -> None:
    """A judge would know such posts by their habits, and not by their voice."""
    if isinstance(judge, ClassifierJudge):
        shared = len(judge.seen & posts)
        if shared > CHANCE_OVERLAP * min(len(judge.seen), len(posts)):
            raise UserError(
                f"The judge {judge.name} was trained on {shared:,} posts of {whose}, so it would flatter. "
                "Name another as --judge, or leave out the voice with --metric."
            )


def digests(posts: Iterable[str]) -> set[bytes]:
    """As a classifier's run lists what it learned from, whether that was with the tags or without."""
    return {Example(text, "", None).digest for post in posts for text in (post, judged_text(post))}


def packed(found: set[bytes]) -> str:
    """Digests as one text, for a run's description."""
    return base64.b64encode(b"".join(sorted(found))).decode()


def unpacked(text: str) -> set[bytes]:
    """Undoes `packed`."""
    return set(map(bytes, zip(*[iter(base64.b64decode(text))] * DIGEST_BYTES, strict=False)))
