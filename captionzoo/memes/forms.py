"""What a caption is: its lines, its emotion and its form, such as "not sure if X | or Y"."""

import re
from dataclasses import dataclass

EMOTIONS = ("joy", "sadness", "anger", "fear", "neutral")
BREAK = " | "
CHOICE = "prefer"
PLAIN = "plain"  # the form of a caption that has no other
QUESTION = r"(.*\?$|(is|are|does|do (i|you|we)|can (i|you|we)|should|who|why|what(?! a)|how (do|is|come))\b)"

_JOY = ("joy",)
_SADNESS = ("sadness",)
_ANGER = ("anger",)
_FEAR = ("fear",)
_NEUTRAL = ("neutral",)
_NO_JOY = ("sadness", "anger", "fear", "neutral")


@dataclass(frozen=True)
class Form:
    """A shape of caption, and the emotions that it does not contradict."""

    shape: str
    # A pattern for a whole caption without its break, which belongs at "¦". Some forms have no fixed words.
    catchphrase: str | None = None
    emotions: tuple[str, ...] = EMOTIONS


FORMS = {
    "i-dont-always": Form(
        "I don't always X | but when I do, Y", r"(i|we) don'?t always .+? ¦(but )?when (i|we) do\b.*"
    ),
    "not-sure-if": Form("not sure if X | or Y", r"(not sure|can'?t tell) if .+ ¦or .+", _NO_JOY),
    "one-does-not-simply": Form("one does not simply | X", r"one does not simply\W* ¦.+", _NO_JOY),
    CHOICE: Form("rejected thing | preferred thing"),
    "brace-yourselves": Form("brace yourselves | X is coming", r"brace yoursel(ves|f)\W* ¦.+"),
    "what-if-i-told-you": Form("what if I told you | X", r"what if i told you\W* ¦.+"),
    "y-u-no": Form("X | y u no Y", r"(.+ )?¦(y|why) u no\b.*", _ANGER + _SADNESS),
    "that-would-be-great": Form("if X could Y | that would be great", r"(.+ )?¦that( would|'?d) be gre+a+t", _NO_JOY),
    "too-afraid-to-ask": Form(
        "X | and at this point I'm too afraid to ask",
        r"(.+? )??¦(and )?(at this point,? )?i('?m| am) too afraid to ask\b.*",
        _FEAR + _SADNESS + _NEUTRAL,
    ),
    "this-is-fine": Form("X | this is fine", r"(.+ )?¦this is fine", _FEAR + _SADNESS + _ANGER),
    "success": Form("X | a triumphant line", None, _JOY),
    "bad-luck": Form("X | the misfortune", None, _SADNESS + _ANGER),
    "outrage": Form("X | an indignant line", None, _ANGER),
    "panic": Form("X | a panicked line", None, _FEAR),
    "deadpan": Form("X | a dry line", None, _NEUTRAL),
    "am-i-the-only-one": Form(
        "am I the only one around here | who X",
        r"am i the only one( around here\W*| here\W*|,?(?= (who|that)\b)) ¦.+",
        _NO_JOY,
    ),
    "everywhere": Form("X | X everywhere", r"(?P<thing>.*?\w)\W{0,4} ¦(?P=thing),? everywhere"),
    "got-that-going": Form(
        "X | so I got that going for me, which is nice",
        r"(.+? )??¦(so )?(i|we)('?ve)? got that goin[g']? for (me|us)\b.*",
        _JOY,
    ),
    "and-its-gone": Form("X | aaand it's gone", r"(.+ )?¦\W*a+n+d+\W* (it'?s|they'?re) gone", _SADNESS),
    "advice": Form("situation | advice", None, _NEUTRAL),
    "bad-time": Form(
        "if X | you're gonna have a bad time",
        r"(.+ )?¦(you'?re|you are|your) (gonna|going to) have a bad time",
        _NO_JOY,
    ),
    "change-my-mind": Form("X | change my mind", r"(.+ )?¦change my mind"),
    "that-feeling-when": Form("that feeling when | X", r"(that feel(ing)? when|tfw)\W* ¦.+"),
    "are-you-kidding-me": Form("X | are you kidding me", r"(.+ )?¦are you kidding me", _ANGER),
    "nope": Form("X | nope nope nope", r"(.+? )??¦nope(\W+nope)+", _FEAR),
    "challenge-accepted": Form("X | challenge accepted", r"(.+ )?¦challenge accepted", _NEUTRAL + _JOY),
    "true-story": Form("X | true story", r"(.+ )?¦true story"),
    "asking-for-a-friend": Form("X? | asking for a friend", r"(.+ )?¦asking for a friend"),
    "good-news": Form("good news, everyone | X", r"good news,? everyone\W* ¦.+", _JOY),
    "breaking-news": Form("breaking news | X", r"breaking news\W* ¦.+", _NEUTRAL),
}

