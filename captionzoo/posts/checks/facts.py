"""Finds a text's numbers, prices, codes, days and times, in English, and gives each one spelling."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import regex


class Fact(NamedTuple):
    """Where a fact stands, and its value in one spelling."""

    start: int
    end: int
    kind: str
    value: str
    sure: bool = True  # "one", "may" and "fall" are often no facts: they can match one, but are never faults
    unit: str = ""
    bound: str = ""  # such as "up to" or "every"

    @property
    def key(self) -> tuple[str, str]:
        """The same for every way of writing it."""
        return self.kind, self.value


def _numbered(words: str, first: int, step: int = 1) -> dict[str, int]:
    return {word: first + index * step for index, word in enumerate(words.split())}


_ONES = _numbered("one two three four five six seven eight nine", 1)
_ONES |= _numbered("first second third fourth fifth sixth seventh eighth ninth", 1)
_TEENS = _numbered("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen", 10)
_TEENS |= {f"{word}th".replace("veth", "fth"): value for word, value in _TEENS.items()} | {"zero": 0}
_TENS = _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_TENS |= {f"{word[:-1]}ieth": value for word, value in _TENS.items()}
_SMALL = _ONES | _TEENS | _TENS | {"a": 1}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_DIGITS = r"(?:\d{1,3}(?:,\d{3})++|\d++)(?:[.,]\d++)?"
_WORDS = rf"(?:(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_ONES)})\b)?|{'|'.join(_TEENS | _ONES)})\b"
_SCALED = rf"(?:[- ](?:{'|'.join(_SCALES)})\b(?:(?: and)? {_WORDS})?)"
_NUMBER = rf"(?:(?:(?<!\d){_DIGITS}|\b{_WORDS}){_SCALED}*+|\b(?:a|half a){_SCALED}++)"

_MONTHS = "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? sep(?:t|tember)? oct(?:ober)?"
_MONTH = f"{_MONTHS} nov(?:ember)? dec(?:ember)?".replace(" ", "|")
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun"
_HOLIDAY = (
    r"christmas(?: eve)?|easter|halloween|thanksgiving|diwali|eid|ramadan|hanukkah|new year|(?:bank|public) holiday"
    r"|valentine|(?:mother|father)['’]?s['’]? day|(?:boxing|labou?r|memorial) day"
)
_CURRENCIES = {"dollar": "$", "usd": "$", "buck": "$", "euro": "€", "eur": "€", "gbp": "£", "quid": "£", "yen": "¥"}
_UNITS = {
    name: regex.compile(rf"(?i)[- ]?(?:{pattern})(?![\w'’])")
    for name, pattern in {
        "seconds": r"sec(?:ond)?s?",
        "minutes": r"min(?:ute)?s?",
        "hours": r"h(?:ou)?rs?|h",
        "days": r"days?",
        "nights": r"nights?",
        "weeks": r"w(?:ee)?ks?",
        "months": r"months?",
        "years": r"y(?:ea)?rs?",
        "mm": r"mm|millimet(?:re|er)s?",
        "cm": r"cm|centimet(?:re|er)s?",
        "m": r"m|met(?:re|er)s?",
        "km": r"km|k|kilomet(?:re|er)s?",
        "inches": r"inch(?:es)?",
        "feet": r"ft|foot|feet",
        "miles": r"miles?",
        "g": r"g|grams?",
        "kg": r"kgs?|kilo(?:gram)?s?",
        "oz": r"oz|ounces?",
        "lb": r"lbs?",
        "ml": r"ml|millilit(?:re|er)s?",
        "l": r"l|lit(?:re|er)s?",
        "°C": r"°C",
        "°F": r"°F",
        "off": r"off|discount",
        "more": r"more|extra",
        "less": r"less|fewer",
    }.items()
}
_MONTH_BESIDE = regex.compile(rf"(?i)(?<=\b({_MONTH})\.? (?:the )?\w+)|(?: of)? (?:({_MONTH})\b)")
_BOUNDS = {
    "at most": r"up to|as (?:much|many) as|at most|(?:no|not) more than|max(?:imum)?(?: of)?|limit(?: of|ed to)?",
    "at least": r"at least|as (?:little|low) as|min(?:imum)?(?: \p{L}+){0,2}|(?<!(?:no|not) )more than"
    r"|(?:over|above)(?! \S+[- ](?:day|night|week|month|course|floor|session|round))",
    "under": r"(?:less|fewer) than|under|below",
}
_BOUND_BEFORE = {name: regex.compile(rf"(?i)(?<=\b(?:{words})[- ](?:just |only )?)") for name, words in _BOUNDS.items()}
_LOWEST_PRICE = regex.compile(
    r"(?i)(?<=\b(?:from|(?:start|begin)(?:s|n?ing)? at) (?:just |only )?)(?!\S+ (?:down )?to\b)"
)
_MAX_AFTER = regex.compile(r"(?i)(?: \p{L}+){0,3} (?:max(?:imum)?|at most|or (?:less|fewer))\b")
_MIN_AFTER = regex.compile(
    r"(?i)\+(?! ?\d)|s?(?: \p{L}+){0,2}[- ](?:(?:and|or|&) (?:over|above|older|longer|up|more)|plus(?! \w)|minimum)\b"
)
_SAVING_BEFORE = regex.compile(
    r"(?i)(?<=\b(?:sav(?:e|es|ings?)(?: you| of)?|discount of|reduced by|(?:knock|take) off) (?:up to |\p{L}+ )??)"
)
_PER = regex.compile(r"(?i)(?: (?:a|an|per) | ?/ ?| (?=each))(each|hour|day|night|week|mo|month|year|annum|pair)\b")
_WHICH_DAY = regex.compile(r"(?i)(?<=\b(next|last|every other|every|each|alternate) )")
_STATES = {
    "closed": r"closed|closures?|shut|clos(?:es?|ing)",
    "cancelled": r"cancell?(?:ed|ing|ations?)|cancel|called off",
    "postponed": r"postpon(?:ed?|ing)",
    "sold out": r"sold[- ]out|out of stock|fully booked",
    "recalled": r"recall(?:ed|ing)?",
}

# A number, month, day or season inside one of these is only a way of speaking.
_FIGURES_OF_SPEECH = regex.compile(
    r"""(?ix)\b(?:
    (?:a|an)\ \w+\ or\ (?:two|three) | (?:no|you|these|those|the)\ two | two\ of\ (?:you|us|them|a\ kind)
    | (?:on|own|your|our)\ (?:two|four)\ (?:feet|hands|wheels|legs|paws) | (?:two|four)-(?:legged|footed|wheeled)
    | (?:high|take)[- ]fives? | cloud\ nine | sixth\ sense | forty\ winks | (?:three\ cheers) | the\ nines
    | thanks\ a\ million | two\ thumbs | one\ (?:day|minute|night|second) | zero(?=[- ]\p{L}) | nine[- ]to[- ]five
    | (?:springs?|fall)\ (?:in(?:to)?\ (?:your|our|love|action|place|step|life)|to\ (?:life|mind)|for)
    | spring\ (?:water|rolls?|onions?)
    | sunday\ best | (?:eyes|lid)\ closed | tomorrow['’]s | (?:a|for|brighter|better)\ tomorrow
    )\b"""
)
_OFTEN_PLAIN_WORDS = regex.compile(
    r"one|first|second|may|mar|march|sat|sun|wed|fall|half|twice|double|couple|pair|both"
    r"|shut|clos(?:es?|ing)|cancel(?:l?ing|l?ations?)?"
)
_YET_A_FACT = regex.compile(
    rf"""(?ix)
    (?<=\b(?:buy|number)\ )one\b(?!\ (?:of|for|more|thing|step)) | one(?=\ (?:\w+\ )?(?:left|per)\b)
    | (?:first|second)(?=\ (?:anniversary|birthday|floor|prize|edition|shop|store|branch|location))
    | (?:may|mar|march|sat|sun|wed)(?=\.?\ \d|\ ?[-–/&]\ ?(?:{_WEEKDAY})\b)
    | (?<=\d(?:st|nd|rd|th)?\ (?:of\ )?|\b(?:{_WEEKDAY})\ ?(?:[-–/&]|to|and)\ ?)(?:may|mar|march|sat|sun|wed)\b
    | (?<=\b(?:in|of|on|until|till|from|this|next|last|since|by|during|for|closed|open)\ )
      (?:may|march|sat|wed|fall)\b(?<!this\ may)
    | (?<=\w\ )(?-i:May|March|Sat|Wed)\b
    | (?<=\b(?:is|are|be|re|shop|store)\ )shut | twice(?=\ (?:as|a|the)\b)"""
)


def _amount(text: str) -> str:
    if regex.fullmatch(r"0\d+|\d+\.\d{3}", text):
        return text  # part of a telephone number; or "1.200", which is over a thousand in much of the world
    total = group = Decimal(0)
    for word in regex.findall(rf"{_DIGITS}|[a-z]+", text.casefold().replace("half a", "0.5")):
        if word in _SCALES:
            group *= _SCALES[word]
            if _SCALES[word] >= 1000:
                total = total + group
                group = Decimal(0)
        elif word[0].isdigit():
            group += Decimal(regex.sub(r",(?=\d{3}(?!\d))", "", word).replace(",", "."))
        else:
            group += _SMALL.get(word, 0)
    return f"{(total + group).normalize():f}"


def _price(found: regex.Match) -> str:
    sign = found["sign"].lower().removesuffix("s")
    return _CURRENCIES.get(sign, sign) + _amount(found["amount"]) + (found["scale"] or "").lower()


def _time(found: regex.Match) -> str:
    hour = int(_amount(found["hour"].lstrip("0") or "0"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return f"{hour}:{found['minutes'] or '00'}"


def _letters(found: regex.Match) -> str:
    return regex.sub(r"\W", "", found[0].casefold())


def _state(found: regex.Match) -> str:
    return list(_STATES)[found.lastindex - 1]


_UNIT_LETTERS = r"st|nd|rd|th|s|x|[mck]?m|k?g|m?l|k|h|hrs?|mins?|secs?|oz|lbs?|ft|yrs?"
# The first rule that matches a stretch of text takes it.
_RULES: list[tuple[str, str, Callable[[regex.Match], str]]] = [
    ("e-mail address", r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++", lambda found: found[0].lower()),
    ("date", r"(?<![\d.])(?:\d++([/.-])\d++(?:\1\d++)++|\d++/\d++)", lambda found: found[0]),
    ("time", rf"\b(?P<hour>\d\d?|{_WORDS})(?:[:.](?P<minutes>\d\d))? ?(?P<half>[ap])(?:m\b|\.m\b)", _time),
    ("time", r"\b(?P<hour>\d\d?):(?P<minutes>\d\d)(?P<half>)(?!\d)", _time),
    ("time", r"\b(?:noon|midday)\b", lambda _: "12:00"),
    ("time", r"\bmidnight\b", lambda _: "0:00"),
    ("price", rf"(?P<sign>\p{{Sc}}|\b(?:USD|EUR|GBP)) ?(?P<amount>{_NUMBER})(?P<scale>(?:k|m|bn)\b)?", _price),
    ("price", rf"(?P<amount>{_NUMBER})(?P<scale>) ?(?P<sign>\p{{Sc}}(?!\d)|(?:{'|'.join(_CURRENCIES)})s?\b)", _price),
    ("percentage", rf"(?P<amount>{_NUMBER}) ?(?:%|per ?cent\b)", lambda found: _amount(found["amount"])),
    ("percentage", r"\bhalf(?=[- ](?:the )?(?:price|off)\b)", lambda _: "50"),
    ("code", r"(?<=\b(?:code|coupon|voucher):? [\"“{]?)(?-i:\p{Lu}[\p{Lu}\d_-]{2,})\b", lambda found: found[0]),
    (
        "code",
        rf"\b(?!{_DIGITS}(?:{_UNIT_LETTERS})\b)(?=\w*?\d)(?=\w*?\p{{Latin}})[\p{{Latin}}\d_]++",
        lambda found: found[0],
    ),
    ("number", rf"(?<![^\s(]|\d )[-−](?={_DIGITS}){_NUMBER}", lambda found: "-" + _amount(found[0])),
    ("number", _NUMBER, lambda found: _amount(found[0])),
    ("number", r"\b(?:twice|double|couple|pair|both)\b", lambda _: "2"),
    ("number", r"\bdozen\b", lambda _: "12"),
    (
        "number",
        r"\b(?:(?:dozen|hundred|thousand|million|billion|decade|third|fifth)s|half|centur(?:y|ies))\b|[½¼¾⅓⅔]",
        lambda found: found[0].lower(),
    ),
    ("day", rf"\b(?:{_WEEKDAY})\b", lambda found: found[0][:3].lower()),
    ("month", rf"\b(?:{_MONTH})\b", lambda found: found[0][:3].lower()),
    ("day", r"\b(?:tonight|this evening)\b", lambda _: "tonight"),
    ("day", r"\b(?:today|tomorrow|yesterday|this (?:morning|afternoon)|last night)\b", _letters),
    ("period", r"\b(?:this|next|last) (?:week(?:end)?|month|year)\b", _letters),
    ("period", r"\b(?:(week|month)ly|every (week|month))\b", lambda found: (found[1] or found[2]).lower()),
    ("period", rf"\b(?:{_HOLIDAY})(?=s?\b)", _letters),
    (
        "period",
        r"\b(?:spring|summer|autumn|fall|winter)(?=(?:s|time|al)?\b)",
        lambda found: _letters(found).replace("fall", "autumn"),
    ),
    ("state", rf"\b(?:{'|'.join(f'({words})' for words in _STATES.values())})\b", _state),
]
_FINDERS = [(kind, regex.compile(pattern, regex.IGNORECASE), value) for kind, pattern, value in _RULES]


def find_facts(text: str) -> list[Fact]:
    """In the order that they stand."""
    facts: list[Fact] = []
    taken: set[int] = set()
    figures = {place for figure in _FIGURES_OF_SPEECH.finditer(text) for place in range(*figure.span())}
    for kind, finder, value in _FINDERS:
        for found in finder.finditer(text):
            if taken.isdisjoint(places := range(*found.span())):
                taken.update(places)
                fact = _qualified(Fact(found.start(), found.end(), kind, value(found)), text)
                facts.append(fact._replace(sure=fact.start not in figures and _is_sure(fact, text)))
    return sorted(facts)


def _qualified(fact: Fact, text: str) -> Fact:
    if fact.kind in ("day", "month", "period"):
        which = _WHICH_DAY.match(text, fact.start)
        if which:
            return fact._replace(bound=which[1].lower().replace("each", "every").replace("alternate", "every other"))
        return fact._replace(bound="every" if text[fact.start : fact.end].lower().endswith("days") else "")
    if fact.kind not in ("number", "price", "percentage"):
        return fact
    unit = next((name for name, pattern in _UNITS.items() if pattern.match(text, fact.end)), "")
    if fact.kind == "price" and (unit == "less" or _SAVING_BEFORE.match(text, fact.start)):
        unit = "off"
    if per := _PER.match(text, fact.end):
        unit = "per " + {"mo": "month", "annum": "year"}.get(per[1].lower(), per[1].lower())
    if not unit and fact.kind == "number":
        after_ordinal = fact.end + 2 * (text[fact.end : fact.end + 2] in ("st", "nd", "rd", "th"))
        month = _MONTH_BESIDE.match(text, after_ordinal)
        unit = (month[1] or month[2])[:3].lower() if month else ""
    bound = next((name for name, pattern in _BOUND_BEFORE.items() if pattern.match(text, fact.start)), "")
    if _MIN_AFTER.match(text, fact.end) or (fact.kind == "price" and _LOWEST_PRICE.match(text, fact.start)):
        bound = "at least"
    if _MAX_AFTER.match(text, fact.end):
        bound = "at most"
    return fact._replace(unit=unit, bound=bound)


def _is_sure(fact: Fact, text: str) -> bool:
    written = text[fact.start : fact.end].lower()
    if fact.kind == "percentage" or not _OFTEN_PLAIN_WORDS.fullmatch(written):
        return True
    measured = written == "one" and fact.unit in _UNITS.keys() - {"more", "less", "off", "feet"}
    return measured or bool(_YET_A_FACT.match(text, fact.start))
