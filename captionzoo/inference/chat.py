"""Messages in, drafts out: one contract for a language model on this machine and for one at an endpoint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from captionzoo.decoding.options import SearchOptions
from captionzoo.interruption import check_cancelled

if TYPE_CHECKING:
    from captionzoo.inference.language_model import LocalModel

Message = dict[str, str]  # has a "role" and a "content"

DRAFTS = 8  # decoded together; one number, so that one program is compiled
TEMPERATURE = 0.7


class ChatModel(Protocol):
    """Answers a conversation several times over."""

    def chat(self, messages: Sequence[Message], *, count: int, seed: int, max_tokens: int) -> list[str]:
        """Up to `count` sampled replies, each of which ended by itself."""


@dataclass(frozen=True)
class LocalChat:
    """A model on this machine. Each value of `max_tokens` is a program of its own, so use few."""

    model: "LocalModel"

    def chat(self, messages: Sequence[Message], *, count: int, seed: int, max_tokens: int) -> list[str]:
        """Up to `count` sampled replies, each of which ended by itself."""
        prompt = self.model.subwords.prompt(messages)
        rounds = math.ceil(count / DRAFTS)
        answers = []
        for turn in range(rounds):
            check_cancelled()
            answers += self.model.answer(prompt, sampling(max_tokens), seed * rounds + turn)
        return [text for text, ended in answers[:count] if ended]


def sampling(max_tokens: int, drafts: int = DRAFTS) -> SearchOptions:
    """How a local model draws its drafts."""
    return SearchOptions(
        "sample", drafts, max_length=max_tokens, no_repeat=8, temperature=TEMPERATURE, top_k=40, top_p=0.95
    )


def load_chat_model(model: str, endpoint: str | None = None) -> ChatModel:
    """`model` is its name at `endpoint`, or without one a hub name or folder."""
    if endpoint:
        from captionzoo.inference.endpoint import Endpoint

        return Endpoint(endpoint, model)
    from captionzoo.inference.language_model import LocalModel

    return LocalChat(LocalModel.named(model))
