"""Chooses among drafts: likely ones that are well formed and keep what the sentence says."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

import regex

from captionzoo.memes import words
from captionzoo.memes.forms import BREAK, CHOICE, FORMS, PLAIN, recognise_form
from captionzoo.memes.lexicon import BAR, Lexicon, Piece

# Merit is a log-probability, less these costs. They were set on development sentences.
LOST_WORD_COST = 3.5
ADDED_WORD_COST = 1.5
CUT_COST = 3.0
LOWEST_MERIT = -7.0
TRUSTED_MERIT = -4.0  # below this, the last resort is the safer first choice

# These say "not" by themselves: "I can't sleep" is "one does not simply | sleep".
NEGATING_FORMS = {"y-u-no", "one-does-not-simply", "that-would-be-great", "i-dont-always", "bad-time", CHOICE}
REORDERING_FORMS = {CHOICE, "everywhere", "i-dont-always", "not-sure-if", "bad-time", "that-would-be-great"}
CHOOSING = r"(?i)\b(than|instead|over|not|prefer\w*|switch\w*|swap\w*|ditch\w*|traded|gave up|from)\b"
BEFORE_BARE_VERB = {"y u no", "one does not simply", "I don't always", "could"}
ME = {"i", "i'm", "im", "i've", "am", "me", "my", "myself", "we", "we're", "we've", "us", "our"}
YOU = {"you", "you're", "you've", "your", "yourself"}
NOT_KNOWING = r"(?i)^(?!you).*\b(know|understand|get|idea|clue|sense|sure|forgot\w*|remember|dunno|idk|confus\w+)\b"
CLAUSE_OPENERS = set(words.LINKS.split()) - {"than", "as"}
NEVER_LAST = {*f"{words.DETERMINERS} {words.LINKS} of i i'm i've you're you've we're it's".split()}
LAST_RESORTS = {
    "joy": ("success", "feels good man"),
    "sadness": ("bad-luck", "feels bad man"),
    "anger": ("are-you-kidding-me", "are you kidding me"),
    "fear": ("this-is-fine", "this is fine"),
    "neutral": ("true-story", "true story"),
    "?": ("asking-for-a-friend", "asking for a friend"),
}


@dataclass(frozen=True)
class Draft:
    text: str
    form: str
    pieces: list[Piece]
    log_probability: float

    @property
    def places(self) -> list[int]:
        return [piece for piece in self.pieces if isinstance(piece, int)]


def ranked(drafts: Iterable[Draft], sentence: Sequence[str], lexicon: Lexicon, lowest: float) -> list[Draft]:
    """The drafts without a fault and of at least the `lowest` merit, best first."""
    scored = [(merit(draft, sentence, lexicon), draft) for draft in drafts if not fault(draft, sentence, lexicon)]
    return [draft for score, draft in sorted(scored, key=lambda pair: -pair[0]) if score >= lowest]


def merit(draft: Draft, sentence: Sequence[str], lexicon: Lexicon) -> float:
    def matters(place: int) -> bool:
        word = sentence[place].lower()
        return words.is_content(word) and word not in lexicon.asides and not _negates(word)

    def goes_on(place: int) -> bool:
        return matters(place) or sentence[place] in words.DETERMINERS.split()

    kept = {word.lower() for word in [*words.split(draft.text), *(sentence[place] for place in draft.places)]}
    free = {*words.split(FORMS[draft.form].shape if draft.form in FORMS else ""), words.DROP_S, words.ADD_S}
    added = [piece for piece in draft.pieces if isinstance(piece, str) and " " not in piece and piece not in free]
    # The model is too ready to read a comma as "is".
    cost = ADDED_WORD_COST * sum(words.is_content(word) or word == "is" for word in added)
    for copied, run in groupby(range(len(sentence)), key=draft.places.__contains__):
        places = list(run)
        lost = 0 if copied else sum(matters(place) and sentence[place].lower() not in kept for place in places)
        # "The post office closes" must not become "the post", nor "office closes".
        splits_before = places[0] > 0 and matters(places[0]) and matters(places[0] - 1)
        splits_after = places[-1] + 1 < len(sentence) and matters(places[-1]) and goes_on(places[-1] + 1)
        cuts = splits_before + splits_after if lost and draft.form != CHOICE else 0  # a choice lifts out two things
        cost += LOST_WORD_COST * lost**0.75 + CUT_COST * cuts
    return draft.log_probability - cost


def fault(draft: Draft, sentence: Sequence[str], lexicon: Lexicon) -> str | None:
    """Why the draft cannot be used, however likely it is."""
    places = draft.places
    if not places or max(places) >= len(sentence):
        return "copies nothing"
    written = [piece if isinstance(piece, str) else sentence[piece] for piece in draft.pieces]
    generated = {piece for piece in draft.pieces if isinstance(piece, str)}
    copied = {sentence[place].lower() for place in places}
    catchphrase = draft.form in FORMS and FORMS[draft.form].catchphrase
    faults = {
        "not in its form": len(draft.text.split(BREAK)) > 2 or (catchphrase and not _in_form(draft)),
        "repeats itself": len(set(places)) < len(places) and draft.form != "everywhere",
        "is out of order": places != sorted(places) and draft.form not in REORDERING_FORMS,
        "makes up a choice": draft.form == CHOICE and not regex.search(CHOOSING, " ".join(sentence)),
        "loses a name": any(word.lower() not in copied for word in _names(sentence, lexicon)),
        "loses a negation": draft.form not in NEGATING_FORMS and _loses_negation(places, sentence),
        "adds a negation": draft.form == "y-u-no" and "stop" not in generated and not any(map(_refuses, sentence)),
        "swaps the choice": draft.form == CHOICE and _swaps_choice(places, sentence),
        "mixes I and you": draft.form == "that-feeling-when" and _mixes_persons(draft, sentence),
        "has nothing to ask": draft.form == "too-afraid-to-ask" and not regex.search(NOT_KNOWING, draft.text),
        "stops in mid-phrase": _stops_early(draft, sentence),
        "has a verb in the wrong form": _misuses_a_verb([word for word in written if word != BAR], lexicon),
    }
    return next((name for name, found in faults.items() if found), None)


def last_resort(sentence: str, emotion: str, forms: Collection[str]) -> tuple[str, str]:
    """The sentence itself and its form: over a line that suits any sentence of that emotion, if `forms` allow it."""
    form, line = LAST_RESORTS.get("?" if sentence.endswith("?") else emotion, LAST_RESORTS["neutral"])
    text = regex.sub(r"(?<=\w)\.$", "", " ".join(word for word in sentence.split() if word != BAR))
    return (f"{text}{BREAK}{line}", form) if form in forms else (text, PLAIN)


def shortened(sentence: str, max_words: int) -> str:
    """A sentence of more words and punctuation marks than that ends at its last whole clause, or else at a word."""
    chunks = sentence.split()
    if len(words.split(sentence)) <= max_words:
        return " ".join(chunks)
    ends = [end for end in range(1, min(max_words + 1, len(chunks))) if _fits(chunks[:end], max_words)]
    pauses = [end for end in ends if chunks[end - 1][-1] in ".,;!?" or chunks[end].lower() in CLAUSE_OPENERS]
    return " ".join(chunks[: max([end for end in pauses if 2 * end >= ends[-1]] or ends or [1])]).rstrip(",;")


def _fits(chunks: list[str], max_words: int) -> bool:
    return len(words.split(" ".join(chunks))) <= max_words


def _negates(word: str) -> bool:
    return bool(regex.fullmatch(words.NEGATION, word))


def _refuses(word: str) -> bool:
    return _negates(word) or word.lower().startswith(("refus", "fail"))


def _ends_clause(word: str) -> bool:
    return words.is_punctuation(word) or word.lower() in {*CLAUSE_OPENERS, "believe", "wait", "sure", "know", "tell"}


def _in_form(draft: Draft) -> bool:
    """With its own catchphrase, and its break."""
    return BREAK in draft.text and recognise_form(draft.text) == draft.form


def _names(sentence: Sequence[str], lexicon: Lexicon) -> list[str]:
    """Capitalised words and codes such as ZX-4471b. A known word is no name for opening a sentence, or for shouting."""
    return [
        word
        for before, word in pairwise([".", *sentence])
        if words.is_content(word) and word.lower() not in lexicon.asides and word != word.lower()
        if not lexicon.knows(word.removesuffix("'s")) or not (before[-1] in ".!?:" or word.isupper())
    ]


def _loses_negation(places: list[int], sentence: Sequence[str]) -> bool:
    """A "not" is left out, and what it bears on is kept. Only "I can't believe" and the like may go whole."""
    for place, word in enumerate(sentence):
        if _negates(word) and place not in places and sentence[place - 1].lower() != "oh":
            clause = takewhile(lambda at: not _ends_clause(sentence[at]), range(place + 1, len(sentence)))
            if any(at in places for at in clause):
                return True
    return False


def _mixes_persons(draft: Draft, sentence: Sequence[str]) -> bool:
    """A "you" of the model's own must stand where the sentence has "I" or no subject, and then for every "I"."""
    replaced = [
        after == 0 or sentence[after - 1].lower() in ME
        for piece, after in pairwise(draft.pieces)
        if piece in YOU and isinstance(after, int)
    ]
    left = any(sentence[place].lower() in ME | YOU for place in draft.places)
    return not all(replaced) or (left and not YOU.isdisjoint(draft.pieces))


