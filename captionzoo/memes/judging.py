"""Chooses among drafts: likely ones that are well formed and keep what the sentence says."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

import regex

from captionzoo.memes import words
from captionzoo.memes.forms import BREAK, CHOICE, FORMS, PLAIN, QUESTION, frames_for, stock_form
from captionzoo.memes.lexicon import BAR, Lexicon, Piece

# Merit is a log-probability, less these costs. They were set on development sentences.
LOST_WORD_COST = 3.5
ADDED_WORD_COST = 1.5
CUT_COST = 3.0
UNCUED_COST = 5.0
CUED_BONUS = 1.0  # a form that the sentence calls for makes a better meme than one that takes any sentence
FLAT_COST = 1.5
LOWEST_MERIT = -6.0
TRUSTED_MERIT = -4.0  # below this, the last resort is the safer first choice

# These say "not" by themselves: "I can't sleep" is "one does not simply | sleep".
NEGATING_FORMS = {"y-u-no", "one-does-not-simply", "that-would-be-great", "i-dont-always", "bad-time", CHOICE}
REORDERING_FORMS = {CHOICE, "everywhere", "i-dont-always", "not-sure-if", "bad-time", "that-would-be-great"}
CHOOSING = (
    r"(?i)^(?!.*(n't|[^,] not|never)\b).*(, not\b|\b(instead|prefer|switch|swap|ditch|traded|gave up|any day)"
    r"|\b(better|nicer|rather|(like|love) .* more) than)"
)
# These take a thing or an action, where the other forms take a whole statement.
PHRASE_FORMS = NEGATING_FORMS | REORDERING_FORMS | {"brace-yourselves", "nope", "and-its-gone", "challenge-accepted"}
_STATEMENT = rf"^(?!{QUESTION})"
_EVENT = rf"{_STATEMENT}(?=.*\b({words.PAST}|(is|are|am|'m) \w+ing|will|just|now|today|finally)\b)"
_OPINION = r"\b(?=should|love|hate|prefer|(?<!\bme \w+ )than|best|worst|belong|are (?!\w+ing)|is (just|an?|\w+ly|\w+$))"
# What a sentence must hold for a form to be apt. The form says these words in its own way, so they may be left out.
CUES = {
    CHOICE: r"\b(instead|prefer\w*|switch\w*|swap\w*|ditch\w*|traded|gave up|than|better|rather|not|any day)\b",
    "advice": r"^(if|when|how|what|where|which|who|always|never)\b",
    "am-i-the-only-one": r"^i (?!am\b|can|think|\w+ed\b)|\banyone\b",
    "and-its-gone": r"\b(gone|goes|lost|miss|away|vanished|disappeared|where did|so much for)\b",
    "bad-time": r"^(if|when|avoid|remember|never|don't|be sure)\b",
    "brace-yourselves": r"\b(dreading|coming|wait for|forward to|on the way|near|soon|tomorrow|next|on \w+day)\b",
    "challenge-accepted": r"\b(i|we)\b.*(\b(need|have|going|planning|plan|got|want) to|\bmust)\b",
    "change-my-mind": rf"{_STATEMENT}(?=.*{_OPINION})",
    "everywhere": r"\b(everywhere|all over|all around|every|covered|full of|so many|nothing but)\b",
    "not-sure-if": r"\b(or|think|feeling|wonder\w*|maybe|might|sure)\b|^(is|was|did|am|are)\b",
    "one-does-not-simply": r"\b(can'?t|cannot|hard to|how do|how dare|tried to)\b(?! (stand|believe|wait|stop|be)\b)",
    "that-would-be-great": r"^(stop|quit|get|turn|would|could|can)\b|\b(please|keeps?|should|wish|(needs|has) to)\b",
    "breaking-news": _EVENT,
    "are-you-kidding-me": r"^(?!.*\b(should|hate|makes? me|drives? me)\b)",
} | dict.fromkeys(["good-news", "that-feeling-when", "true-story", "what-if-i-told-you"], _STATEMENT)
# The same for the stock lines that do not suit every sentence of their emotion.
LINE_CUES = {
    "and I took that personally": rf"\b({words.PAST}|keeps?)\b",
    "thanks, I hate it": r"^(?!.*\bhate\b)",
    "thanks for coming to my TED talk": CUES["change-my-mind"],
    "alert the media": _EVENT,
    "follow me for more thrilling updates": _STATEMENT,
}
BEFORE_BARE_VERB = {"y u no", "one does not simply", "I don't always", "could"}
ME = {"i", "i'm", "im", "i've", "am", "me", "my", "myself", "we", "we're", "we've", "us", "our"}
YOU = {"you", "you're", "you've", "your", "yourself"}
MY = {"my", "our"}
NOT_KNOWING = (
    r"(?i)^(?!you).*((n'?t|not|no|never) (\w+ )?(know|understand|get|idea|sense|sure|remember|learn\w*)"
    r"|\b(forgot\w*|dunno|idk|confus\w+))\b"
)
PARTICLES = {"out", "up", "off", "down", "over", "away", "back"}
CHAT_WORDS = {"bruh", "bro", "dude", "ngl", "lol", "lmao", "haha", "tbh", "smh", "rn", "ugh", "yay", "omg"}
FLAT_FORMS = {"true-story", "what-if-i-told-you"}  # they take any statement, and add little to most
CLAUSE_OPENERS = set(words.LINKS.split()) - {"than", "as"}
NEVER_BEFORE_FIRST = {*f"{words.PREPOSITIONS} {words.AUXILIARIES} what who why how where".split()} - {"am"}
NEVER_LAST = {*f"{words.DETERMINERS} {words.LINKS} of i i'm i've you're you've we're it's".split()}


@dataclass(frozen=True)
class Draft:
    """A caption that the search found."""

    text: str
    form: str
    pieces: list[Piece]
    log_probability: float

    @property
    def stock_lines(self) -> tuple[str, ...]:
        """The phrases that it adds to the sentence."""
        return tuple(piece for piece in self.pieces if isinstance(piece, str) and " " in piece)

    @property
    def places(self) -> list[int]:
        """Where in the sentence its copied words stand."""
        return [piece for piece in self.pieces if isinstance(piece, int)]


def ranked(drafts: Iterable[Draft], sentence: Sequence[str], lexicon: Lexicon, lowest: float) -> list[Draft]:
    """The drafts without a fault and of at least the `lowest` merit, best first."""
    scored = [(merit(draft, sentence, lexicon), draft) for draft in drafts if not fault(draft, sentence, lexicon)]
    return [draft for score, draft in sorted(scored, key=lambda pair: -pair[0]) if score >= lowest]


def merit(draft: Draft, sentence: Sequence[str], lexicon: Lexicon) -> float:
    """The draft's log-probability, less costs for an inapt form and for words of substance dropped or added."""

    def matters(place: int) -> bool:
        word = sentence[place].lower()
        return words.is_content(word) and word not in lexicon.asides and word not in cued and not _negates(word)

    def goes_on(place: int) -> bool:
        return matters(place) or sentence[place] in words.DETERMINERS.split()

    said = " ".join(sentence).lower()
    cues = [match[0] for match in regex.finditer(CUES.get(draft.form, ""), said)]
    is_apt = cues and all(regex.search(LINE_CUES.get(line, ""), said) for line in draft.stock_lines)
    cued = " ".join(cues).split() if draft.form in PHRASE_FORMS else []
    kept = {word.lower() for word in [*words.split(draft.text), *(sentence[place] for place in draft.places)]}
    free = {*words.split(FORMS[draft.form].shape if draft.form in FORMS else ""), words.DROP_S, words.ADD_S}
    added = [piece for piece in draft.pieces if isinstance(piece, str) and " " not in piece and piece not in free]
    # The model is too ready to read a comma as "is".
    cost = ADDED_WORD_COST * sum(words.is_content(word) or word in ("is", "are") for word in added)
    cost += UNCUED_COST * (not is_apt or _breaks_a_clause(draft, sentence)) - CUED_BONUS * bool(cued)
    cost += FLAT_COST * (draft.form in FLAT_FORMS)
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
    faults = {
        "not in its form": not _in_form(draft),
        "repeats itself": len(set(places)) < len(places) and draft.form != "everywhere",
        "is out of order": places != sorted(places) and draft.form not in REORDERING_FORMS,
        "makes up a choice": draft.form == CHOICE and not regex.search(CHOOSING, " ".join(sentence)),
        "loses a name": any(word.lower() not in copied for word in _names(sentence, lexicon)),
        "loses a negation": draft.form not in NEGATING_FORMS and _loses_negation(places, sentence),
        "adds a negation": draft.form == "y-u-no" and "stop" not in generated and not any(map(_refuses, sentence)),
        "swaps the choice": draft.form == CHOICE and _swaps_choice(places, sentence),
        "mixes I and you": draft.form == "that-feeling-when" and _mixes_persons(draft, sentence),
        "turns you into I": "I" in generated and any(word.lower() in {*YOU, "u"} for word in sentence),
        "has nothing to ask": draft.form == "too-afraid-to-ask" and not regex.search(NOT_KNOWING, draft.text),
        "loses its turn": "but" in sentence[max(places) + 1 :] and draft.form not in PHRASE_FORMS,
        "starts in mid-phrase": draft.form in FORMS.keys() - PHRASE_FORMS and _starts_late(draft, sentence),
        "leaves a hole": _leaves_a_hole(draft, sentence),
        "leads into no clause": _leads_nowhere(draft, sentence),
        "announces no one thing": draft.form == "brace-yourselves" and not _announces_a_thing(draft),
        "stops in mid-phrase": _stops_early(draft, sentence),
        "has a verb in the wrong form": _misuses_a_verb([word for word in written if word != BAR], lexicon),
    }
    return next((name for name, found in faults.items() if found), None)


