"""What a spreadsheet shows for a number or date under its format code (ECMA-376, 18.8.31), with English conventions."""

import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|AM/PM|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_DIGITS = ("0", "#", "?")
# Fractions, exponents, conditions and elapsed time.
_NOT_SHOWN = re.compile(r"[/eE@]|\[[<>=].*|\[(h+|m+|s+)\]")
# Dates that follow the reader's system, and names of months in a language other than English.
_LOCAL_DATE = re.compile(r"^(mm-dd-yy|m/d/yy h:mm)$|\[\$-(?!\w*09\]|en)", re.IGNORECASE)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def shown(value: Any, code: str) -> Any:
    """The text, or an int that shows as itself. Under a format that is not understood, the value as it came."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if isinstance(value, date | time):
        return (not _LOCAL_DATE.search(code) and _moment(value, sections[0])) or value
    if type(value) not in (int, float):
        return value
    if code == "@" or code.lower() == "general":
        return int(value) if value % 1 == 0 else _general(value)
    section = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    if any(_NOT_SHOWN.fullmatch(token) for token in sections[0] + sections[section]):
        return float(value)
    text = _number(abs(value), sections[section])
    return float(value) if text is None else f"-{text}" if value < 0 and not section else text


def _general(value: float) -> str:
    return f"{Decimal(f'{value:.10g}'):f}" if value % 1 else str(int(value))


def _literal(token: str) -> str:
    if token[0] in "_*":  # padding
        return ""
    if token[0] == "[":  # a colour, or a currency such as [$€-407]
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return token[1:-1] if token[0] == '"' else token[-1]


def _number(value: float, tokens: list[str]) -> str | None:
    point = tokens.index(".") if "." in tokens else len(tokens)
    before = [at for at, token in enumerate(tokens[:point]) if token in _DIGITS]
    after = [at for at, token in enumerate(tokens) if token in _DIGITS and at > point]
    parts = [_general(value) if token.lower() == "general" else _literal(token) for token in tokens]
    if not before:
        return None if after else "".join(parts).strip()
    commas = [at for at, token in enumerate(tokens) if token == "," and at > before[0]]
    if any(at > before[-1] for at in commas):  # scales by thousands
        return None
    exact = Decimal(f"{value:.15g}") * 100 ** tokens.count("%")
    rounded = exact.quantize(Decimal(10) ** -len(after), ROUND_HALF_UP, Context(prec=1000))
    integer, _, fraction = f"{rounded:f}".partition(".")
    integer = integer.lstrip("0").zfill(sum(tokens[at] == "0" for at in before))
    fraction = fraction.rstrip("0").ljust(sum(tokens[at] == "0" for at in after), "0")
    for at in (*before, *commas, *after):
        parts[at] = ""
    if commas:
        integer = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", integer)
    else:  # digit by digit from the right, between the literals of a code such as 00000-0000
        for at in reversed(before[1:]):
            parts[at] = integer[-1:]
            integer = integer[:-1]
    parts[before[0]] = integer
    for at, digit in zip(after, fraction, strict=False):
        parts[at] = digit
    return "".join(parts).strip()


def _moment(value: date | time, tokens: list[str]) -> str | None:
    if not isinstance(value, datetime):
        value = (
            datetime.combine(date(1900, 1, 1), value) if isinstance(value, time) else datetime.combine(value, time())
        )
    fields = {at: token.lower() for at, token in enumerate(tokens) if token[0].lower() in "ymdhs"}
    if not fields or any(token in _DIGITS for token in tokens):
        return None
    half_day = "AM" if value.hour < 12 else "PM"
    parts = [half_day if token.upper() == "AM/PM" else _literal(token) for token in tokens]
    hour = (value.hour - 1) % 12 + 1 if half_day in parts else value.hour
    numbers = {"m": value.month, "d": value.day, "h": hour, "s": value.second}
    letters = " " + "".join(field[0] for field in fields.values()) + " "
    for index, (at, field) in enumerate(fields.items(), 1):
        if field[0] == "y":
            parts[at] = f"{value.year:04}"[0 if len(field) > 2 else 2 :]
        elif len(field) > 2 and field[0] in "md":
            name = _MONTHS[value.month - 1] if field[0] == "m" else _DAYS[value.weekday()]
            parts[at] = name[:3] if len(field) == 3 else name
        else:
            is_minute = field[0] == "m" and (letters[index - 1] == "h" or letters[index + 1] == "s")
            parts[at] = str(value.minute if is_minute else numbers[field[0]]).zfill(min(len(field), 2))
    return "".join(parts).strip()
