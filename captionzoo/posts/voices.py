"""Five brand personalities, and a plain voice for closures, recalls and apologies."""

from captionzoo.errors import unknown_name

NOTICE = "notice"
VOICES: dict[str, tuple[str, ...]] = {
    "sincerity": ("down-to-earth", "honest", "wholesome", "cheerful"),
    "excitement": ("daring", "spirited", "imaginative", "up-to-date"),
    "competence": ("reliable", "intelligent", "successful"),
    "sophistication": ("upper class", "charming"),
    "ruggedness": ("outdoorsy", "tough"),
    NOTICE: ("plain", "clear", "considerate"),
}
PERSONALITIES = tuple(voice for voice in VOICES if voice != NOTICE)


def find_voice(name: str) -> str:
    """The key in VOICES for a name as people type it."""
    voice = name.strip().lower()
    if voice not in VOICES:
        raise unknown_name("voice", name, VOICES)
    return voice
