"""Why a row is dropped."""

from typing import NamedTuple

# In the order of the checks. A row counts under the first that it fails.
REASONS = {
    "malformed_row": "The row cannot be parsed.",
    "not_in_official_splits": "The picture is in none of the source's split lists.",
    "set_aside": "The data set itself marks the caption as rejected or canned.",
    "video": "The post is a video.",
    "missing_picture": "The picture is not there.",
    "ambiguous_picture": "The name fits several pictures, or the picture several names.",
    "outside_folders": "The picture is a link that leaves the named folders.",
    "broken_text": "The caption is not valid text.",
    "no_caption": "The caption is empty.",
    "too_long": "The caption is over the size limit.",
    "too_few_words": "Too few words are left after cleaning.",
    "too_many_words": "The caption has too many words.",
    "other_language": "The caption is in another language.",
    "names": "The caption names a person, place or organisation.",
    "broken_picture": "The picture cannot be decoded, or is too small or too large.",
    "grey_picture": "The picture has no colour.",
    "repeat": "An earlier row says the same.",
    "picture_in_other_split": "The source holds the same picture out, so it cannot be on this side too.",
}


class Problem(NamedTuple):
    """Why one row is dropped."""

    reason: str  # a key of REASONS
    detail: str = ""
