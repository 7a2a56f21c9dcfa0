"""The models behind the server. Each is loaded once, and run once so that it is compiled."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from captionzoo.checkpoints.run_folder import Run
from captionzoo.downloads import needs_download
from captionzoo.errors import UserError, unknown_name
from captionzoo.memes.maker import Candidate as MemeCandidate
from captionzoo.memes.maker import MemeMaker
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.maker import Post, PostMaker
from captionzoo.posts.profile import Profile
from captionzoo.posts.voices import NOTICE
from captionzoo.web.lanes import Batcher, Lanes
from captionzoo.web.progress import Progress

if TYPE_CHECKING:
    from captionzoo.inference.captioner import Candidate, Captioner

log = logging.getLogger(__name__)

Loaded = TypeVar("Loaded")

BUNDLED = "bundled"
# The search is compiled for 1, 8 and 32 pictures. Filling 9 up to 32 costs more than a second batch of 8.
CAPTION_BATCH = 8
SAMPLE_SENTENCE = "The bus is late again"


class ModelError(UserError):
    """The request was right, and a model could not be loaded or reached."""


class Model(Generic[Loaded]):
    """Loads on the first call. After a failure, such as a lost connection, the next call tries again."""

    def __init__(self, progress: Progress, job: str, name: str, load: Callable[[], Loaded]) -> None:
        self._loading, self._load = partial(progress.task, job, f"Loading {name}"), load
        self._loaded: Loaded | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Loaded:
        with self._lock:
            if self._loaded is None:
                try:
                    with self._loading():
                        self._loaded = self._load()
                except UserError as error:
                    raise ModelError(str(error)) from error
            return self._loaded


class ServedRun:
    def __init__(self, run: Run, progress: Progress) -> None:
        self.run = run
        self.captioner = Model(progress, "caption", "the captioner", self._load)
        self.batcher = Batcher(self._search, CAPTION_BATCH)
        self.loaded_size: int = run.description.preprocessing["loaded_size"]

    def caption(self, pixels: np.ndarray) -> str:
        return self.captioner().caption(pixels)

    def word_lights(self, square: np.ndarray, candidate: "Candidate") -> list[tuple[str, np.ndarray]]:
        from captionzoo.captions.looks import word_lights

        return word_lights(self.captioner(), square, candidate)

    def _search(self, squares: list[np.ndarray]) -> "list[list[Candidate]]":
        captioner = self.captioner()
        return captioner.search(captioner.model_inputs(squares))

    def _load(self) -> "Captioner":
        from captionzoo.inference.captioner import Captioner

        captioner = Captioner.load(self.run.folder)
        blank = captioner.model_inputs([np.zeros((self.loaded_size, self.loaded_size, 3), "uint8")])
        for size in (1, CAPTION_BATCH):
            captioner.search(blank.repeat(size, axis=0))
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
        self.memes, self.posts, self.brand = memes or MemeMaker(), posts or PostMaker(), brand or Profile()
        self.progress, self.lanes = Progress(), Lanes()
        self.runs: dict[str, ServedRun] = {}
        folders = list(dict.fromkeys([*runs, BUNDLED]))
        for folder in folders:
            run = Run.find(None if folder == BUNDLED else folder, "caption")
            name = BUNDLED if folder == BUNDLED else run.name
            while name in self.runs:
                name = f"{name} ({len(self.runs) + 1})"
            self.runs[name] = ServedRun(run, self.progress)
        self._asked_for = list(self.runs.values())[: len(runs) or 1]

        model = partial(Model, self.progress)
        self.classifier = model("meme", "the mood classifier", lambda: self.memes.classifier.classify(SAMPLE_SENTENCE))
        self.meme_writer = model("meme", "the meme writer", lambda: self.memes.captioner.captions(SAMPLE_SENTENCE))
        self.describer: Model = model("post", "the model that reads photos", lambda: self.posts.describer)
        for folder, served in zip(folders, self.runs.values(), strict=True):
            if str(folder) == self.posts.describer_name:  # one copy serves both jobs
                self.describer, self.posts.describer = served.captioner, served.caption
        self.post_writer = model("post", "the writer", lambda: self.posts.writer)

    def find_run(self, name: str | None) -> ServedRun:
        name = name or next(iter(self.runs))
        if name not in self.runs:
            raise unknown_name("run", name, self.runs)
        return self.runs[name]

    def make_memes(self, text: str, emotion: str | None, exact: bool, **choices: Any) -> list[MemeCandidate]:
        if not emotion:
            self.classifier()
        if not exact:
            self.meme_writer()
        return self.memes.make(text, emotion=emotion, exact=exact, **choices)

    def write_posts(self, brief: Brief, pixels: np.ndarray | None, n: int, seed: int) -> list[Post]:
        if pixels is not None:
            self.describer()
        self.post_writer()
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
            steps += [self.describer, self.post_writer if self.posts.endpoint else self._write_sample]
        for step in steps:
            try:
                step()
            except ModelError as error:
                log.error("captionzoo: %s", error)

    def _write_sample(self) -> None:
        """A local writer compiles during its first post."""
        self.write_posts(make_brief(SAMPLE_SENTENCE, NOTICE), np.zeros((64, 64, 3), "uint8"), n=1, seed=0)
