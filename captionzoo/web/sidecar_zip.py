"""Captions as a zip of text files, named so that unpacking it over the photos makes a source for `train`."""

import io
import zipfile
from collections import Counter
from pathlib import PureWindowsPath

from captionzoo.errors import UserError


def sidecar_zip(captions: list[tuple[str, str]]) -> bytes:
    """Takes each picture's name and caption. cat.jpg gets cat.txt, or cat.jpg.txt if there is a cat.png too."""
    pictures = [_relative(name) for name, _ in captions]
    stems = Counter(picture.parent / picture.stem for picture in pictures)
    stems.update(pictures)  # or cat.jpg would read the text of cat.jpg.png
    texts = [each.parent / f"{each.name if stems[each.parent / each.stem] > 1 else each.stem}.txt" for each in pictures]
    if shared := [text for text, count in Counter(texts).items() if count > 1]:
        raise UserError(f'Two photos would share "{shared[0].as_posix()}". Remove or rename one.')
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for text, (_, caption) in zip(texts, captions, strict=True):
            members.writestr(text.as_posix(), f"{caption}\n")
    return archive.getvalue()


def _relative(name: str) -> PureWindowsPath:
    path = PureWindowsPath(
        name
    )  # the strictest reading: either slash parts folders, and case does not tell names apart
    if path.anchor or not path.name or ".." in path.parts or "\0" in name:
        raise UserError(f'"{name}" cannot be a file\'s name in a zip. Rename the photo, or download the CSV.')
    return path
