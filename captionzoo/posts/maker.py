"""From a photo or a line to ranked posts that keep the guarantees."""

from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.pictures import load_image
from captionzoo.errors import UsageError, UserError
from captionzoo.inference.chat import DRAFTS
from captionzoo.inference.endpoint import EndpointError, NoUsableReply, api_key
from captionzoo.interruption import check_cancelled
from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.checks.guarantees import faults, has_words, last_resort, overflows
from captionzoo.posts.checks.meaning import MeaningCheck, is_english
from captionzoo.posts.shortlist import Check, Shortlist, no_faults
from captionzoo.posts.text import plain

if TYPE_CHECKING:
    from captionzoo.posts.writers import Writer

MAX_POSTS = 10
MAX_EXAMPLES = 4
ROUNDS = 3


@dataclass(frozen=True)
class Post:
    """A caption, and what to know before you publish it."""

    caption: str
    description: str  # of the picture, fit for alt text; without a picture, the user's line
    warnings: tuple[str, ...] = ()
    last_resort: bool = False


class PostMaker:
    """Each model is loaded once, when it is first needed. `describer` is a name or a function of a picture."""

    def __init__(
        self,
        run: str | Path | None = None,
        endpoint: str | None = None,
        model: str | None = None,
        describer: str | Path | Callable[[Any], str] | None = None,
        examples: int | None = None,
        selective: bool = True,
        *,
        writer: "Writer | None" = None,
        meaning: Check | None = None,
    ) -> None:
        if run and (endpoint or model):
            raise UsageError("--run names a writer of its own. Leave out --endpoint and --model, or --run.")
        if endpoint and not model:
            raise UsageError("--endpoint needs --model NAME, the name that the server gives its model.")
        if describer == "endpoint" and not endpoint:
            raise UsageError("--describer endpoint needs --endpoint URL and --model NAME.")
        if examples is not None and not 0 <= examples <= MAX_EXAMPLES:
            raise UsageError(f"--examples takes 0 to {MAX_EXAMPLES}, not {examples}.")
        if run:
            Run.find(run, "post")
        if endpoint:
            api_key(endpoint)
        self.run = run
        self.endpoint = endpoint
        self.model = model
        self.examples = examples
        self.selective = selective
        self.describer_name = None if callable(describer) or describer is None else str(describer)
        if writer is not None:
            self.writer = writer
        if meaning is not None:
            self.meaning = meaning
        if callable(describer):
            self.describer = describer

    @cached_property
    def meaning(self) -> Check:
        """The check by an entailment model, which runs here even when an endpoint writes."""
        return MeaningCheck()

    @cached_property
    def writer(self) -> "Writer":
        """Drafts posts from a brief."""
        from captionzoo.posts.writers import load_writer

        return load_writer(self.run, self.endpoint, self.model, self.examples, self.selective)

    @cached_property
    def describer(self) -> Callable[[Any], str]:
        """Gives a picture's pixels one sentence."""
        is_remote = self.describer_name == "endpoint"
        from captionzoo.inference.describers import load_describer

        return load_describer(self.describer_name, *((self.endpoint, self.model) if is_remote else ()))

    def identity(self) -> list[Any]:
        """Differs when the models do, also when a folder has been trained further."""
        names = (self.run, self.model, self.describer_name)
        weights = sorted(file for name in names if name for file in Path(name).glob("*.safetensors"))
        stamps = [file.stat().st_mtime_ns for file in weights]
        return [*names, stamps, self.endpoint, self.examples, self.selective]

    def write(self, picture: Any = None, *, n: int = 3, seed: int = 0, **asked: Any) -> list[Post]:
        """From 1 to `n` different posts, best first. `asked` are the arguments of `make_brief`."""
        return self.answer(*check_request(picture, n, **asked), n=n, seed=seed)

    def answer(
        self, brief: Brief, pixels: Any = None, *, n: int = 3, seed: int = 0, used: Set[str] = frozenset()
    ) -> list[Post]:
        """The slow half of `write`, for what `check_request` has passed. Its errors are the models' own.

        A post with one of the `used` voice sentences ranks last.
        """
        if pixels is not None:
            brief = replace(brief, scene=" ".join(plain(self.describer(pixels)).split()))
        description = brief.scene or brief.about
        warnings = brief.warnings
        if overflows(brief):
            warnings += (f"The line is too long for {brief.platform.name}. Check what this post leaves out.",)
        if not is_english(brief):
            warnings += ("The line is not in English, so its tags and digits were checked, but not its meaning.",)
        shortlist = Shortlist(brief, self._meaning_check(brief), used)
        failure = self._draft(shortlist, n, seed)
        captions = shortlist.best(n)
        if not captions:
            return [_last_resort_post(brief, description, warnings, shortlist.rejections, failure)]
        if len(captions) < n:
            cause = f"were written. {failure}" if failure else "passed the checks and differed enough."
            warnings += (f"Only {len(captions)} of the {n} posts asked for {cause}",)
        return [Post(caption, description, warnings) for caption in captions]

    def faults(self, post: str, brief: Brief) -> list[str]:
        """Each completes the sentence "The post ...". A post with none may be given to the user."""
        return faults(post, brief) or self._meaning_check(brief)(post, brief)

    def _meaning_check(self, brief: Brief) -> Check:
        return self.meaning if is_english(brief) else no_faults

    def _draft(self, shortlist: Shortlist, n: int, seed: int) -> str:
        """Fills the shortlist. Returns what the endpoint did, if that ended the rounds."""
        count = 2 * n if self.endpoint else max(DRAFTS, 2 * n)
        for attempt in range(ROUNDS):
            check_cancelled()
            try:
                shortlist.add(self.writer.write(shortlist.brief, count, seed * ROUNDS + attempt))
            except EndpointError as error:
                if isinstance(error, NoUsableReply) or shortlist.best(n):
                    return str(error)
                raise
            if len(shortlist.best(n)) == n:
                break
        return ""


def check_count(n: int) -> None:
    """Refuses a number of posts that cannot be asked for."""
    if not 1 <= n <= MAX_POSTS:
        raise UsageError(f"-n takes 1 to {MAX_POSTS}, not {n}.")


def check_request(picture: Any, n: int, **asked: Any) -> tuple[Brief, Any]:
    """Refuses what cannot work before any model loads. Gives the brief and the picture's pixels, if any."""
    check_count(n)
    brief = make_brief(**asked)
    if picture is None and not has_words(brief):
        raise UserError("There is nothing to write about. Give a picture or a line.")
    return brief, None if picture is None else load_image(picture)


def make_post(picture: Any = None, **options: Any) -> Post:
    """The best post, in one call. `options` are those of `PostMaker` and of its `write`."""
    own = {name: options.pop(name) for name in signature(PostMaker).parameters if name in options}
    return PostMaker(**own).write(picture, **{"n": 1} | options)[0]


def _last_resort_post(
    brief: Brief, description: str, warnings: tuple[str, ...], rejections: Counter[str], failure: str
) -> Post:
    if not has_words(brief) and not brief.scene:
        raise UserError("The describer found nothing to say about the picture. Give a line.")
    caption = last_resort(brief)
    source = "your own line" if has_words(brief) else "the picture's description"
    why = "".join(f" The usual fault: it {fault}." for fault, _ in rejections.most_common(1))
    cause = failure or f"No draft passed the checks.{why}"
    warnings += (f"Last resort: this is {source} with its tags. {cause}",)
    if not overflows(brief):
        warnings += tuple(f"It {fault}." for fault in faults(caption, brief))
    return Post(caption, description, warnings, last_resort=True)