def _swaps_choice(places: list[int], sentence: Sequence[str]) -> bool:
    """The rejected thing goes on top, and in a sentence it follows "than", "instead of" or "prefer this to"."""
    cues = {"than", "instead", "over", "not", *(["to"] if "prefer" in " ".join(sentence).lower() else [])}
    return any(word.lower() in cues for word in sentence[places[0] + 1 : places[-1]])


def _stops_early(draft: Draft, sentence: Sequence[str]) -> bool:
    """A line ends on "the" or "and", or on "is" or "with" where the sentence goes on."""
    for piece, after in pairwise([*draft.pieces, BAR]):
        if after == BAR and isinstance(piece, int):
            word, following = sentence[piece].lower(), sentence[piece + 1 : piece + 2]
            unfinished = word in f"{words.PREPOSITIONS} {words.AUXILIARIES}".split() or _negates(word)
            goes_on = following and not words.is_punctuation(following[0]) and following[0] not in CLAUSE_OPENERS
            if (word in NEVER_LAST and following) or (unfinished and goes_on):
                return True
    return False


def _misuses_a_verb(written: list[str], lexicon: Lexicon) -> bool:
    """As in "y u no ate", or "who wanteds"."""
    for before, word, after in zip(["", *written], written, [*written[1:], ""], strict=False):
        if after in (words.DROP_S, words.ADD_S):
            if not lexicon.knows(words.join([word, after])):
                return True
        elif before in BEFORE_BARE_VERB:
            inflected = regex.fullmatch(rf"{words.PAST}|.{{3,}}ing|.+[^su]s", word) or _negates(word)
            if inflected or not (words.is_content(word) or word.lower() in ("be", "do", "have", "just")):
                return True
    return False