@dataclass(frozen=True)
class Caption:
    """The words of a meme."""

    text: str
    form: str
    last_resort: bool = False  # the sentence itself, framed or as it is, as no draft was faithful to it


def choose(
    drafts: Iterable[Draft], sentence: str, emotion: str, forms: Collection[str], lexicon: Lexicon
) -> list[Caption]:
    """The usable captions, no two with one catchphrase: the best of each form, then the rest. There is always one."""
    source = words.split(sentence)
    spare = last_resort(sentence, emotion, forms)
    # With no frame to fall back on, an unlikely draft is still better than none.
    usable = ranked(drafts, source, lexicon, -math.inf if spare.form == PLAIN else LOWEST_MERIT)
    if not usable:
        return [spare]
    trusted = spare.form == PLAIN or merit(usable[0], source, lexicon) >= TRUSTED_MERIT
    firsts = {} if trusted else {spare.form: spare}
    others: dict[tuple[str, ...], Caption] = {}
    used = set()
    for draft in usable:
        caption = Caption(draft.text, draft.form)
        if draft.form not in firsts:
            firsts[draft.form] = caption
        elif draft.stock_lines not in used and draft.stock_lines and not firsts[draft.form].last_resort:
            others[draft.stock_lines] = caption
        used.add(draft.stock_lines)
    return [*firsts.values(), *others.values()]


