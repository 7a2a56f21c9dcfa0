"""Brief in, drafts out: from a fine-tuned run, a local instruction model or an endpoint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from captionzoo.checkpoints.run_folder import Run
from captionzoo.errors import UsageError
from captionzoo.inference.chat import ChatModel, LocalChat, Message, load_chat_model
from captionzoo.posts.brief import Brief
from captionzoo.posts.prompts import instructed_messages, restore_links, tuned_messages, without_copies

DEFAULT_EXAMPLES = 3
SHORT_LINE = 160  # characters; a post about a longer one gets twice the tokens
SHORT_POST = 80  # tokens
ENDPOINT_POST = 300  # tokens; larger models write more


class Writer(Protocol):
    """Drafts posts. The guarantees are checked afterwards, so they hold for any writer."""

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        """Up to `count` drafts, with their links written out."""


@dataclass(frozen=True)
class ChatWriter:
    """Puts a brief to a chat model."""

    chat_model: ChatModel
    messages: Callable[[Brief], list[Message]]
    max_tokens: int = SHORT_POST

    def write(self, brief: Brief, count: int, seed: int) -> list[str]:
        """Up to `count` drafts, with their links written out."""
        messages = self.messages(replace(brief, mentions=brief.known_mentions))  # code adds the others at the end
        max_tokens = self.max_tokens * (1 if len(brief.about) <= SHORT_LINE else 2)
        drafts = self.chat_model.chat(messages, count=count, seed=seed, max_tokens=max_tokens)
        return restore_links(without_copies(drafts, messages), brief)


def load_writer(
    run: str | Path | None = None,
    endpoint: str | None = None,
    model: str | None = None,
    examples: int | None = None,
    selective: bool = True,
) -> ChatWriter:
    """Without arguments, the bundled writer. A `model` without an `endpoint` is a hub name or folder."""
    if model is None:
        if examples is not None or not selective:
            raise UsageError("A fine-tuned writer's prompt is fixed. --examples and --non-selective go with --model.")
        return _tuned_writer(Run.find(run, "post"))
    shown = DEFAULT_EXAMPLES if examples is None else examples
    messages = partial(instructed_messages, examples=shown, selective=selective)
    return ChatWriter(load_chat_model(model, endpoint), messages, ENDPOINT_POST if endpoint else SHORT_POST)


def default_models() -> list[str]:
    """What the bundled writer downloads, as owner/model@revision."""
    return ["{name}@{revision}".format(**Run.find(None, "post").description.preprocessing["writer"])]


def _tuned_writer(run: Run) -> ChatWriter:
    from captionzoo.inference.language_model import LocalModel

    messages = partial(tuned_messages, selective=run.description.options["selective"])
    return ChatWriter(LocalChat(LocalModel.of(run)), messages)
