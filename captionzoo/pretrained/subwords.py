"""A pretrained writer's tokenizer, with its ids moved up to make room for the decoder's own four."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from tokenizers import Tokenizer

from captionzoo.data_pipeline.vocabulary import UNKNOWN
from captionzoo.errors import UserError
from captionzoo.pretrained.hub import ModelFiles

SHIFT = UNKNOWN + 1
Messages = Sequence[dict[str, str]]  # each has a "role" and a "content"

LINE_BREAK = "Ċ"  # as byte-level BPE spells it
CODE_POINT = r"\[u([0-9a-f]{2,6})\]"
SPELLED = re.compile(rf"{CODE_POINT}|\[[a-z][a-z0-9 -]+\]")


def read_tokenizer(files: ModelFiles) -> Tokenizer:
    path = files.path("tokenizer.json")
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"{path} is not a readable tokenizer ({error}). Save or download it again.") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is only text
    return tokenizer


class Subwords:
    """START stands for `opener`, the token after which the model begins to answer, and END for `closer`."""

    opener: str
    closer: str

    def __init__(self, files: ModelFiles) -> None:
        self.name, self.tokenizer = files.name, read_tokenizer(files)

    def prompt(self, messages: Messages) -> list[int]:
        raise NotImplementedError

    def encode(self, text: str) -> list[int]:
        return [token + SHIFT for token in self.tokenizer.encode(text, add_special_tokens=False).ids]

    def decode(self, tokens: Iterable[int]) -> str:
        return self.tokenizer.decode([int(token) - SHIFT for token in tokens if token >= SHIFT])

    def named(self, token: str) -> int:
        if (found := self.tokenizer.token_to_id(token)) is None:
            raise UserError(f"{self.name} has no token {token}, so it takes prompts in another form. Choose another.")
        return found + SHIFT

    def ordinary(self) -> list[int]:
        """The tokens that a text may hold."""
        special = {token for token, added in self.tokenizer.get_added_tokens_decoder().items() if added.special}
        return [token + SHIFT for token in range(self.tokenizer.get_vocab_size()) if token not in special]


class ChatSubwords(Subwords):
    """ChatML, as SmolLM2 and Qwen2 read it."""

    opener, closer = LINE_BREAK, "<|im_end|>"

    def prompt(self, messages: Messages) -> list[int]:
        start = self.named("<|im_start|>")
        tokens = []
        for message in messages:
            turn = self.encode(f"{message['role']}\n{message['content']}")
            tokens += [start, *turn, self.named(self.closer), self.named(LINE_BREAK)]
        return [*tokens, start, *self.encode("assistant")]


class SmolLm3Subwords(ChatSubwords):
    """An empty thought tells a reasoning model to answer at once."""

    def prompt(self, messages: Messages) -> list[int]:
        thought = [self.named("<think>"), *self.encode("\n\n"), self.named("</think>")]
        return [*super().prompt(messages), self.named(LINE_BREAK), *thought]


class Qwen3Subwords(SmolLm3Subwords):
    """It leaves an empty line after the thought."""

    opener = 2 * LINE_BREAK


class Llama3Subwords(Subwords):
    """Each turn has a header."""

    opener, closer = 2 * LINE_BREAK, "<|eot_id|>"

    def prompt(self, messages: Messages) -> list[int]:
        def header(role: str) -> list[int]:
            return [self.named("<|start_header_id|>"), *self.encode(role), self.named("<|end_header_id|>")]

        tokens = [self.named("<|begin_of_text|>")]
        for message in messages:
            tokens += [*header(message["role"]), *self.encode(f"\n\n{message['content']}"), self.named(self.closer)]
        return tokens + header("assistant")


class T5Subwords(Subwords):
    """Its vocabulary lacks emoji, line breaks and most scripts. They are spelled out: [party popper], [uf1]."""

    opener, closer = "<pad>", "</s>"

    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        self.survives = cache(self._round_trips)

    def prompt(self, messages: Messages) -> list[int]:
        lines = (line for message in messages for line in message["content"].splitlines() if line)
        return [*self.encode(" | ".join(lines)), self.named(self.closer)]

    def encode(self, text: str) -> list[int]:
        spelled = []
        for place, character in enumerate(text):
            if character == " ":
                kept = 0 < place < len(text) - 1 and text[place - 1] != " "
            else:
                looks_spelled = (match := SPELLED.match(text, place)) and _unspell(match) != match[0]
                kept = self.survives(character) and not looks_spelled
            spelled.append(character if kept else _spell(character))
        return super().encode("".join(spelled))

    def decode(self, tokens: Iterable[int]) -> str:
        return SPELLED.sub(_unspell, super().decode(tokens))

    def _round_trips(self, character: str) -> bool:
        return super().decode(super().encode(f"a{character}a")) == f"a{character}a"


def _spell(character: str) -> str:
    is_symbol = unicodedata.category(character) == "So"
    return f"[{unicodedata.name(character).lower() if is_symbol else f'u{ord(character):02x}'}]"


@cache
def named_symbols() -> dict[str, str]:
    """The characters that are spelled by name, by their spelling. Unicode's first two planes hold them all."""
    return {_spell(each): each for each in map(chr, range(0x20000)) if unicodedata.category(each) == "So"}


def _unspell(match: re.Match[str]) -> str:
    with suppress(ValueError):
        if match[1]:
            return chr(int(match[1], 16)).encode().decode()  # no lone surrogate
    return named_symbols().get(match[0], match[0])