def last_resort(sentence: str, emotion: str, forms: Collection[str]) -> Caption:
    """The sentence itself: in a frame that suits any sentence of that emotion, if `forms` allow one."""
    text = regex.sub(r"(?<=\w)\.$", "", " ".join(word for word in sentence.split() if word != BAR))
    for frame, form in frames_for(text, emotion).items():
        if form in forms:
            return Caption(frame.format(text), form, last_resort=True)
    return Caption(text, PLAIN, last_resort=True)


def _negates(word: str) -> bool:
    return bool(regex.fullmatch(words.NEGATION, word))


def _refuses(word: str) -> bool:
    return _negates(word) or word.lower().startswith(("refus", "fail"))


def _ends_clause(word: str) -> bool:
    return words.is_punctuation(word) or word.lower() in {*CLAUSE_OPENERS, "believe", "wait", "sure", "know", "tell"}


def _in_form(draft: Draft) -> bool:
    """With its own catchphrase and its break, and with no stock line of another form."""
    lines = len(draft.text.split(BREAK))
    if draft.form in FORMS and FORMS[draft.form].catchphrase:
        return lines == 2 and stock_form(draft.text) == draft.form
    return lines <= 2 and (draft.form not in FORMS or stock_form(draft.text) in (None, draft.form))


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
        piece == "you" if after == 0 else sentence[after - 1].lower() in (MY if piece == "your" else ME - MY)
        for piece, after in pairwise(draft.pieces)
        if piece in YOU and isinstance(after, int)
    ]
    left = any(sentence[place].lower() in ME | YOU for place in draft.places)
    return not all(replaced) or (left and not YOU.isdisjoint(draft.pieces))