# Captions that take any statement of their emotion whole, with their forms. The first is the safest.
FRAMES = {
    "joy": {
        "{} | feels good man": "success",
        "{} | you love to see it": "success",
        "{} | today is a good day": "success",
        "{} | cue the happy dance": "success",
        "{} | so I got that going for me, which is nice": "got-that-going",
        "good news, everyone | {}": "good-news",
    },
    "sadness": {
        "{} | feels bad man": "bad-luck",
        "{} | right in the feels": "bad-luck",
        "{} | hello darkness, my old friend": "bad-luck",
        "{} | guess I'll just cry then": "bad-luck",
        "{} | I'm not crying, you're crying": "bad-luck",
    },
    "anger": {
        "{} | are you kidding me": "are-you-kidding-me",
        "{} | and I took that personally": "outrage",
        "{} | thanks, I hate it": "outrage",
        "{} | so begins my villain era": "outrage",
        "{} | time to flip a table": "outrage",
    },
    "fear": {
        "{} | this is fine": "this-is-fine",
        "{} | nope nope nope": "nope",
        "{} | haha, I'm in danger": "panic",
        "{} | internal screaming intensifies": "panic",
        "{} | panic mode activated": "panic",
        "{} | please send help": "panic",
    },
    "neutral": {
        "{} | follow me for more thrilling updates": "deadpan",
        "breaking news | {}": "breaking-news",
        "{} | true story": "true-story",
        "{} | thanks for coming to my TED talk": "deadpan",
        "{} | alert the media": "deadpan",
    },
}
QUESTION_FRAMES = {
    "{} | asking for a friend": "asking-for-a-friend",
    "{} | the people demand answers": "deadpan",
    "{} | asking the real questions": "deadpan",
}


def suits(form: str, emotion: str) -> bool:
    """Whether a caption of this form can have this emotion. An unknown form or emotion rules nothing out."""
    return form not in FORMS or emotion not in EMOTIONS or emotion in FORMS[form].emotions


def frames_for(sentence: str, emotion: str) -> dict[str, str]:
    """The frames that can take the sentence whole, with their forms."""
    if re.match(QUESTION, sentence.lower()) and emotion not in ("joy", "sadness", "anger"):
        return {frame: form for frame, form in QUESTION_FRAMES.items() if suits(form, emotion)}
    return FRAMES.get(emotion, FRAMES["neutral"])


def stock_form(caption: str) -> str | None:
    """The form whose catchphrase or stock line the caption uses."""
    ending = f"{{}}{BREAK}{split_caption(caption)[-1]}".lower().rstrip(".!")
    every_frame = [*FRAMES.values(), QUESTION_FRAMES]
    stock = (form for frames in every_frame for frame, form in frames.items() if frame.lower() == ending)
    return recognise_form(caption) or next(stock, None)


def split_caption(caption: str) -> list[str]:
    """The lines of a caption. A bar is a break only if it stands alone, so "| below" has an empty top line."""
    return [" ".join(line.split()) for line in re.split(r"(?<!\S)\|(?!\S)", caption)]


def recognise_form(caption: str) -> str | None:
    """The form whose catchphrase the caption uses, with or without its break."""
    text = " ".join(filter(None, split_caption(caption)))
    return next((name for name, form in FORMS.items() if _catchphrase_in(text, form)), None)


def top_and_bottom(line: str) -> list[str]:
    """Breaks one line where its catchphrase says, or else at a pause near its middle. A short line goes on top."""
    for form in FORMS.values():
        if match := _catchphrase_in(line, form):
            return [line[: match.start("bottom")].strip(), line[match.start("bottom") :]]
    gaps = [gap.start() for gap in re.finditer(" ", line)]
    if len(gaps) < 3:
        return [line, ""]

    def awkwardness(gap: int) -> float:
        after_punctuation = line[gap - 1] in ",.;:!?…"
        before_clause = re.match(r" (and|but|so|because|when|while|then|until|now|that|or)\b", line[gap:], re.I)
        after_small_word = re.search(r"\b(a|an|the|my|your|our|i|of|to|in|on|at|for|and|but)$", line[:gap], re.I)
        off_middle = abs(gap / len(line) - 0.5)
        return off_middle - 0.3 * after_punctuation - 0.2 * bool(before_clause) + 0.2 * bool(after_small_word)

    best = min(gaps, key=awkwardness)
    return [line[:best], line[best + 1 :]]


def _catchphrase_in(text: str, form: Form) -> re.Match[str] | None:
    if form.catchphrase is None:
        return None
    pattern = form.catchphrase.replace("¦", "(?P<bottom>)") + r"\W*"
    return re.fullmatch(pattern, text.replace("’", "'"), re.IGNORECASE)
