"""Captions from a language model, here or at an endpoint, checked against the sentence."""

from collections.abc import Collection
from dataclasses import dataclass

import regex

from captionzoo.inference.chat import DRAFTS, ChatModel, Message
from captionzoo.inference.entailment import EntailmentModel
from captionzoo.inference.grave_news import grave_news
from captionzoo.memes import words
from captionzoo.memes.forms import BREAK, FORMS, PLAIN, split_caption, stock_form, top_and_bottom
from captionzoo.memes.judging import Caption

MAX_TOKENS = 48
MAX_CHARACTERS = 160
MAX_DRAFTS = 32
MAX_CONTRADICTION = 0.5
STEM_LETTERS = 4

INSTRUCTION = (
    "You write meme captions. Turn the sentence into one short, funny caption with the same mood, in the sentence's "
    "language. Keep what happened, and keep its names and numbers. Reply with only: top line | bottom line"
)
EXAMPLES = (
    ("joy", "I found ten pounds in an old coat", "found ten pounds in an old coat | time to retire"),
    ("anger", "My neighbour mows his lawn at 7 on Sundays", "neighbour mows at 7 on Sundays | I'm taking up bagpipes"),
    ("fear", "My boss wants a quick chat", "boss wants a quick chat | already packing my desk"),
    ("sadness", "I dropped my ice cream", "dropped my ice cream | at least the ants are happy"),
    ("neutral", "I bought a label maker", "bought a label maker | the cat now says CAT"),
)


@dataclass(frozen=True)
class JokeWriter:
    """A joke may add a punchline, but must stay on the sentence's subject and mood, and not contradict it."""

    model: ChatModel
    entailment: EntailmentModel

    def captions(self, sentence: str, emotion: str, forms: Collection[str], count: int, seed: int) -> list[Caption]:
        """Different captions in `forms` that pass the checks, the most faithful first. There may be none."""
        drafts = min(max(2 * count, DRAFTS), MAX_DRAFTS)
        replies = self.model.chat(messages(sentence, emotion, forms), count=drafts, seed=seed, max_tokens=MAX_TOKENS)
        texts: dict[tuple[str, ...], str] = {}
        for text in map(_caption_in, replies):
            if _keeps_to(sentence, text):
                texts.setdefault(tuple(_stems(text)), text)
        captions = [Caption(text, _form_of(text, forms)) for text in texts.values()]
        captions = [caption for caption in captions if caption.form in forms]
        relations = self.entailment.relations([(each.text.replace(BREAK, ". "), sentence) for each in captions])
        judged = sorted(zip(captions, relations, strict=True), key=lambda both: -both[1].entailment)
        return [caption for caption, relation in judged if relation.contradiction < MAX_CONTRADICTION]


def messages(sentence: str, emotion: str, forms: Collection[str]) -> list[Message]:
    """The instruction, an example of each mood, and the sentence."""
    conversation = [{"role": "system", "content": INSTRUCTION}]
    for mood, example, caption in EXAMPLES:
        conversation.append({"role": "user", "content": _request(example, mood)})
        conversation.append({"role": "assistant", "content": caption})
    shapes = [] if PLAIN in forms else [f'"{form.shape}"' for name, form in FORMS.items() if name in forms]
    wanted = f"\nUse the form: {' or '.join(shapes)}" if shapes else ""
    return [*conversation, {"role": "user", "content": _request(sentence, emotion) + wanted}]


def _request(sentence: str, emotion: str) -> str:
    return f"Mood: {emotion}\nSentence: {' '.join(sentence.split())}"


def _caption_in(reply: str) -> str:
    """Two lines with a break between them, however the model parted them; empty for anything else."""
    rows = regex.split(r"[|\n]", regex.sub(r'^["“](.*)["”]$', r"\1", reply.strip(), flags=regex.DOTALL))
    lines = [regex.sub(r"(?i)^\W*(top|bottom)( line| text)?:\**|(?<=\w)\.$", "", row.strip()) for row in rows]
    lines = [" ".join(line.split()) for line in lines if line.strip()]
    lines = top_and_bottom(lines[0]) if len(lines) == 1 else lines
    return BREAK.join(lines) if len(lines) == 2 and all(lines) else ""


def _keeps_to(sentence: str, caption: str) -> bool:
    """What an entailment model misses: another subject, a changed number, an echo, or a joke about something grave."""
    said = _stems(sentence)
    written = _stems(caption)
    numbers = set(regex.findall(r"\d+", sentence))
    copied = {line for _, _, example in EXAMPLES for line in split_caption(example.lower())[1:]}
    return (
        0 < len(caption) <= MAX_CHARACTERS
        and written != said
        and not set(said).isdisjoint(written)
        and (not numbers or numbers.issuperset(regex.findall(r"\d+", caption)))
        and copied.isdisjoint(split_caption(caption.lower()))
        and grave_news(caption) in (None, grave_news(sentence))
    )


def _stems(text: str) -> list[str]:
    """The starts of its words of substance; each Chinese or Japanese character counts as a word."""
    spaced = regex.sub(r"[\p{Han}\p{Hiragana}\p{Katakana}]", r" \g<0> ", text)
    return [word.lower()[:STEM_LETTERS] for word in words.split(spaced) if words.is_content(word)]


def _form_of(caption: str, forms: Collection[str]) -> str:
    """Without a catchphrase, a caption is taken to be in the form that was asked for, if that needs none."""
    asked = (name for name, form in FORMS.items() if name in forms and PLAIN not in forms and not form.catchphrase)
    return stock_form(caption) or next(asked, PLAIN)