def _swaps_choice(places: list[int], sentence: Sequence[str]) -> bool:
    """The rejected thing goes on top, and in a sentence it follows "than", "instead of" or "prefer this to"."""
    cues = {"than", "instead", "over", "not", *(["to"] if "prefer" in " ".join(sentence).lower() else [])}
    return any(word.lower() in cues for word in sentence[places[0] + 1 : places[-1]])


def _starts_late(draft: Draft, sentence: Sequence[str]) -> bool:
    """A statement is copied from just after "at", "could" or "what", so that it is no statement."""
    first = draft.places[0]
    rewords_me = first > 1 and sentence[first - 2].lower() in ME and not YOU.isdisjoint(draft.pieces)
    return first > 0 and sentence[first - 1].lower() in NEVER_BEFORE_FIRST and not rewords_me


def _leaves_a_hole(draft: Draft, sentence: Sequence[str]) -> bool:
    """Within a line only what describes the next word may go: "my freaking printer", but not "I am freaking out"."""
    return any(
        words.is_content(sentence[after - 1]) and sentence[after].lower() in PARTICLES
        for before, after in pairwise(draft.pieces)
        if isinstance(before, int) and isinstance(after, int) and after > before + 1
    )


def _leads_nowhere(draft: Draft, sentence: Sequence[str]) -> bool:
    """As in "if who could stop", "that feeling when bruh" and "not sure if sent it"."""
    lead, first = [*(piece for piece in draft.pieces if piece != BAR), ""][:2]
    if not (isinstance(lead, str) and isinstance(first, int) and lead.split()[-1] in ("if", "when")):
        return False
    opener = sentence[first].lower()
    return opener in {*CHAT_WORDS, "who", "what", "why", "how"} or (first > 0 and sentence[first - 1].lower() == "i")


def _breaks_a_clause(draft: Draft, sentence: Sequence[str]) -> bool:
    """Both lines come from the sentence, and it has no "and" or "but" where they part."""
    if draft.form not in ("success", "bad-luck") or draft.stock_lines or BAR not in draft.pieces:
        return False
    top = [piece for piece in draft.pieces[: draft.pieces.index(BAR)] if isinstance(piece, int)]
    return not top or {"and", "but", "then", "so", "yet"}.isdisjoint(sentence[top[-1] + 1 : top[-1] + 3])


def _announces_a_thing(draft: Draft) -> bool:
    """What is coming has no verb of its own, and agrees with "is" or "are"."""
    match = regex.fullmatch(r".*\| (.+) (is|are) coming", draft.text)
    if match is None:
        return True
    thing = match[1].lower().split()
    has_clause = any(word in words.AUXILIARIES.split() or _negates(word) or word in ME - MY for word in thing)
    return not has_clause and (match[2] == "are") == bool(regex.search(r"[^sua']s$", thing[-1]))


def _stops_early(draft: Draft, sentence: Sequence[str]) -> bool:
    """A line ends on "the" or "and", or on "is" or "with" where the sentence goes on; or a statement is cut."""
    rest = sentence[max(draft.places) + 1 :]
    is_cut = rest and (words.is_content(rest[0]) or rest[0] in ("me", "us")) and rest[0] not in CHAT_WORDS
    if is_cut and draft.form in FORMS.keys() - PHRASE_FORMS:
        return True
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
            if not (words.is_content(word) and lexicon.knows(words.join([word, after]))):
                return True
        elif before == "who" and word.lower() in f"{words.LINKS} {words.PREPOSITIONS}".split():
            return True
        elif before in BEFORE_BARE_VERB:
            inflected = regex.fullmatch(rf"{words.PAST}|.{{3,}}ing|.+[^su]s", word) or _negates(word)
            if inflected or not (words.is_content(word) or word.lower() in ("be", "do", "have", "just")):
                return True
    return False
