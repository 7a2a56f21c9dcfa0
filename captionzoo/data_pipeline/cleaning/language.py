"""Says whether a caption is in the wanted language."""

import functools
from typing import Any

from captionzoo.errors import UserError, unknown_name

DETECTORS = ("py3langid", "langdetect")
# A few words prove little, so another language must lead the wanted one by this much in log-likelihood.
LEAD_NEEDED = 14.0
_CASUAL_ENGLISH = "pcm"  # py3langid takes much of it for Nigerian Pidgin


def other_language(caption: str, wanted: str, detector: str) -> str | None:
    """The language that the caption is in, unless it may well be the wanted one."""
    if detector == "langdetect":
        return _other_by_langdetect(caption, wanted)
    identifier, caption = _py3langid(), caption.lower()
    best, score = identifier.classify(caption)
    if best == wanted or (wanted, best) == ("en", _CASUAL_ENGLISH):
        return None
    return best if score - dict(identifier.rank(caption))[wanted] > LEAD_NEEDED else None


def check_language(wanted: str, detector: str) -> None:
    known = _langdetect().get_lang_list() if detector == "langdetect" else _py3langid().labels
    if wanted not in known:
        raise unknown_name("--language", wanted, sorted(known))


def _other_by_langdetect(caption: str, wanted: str) -> str | None:
    from langdetect import LangDetectException

    detector = _langdetect().create()
    detector.append(caption.lower())
    try:
        likely = [guess.lang for guess in detector.get_probabilities()]
    except LangDetectException:  # no letters to go by
        return None
    return likely[0] if likely and wanted not in likely else None


@functools.cache
def _py3langid() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@functools.cache
def _langdetect() -> Any:
    try:
        from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory
    except ImportError as error:
        raise UserError("langdetect is not installed. Run: pip install langdetect") from error
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory
