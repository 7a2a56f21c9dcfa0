"""Sentences to the captioner's inputs, and memes to and from its tokens."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from itertools import takewhile

import numpy as np
import regex

from captionzoo.checkpoints.run_folder import Run
from captionzoo.data_pipeline.readers.pairs import Pair
from captionzoo.data_pipeline.vocabulary import PAD, SPECIAL_TOKENS, UNKNOWN
from captionzoo.memes import words
from captionzoo.memes.forms import BREAK, EMOTIONS, FORMS, split_caption

BAR = BREAK.strip()
LEARNED_COUNT = 6  # a rarer word of a sentence is known only by its frozen vector and its traits
ASIDE_SHARE = 0.6
Piece = str | int  # a token of the vocabulary, or a place in the sentence


@dataclass(frozen=True)
class Lexicon:
    known: list[str]  # sentence words in lower case
    learned: int  # how many of them have an embedding
    tokens: list[str]  # what a meme may hold besides copies: "(form)", stock phrases, and words
    asides: list[str]  # words that memes mostly leave out of their sentence, such as "ugh" and "furious"

    @classmethod
    def build(cls, pairs: Sequence[Pair], min_count: int, vector_words: Iterable[str] = ()) -> "Lexicon":
        counts = Counter(word.lower() for pair in pairs for word in words.split(pair.sentence))
        learned = SPECIAL_TOKENS + _common(counts, LEARNED_COUNT)
        known = list(dict.fromkeys([*learned, *vector_words]))
        tokens = [*SPECIAL_TOKENS, BAR, words.DROP_S, words.ADD_S]
        return cls(known, len(learned), tokens, _asides(pairs)).grown(pairs, min_count)

    @classmethod
    def of(cls, run: Run) -> "Lexicon":
        return cls(*(run.description.preprocessing[field.name] for field in fields(cls)))

    def grown(self, pairs: Sequence[Pair], min_count: int) -> "Lexicon":
        """Keeps every id, and adds the pairs' forms and what their memes often say that their sentences do not."""
        forms = sorted({pair.form for pair in pairs})
        lines = Counter(
            " ".join(line)
            for pair in pairs
            for line in map(words.split, split_caption(pair.meme))
            if len(line) > 1
            and not any(_key(said) in _spellings(word) for said in line for word in _content(pair.sentence))
        )
        phrases = [*(phrase for form in forms for phrase in _catchphrases(form)), *_common(lines, min_count)]
        phrased = self._with([*(f"({form})" for form in forms), *phrases])
        written = Counter(piece for pair in pairs for piece in phrased.pieces(pair) if isinstance(piece, str))
        return phrased._with(_common(written, min_count))

    @cached_property
    def forms(self) -> dict[str, int]:
        marks = (words.DROP_S, words.ADD_S)
        return {
            token[1:-1]: index for token, index in self._token_ids.items() if token[0] == "(" and token not in marks
        }

    def knows(self, word: str) -> bool:
        return word.lower() in self._word_ids

    def can_read(self, sentence: Sequence[str]) -> bool:
        """Not another language, nor only emoji: at least a third of the words are known."""
        known = [self.knows(word) for word in sentence if not words.is_punctuation(word)]
        return 3 * sum(known) >= max(len(known), 1)

    def inputs(self, sentences: Sequence[Sequence[str]], emotions: Sequence[str], length: int) -> dict[str, np.ndarray]:
        """Emotion 0 stands for any label that is not one of EMOTIONS."""
        ids = np.full((len(sentences), length), PAD, "int32")
        traits = np.zeros((*ids.shape, len(words.TRAITS)), "float32")
        for row, sentence in enumerate(sentences):
            for place, word in enumerate(sentence[:length]):
                ids[row, place] = max(self._word_ids.get(word.lower(), UNKNOWN), UNKNOWN)
                traits[row, place] = words.traits(word)
        emotion_ids = [EMOTIONS.index(emotion) + 1 if emotion in EMOTIONS else 0 for emotion in emotions]
        return {"words": ids, "traits": traits, "emotion": np.array(emotion_ids, "int32")}

    def pieces(self, pair: Pair, max_words: int | None = None) -> list[Piece]:
        """Spells a meme with its form, stock phrases, and as long stretches of its sentence as there are."""
        sentence = [_spellings(word) for word in words.split(pair.sentence)[:max_words]]
        meme = [word for line in split_caption(pair.meme) for word in (*words.split(line), BAR)][:-1]
        keys = list(map(_key, meme))
        pieces: list[Piece] = [f"({pair.form})"]
        index, last = 0, -1
        while index < len(meme):
            phrase = max((found for found in self._phrases if found == meme[index:][: len(found)]), key=len, default=[])
            place, stretch = _best_source(sentence, keys[index:], last, pieces)
            if phrase and len(phrase) >= stretch:
                pieces.append(" ".join(phrase))
                index += len(phrase)
                continue
            if stretch:
                pieces += [place, *sentence[place][keys[index]]]
                last = place
            else:
                pieces.append(meme[index])
            index += 1
        return pieces

    def encode(self, pieces: Iterable[Piece]) -> list[int]:
        size = len(self.tokens)
        return [size + piece if isinstance(piece, int) else self._token_ids.get(piece, UNKNOWN) for piece in pieces]

    def decode(self, ids: Iterable[int]) -> list[Piece]:
        size = len(self.tokens)
        return [self.tokens[token] if token < size else token - size for token in takewhile(bool, map(int, ids))]

    def _with(self, tokens: Iterable[str]) -> "Lexicon":
        return replace(self, tokens=list(dict.fromkeys([*self.tokens, *tokens])))

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.known)}

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _phrases(self) -> list[list[str]]:
        return [token.split() for token in self.tokens if " " in token]


def spell(pieces: Iterable[Piece], sentence: Sequence[str]) -> str:
    copies = [sentence[0].lower() if regex.fullmatch(words.PLAIN_OPENER, sentence[0]) else sentence[0], *sentence[1:]]
    return words.join(piece if isinstance(piece, str) else "".join(copies[piece : piece + 1]) for piece in pieces)


def _best_source(
    sentence: list[dict[str, list[str]]], keys: list[str], last: int, used: list[Piece]
) -> tuple[int, int]:
    """The place from which to copy the first of `keys`, and how many of them follow there; 0 if it is not a copy."""

    def stretch(place: int) -> int:
        return sum(1 for _ in takewhile(lambda both: both[0] in both[1], zip(keys, sentence[place:], strict=False)))

    def belongs(place: int) -> bool:
        """A lone "the" or "you" somewhere else in the sentence is a coincidence."""
        leads_on = any(key in later for key in keys[1:2] for later in sentence[place + 1 : place + 4])
        return words.is_content(keys[0]) or place == last + 1 or leads_on

    places = [place for place, spellings in enumerate(sentence) if keys[0] in spellings and belongs(place)]
    if not places:
        return 0, 0
    best = max(places, key=lambda place: (stretch(place), place not in used, place > last, -place))
    return best, stretch(best)


@cache
def _spellings(word: str) -> dict[str, list[str]]:
    """What a copy of the word can become, and the mark that it takes."""
    marks = (words.DROP_S, words.ADD_S) if words.is_content(word) and word.isalpha() else ()
    return {_key(words.rewrite(f"{word} {mark}", words.INFLECTING)): [mark] for mark in marks} | {_key(word): []}


def _key(word: str) -> str:
    return word.lower().replace("'", "")


def _content(text: str) -> Iterable[str]:
    return filter(words.is_content, words.split(text))


def _asides(pairs: Sequence[Pair]) -> list[str]:
    seen, left_out = Counter[str](), Counter[str]()
    for pair in pairs:
        said = set(map(_key, _content(pair.meme)))
        for word in _content(pair.sentence):
            seen[word.lower()] += 1
            left_out[word.lower()] += said.isdisjoint(_spellings(word))
    return [word for word in _common(left_out, 3) if left_out[word] >= ASIDE_SHARE * seen[word]]


def _common(counts: Counter[str], min_count: int) -> list[str]:
    return [item for item, count in counts.most_common() if count >= min_count and item not in SPECIAL_TOKENS]


def _catchphrases(form: str) -> list[str]:
    shape = FORMS[form].shape if form in FORMS and FORMS[form].catchphrase else ""
    return [" ".join(part) for part in map(words.split, regex.split(r"\b[XY]\b\??|\|", shape)) if len(part) > 1]
