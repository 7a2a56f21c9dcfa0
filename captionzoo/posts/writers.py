"""Brief in, drafts out: from a fine-tuned run, a local instruction model or an endpoint."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from captionzoo.checkpoints.run_folder import Run
from captionzoo.decoding.options import SearchOptions
from captionzoo.errors import UsageError
from captionzoo.inference.endpoint import Endpoint
from captionzoo.posts.brief import Brief
from captionzoo.posts.prompts import Message, instructed_messages, restore_links, tuned_messages, without_copies

if TYPE_CHECKING:
    from captionzoo.inference.language_model import LocalModel

DEFAULT_EXAMPLES = 3
DRAFTS = 8  # decoded together; one number, so that one program is compiled
TEMPERATURE = 0.7
SHORT_LINE = 160  # characters; a post about a longer one gets twice the tokens
SHORT_POST = 80  # tokens


class Writer(Protocol):
    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        """Up to `count` drafts, with their links written out."""


@dataclass(frozen=True)
class LocalWriter:
    model: "LocalModel"
    messages: Callable[[Brief], list[Message]]

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        messages = self.messages(brief)
        prompt, options = self.model.subwords.prompt(messages), sampling(brief)
        rounds = math.ceil(count / DRAFTS)
        answers = [each for turn in range(rounds) for each in self.model.answer(prompt, options, seed * rounds + turn)]
        return restore_links(without_copies([text for text, ended in answers[:count] if ended], messages), brief)


@dataclass(frozen=True)
class EndpointWriter:
    endpoint: Endpoint
    messages: Callable[[Brief], list[Message]]

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        messages = self.messages(brief)
        return restore_links(without_copies(self.endpoint.chat(messages, count=count, seed=seed), messages), brief)


def sampling(brief: Brief, drafts: int = DRAFTS) -> SearchOptions:
    tokens = SHORT_POST * (1 if len(brief.about) <= SHORT_LINE else 2)
    return SearchOptions(
        "sample", drafts, max_length=tokens, no_repeat=8, temperature=TEMPERATURE, top_k=40, top_p=0.95
    )


def load_writer(
    run: str | Path | None = None,
    endpoint: str | None = None,
    model: str | None = None,
    examples: int | None = None,
    selective: bool = True,
) -> Writer:
    """Without arguments, the bundled writer. A `model` without an `endpoint` is a hub name or folder."""
    if model is None:
        if examples is not None or not selective:
            raise UsageError("A fine-tuned writer's prompt is fixed. --examples and --non-selective go with --model.")
        return _tuned_writer(Run.find(run, "post"))
    shown = DEFAULT_EXAMPLES if examples is None else examples
    messages = partial(instructed_messages, examples=shown, selective=selective)
    if endpoint:
        return EndpointWriter(Endpoint(endpoint, model), messages)
    from captionzoo.inference.language_model import LocalModel

    return LocalWriter(LocalModel.named(model), messages)


def default_models() -> list[str]:
    """What the bundled writer downloads, as owner/model@revision."""
    return ["{name}@{revision}".format(**Run.find(None, "post").description.preprocessing["writer"])]


def _tuned_writer(run: Run) -> LocalWriter:
    from captionzoo.inference.language_model import LocalModel

    messages = partial(tuned_messages, selective=run.description.options["selective"])
    return LocalWriter(LocalModel.of(run), messages)
