"""The models behind the server. Each is loaded once, and run once so that its programs are ready."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from captionzoo.captions.looks import word_lights
from captionzoo.checkpoints.run_folder import Run
from captionzoo.downloads import needs_download
from captionzoo.errors import UserError, unknown_name
from captionzoo.inference.captioner import DEFAULT_RUN, Candidate, Captioner, takes_prompt
from captionzoo.interruption import cancelled_by
from captionzoo.memes.maker import Candidate as MemeCandidate
from captionzoo.memes.maker import MemeMaker
from captionzoo.memes.templates import Template
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.checks.meaning import is_english
from captionzoo.posts.maker import Post, PostMaker
from captionzoo.posts.profile import Profile
from captionzoo.posts.voices import NOTICE
from captionzoo.web.lanes import Batcher, Lane, Lanes
from captionzoo.web.progress import Progress

log = logging.getLogger(__name__)

Loaded = TypeVar("Loaded")

BUNDLED = "bundled"
CAPTION_BATCH = 8
PROMPTED_BATCH = 4  # SmolVLM gains little from more, and a batch cannot be cancelled
SAMPLE_SENTENCE = "The bus is late again"


class ModelError(UserError):
    """The request was right, and a model could not be loaded or reached."""


class Model(Generic[Loaded]):
    """Loads on the first call. After a failure, such as a lost connection, the next call tries again."""

    def __init__(self, progress: Progress, job: str, name: str, load: Callable[[], Loaded]) -> None:
        self._loading = partial(progress.task, job, f"Loading {name}")
        self._load = load
        self.loaded: Loaded | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Loaded:
        with self._lock:
            if self.loaded is None:
                try:
                    # The next request needs the model too, so cancelling this one does not stop the loading.
                    with self._loading(), cancelled_by(threading.Event()):
                        self.loaded = self._load()
                except UserError as error:
                    raise ModelError(str(error)) from error
            return self.loaded


class ServedRun:
    """A captioner, and the threads that load it and run it on batches."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self.run = run
        self.captioner = Model(progress, "caption", "the captioner", self._load)
        self.takes_prompt = takes_prompt(run)
        self.loading = Lane()
        size = PROMPTED_BATCH if self.takes_prompt else CAPTION_BATCH
        self.batcher: Batcher[Any, list[Candidate]] = Batcher(self._search, size)

    def caption(self, pixels: np.ndarray) -> str:
        """The best caption, for a post to be written from."""
        return self.captioner().caption(pixels)

    def word_lights(self, picture: Any, candidate: Candidate) -> list[tuple[str, np.ndarray]]:
        """Each word of a candidate, with the parts of the picture that made it more likely."""
        return word_lights(self.captioner(), picture, candidate)

    def _search(self, pictures: list[Any], **options: Any) -> list[list[Candidate]]:
        captioner = self.captioner()
        return captioner.search(captioner.model_inputs(pictures), **options)

    def _load(self) -> Captioner:
        captioner = Captioner.load(self.run.folder)
        captioner.prepare()
        return captioner


class Studio:
    """Making one checks every folder and loads nothing. The first of `runs` is the default captioner."""

    def __init__(
        self,
        runs: Sequence[str | Path] = (),
        memes: MemeMaker | None = None,
        posts: PostMaker | None = None,
        brand: Profile | None = None,
    ) -> None:
        self.memes = memes or MemeMaker()
        self.posts = posts or PostMaker()
        self.brand = brand or Profile()
        self.progress = Progress()
        self.lanes = Lanes()
        self.post_model_name = _model_name(self.posts.model or self.posts.run)
        self.meme_model_name = _model_name(self.memes.model or self.memes.run)
        self.runs: dict[str, ServedRun] = {}
        folders = list(dict.fromkeys([*runs, DEFAULT_RUN, BUNDLED]))
        for folder in folders:
            run = Run.find(folder, "caption")
            name = str(folder) if folder in (DEFAULT_RUN, BUNDLED) else run.name
            while name in self.runs:
                name = f"{name} ({len(self.runs) + 1})"
            self.runs[name] = ServedRun(run, self.progress)
        self._asked_for = list(self.runs.values())[: len(runs) or 1]

        model = partial(Model, self.progress)
        self.classifier = model("meme", "the mood classifier", lambda: self.memes.classifier.classify(SAMPLE_SENTENCE))
        self.meme_writer = model("meme", "the meme writer", lambda: self.memes.captioner.captions(SAMPLE_SENTENCE))
        self.describer: Model = model("post", "the model that reads photos", lambda: self.posts.describer)
        has_describer = "describer" in vars(self.posts)
        for folder, served in zip(folders, self.runs.values(), strict=True):
            if not has_describer and str(folder) == (self.posts.describer_name or DEFAULT_RUN):  # one copy serves both
                self.describer = served.captioner
                self.posts.describer = served.caption
        self.post_writer = model("post", "the writer", lambda: self.posts.writer)
        self.meaning_check = model("post", "the model that checks posts", lambda: self.posts.meaning)

    def find_run(self, name: str | None) -> ServedRun:
        """A run by the name that /api/settings gives it; by default the first."""
        name = name or next(iter(self.runs))
        if name not in self.runs:
            raise unknown_name("run", name, self.runs)
        return self.runs[name]

    def make_memes(
        self, text: str, emotion: str | None, exact: bool, template: Template | None, **choices: Any
    ) -> list[MemeCandidate]:
        """Loads the models that this request needs, and makes its memes."""
        if not emotion and not (exact and template):
            self.classifier()
        if not exact:
            self.meme_writer()
        return self.memes.make(text, emotion=emotion, exact=exact, template=template, **choices)

    def write_posts(self, brief: Brief, pixels: np.ndarray | None, n: int, seed: int) -> list[Post]:
        """Loads the models that this brief needs, and writes its posts."""
        if pixels is not None:
            self.describer()
        self.post_writer()
        if is_english(brief):
            self.meaning_check()
        try:
            with self.progress.task("post", "Writing"):
                return self.posts.answer(brief, pixels, n=n, seed=seed)
        except UserError as error:
            raise ModelError(str(error)) from error

    def warm_up(self, everything: bool = False) -> None:
        """Unless asked for everything, it downloads nothing and leaves the post models, which take gigabytes."""
        with_runs: list[tuple[Model, Run]] = [(served.captioner, served.run) for served in self._asked_for]
        with_runs.append((self.meme_writer, Run.find(self.memes.run, "meme")))
        with_runs.append((self.classifier, Run.find(self.memes.emotion_run, "emotion")))
        steps: list[Callable] = [model for model, run in with_runs if everything or not needs_download(run)]
        if everything:
            steps += [
                self.describer,
                self.meaning_check,
                self.post_writer if self.posts.endpoint else self._write_sample,
            ]
        for step in steps:
            try:
                step()
            except ModelError as error:
                log.error("captionzoo: %s", error)

    def _write_sample(self) -> None:
        """A local writer is converted during its first post."""
        self.write_posts(make_brief(SAMPLE_SENTENCE, NOTICE), np.zeros((64, 64, 3), "uint8"), n=1, seed=0)


def _model_name(source: str | Path | None) -> str:
    """The last part of a name or folder, so that no path reaches the page."""
    return Path(source).absolute().name if source else BUNDLED
