"""Finds the people, places and organisations that a caption names, with spaCy."""

import functools
import importlib.util
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from captionzoo.errors import UserError, unknown_name

MAX_REMEMBERED_WORDS = 200_000  # spaCy keeps every word that it meets, until the model is loaded again

# Models trained on news take chat for names: a lone letter, a stretched word, a greeting, an abbreviation.
_NOT_A_NAME = re.compile(
    r"(?i).|.*(.)\1\1.*|aww|(ha|he)+h?|xo(xo)*|lol|lmao|omg|wtf|smh|btw|tbt|fbf|bts|bffs?|mvp|diy|ootd|dm|rt"
)
_SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"  # by threadpoolctl
_ENTITY_FINDERS = {"ner", "entity_ruler"}
_UNUSED = ["tagger", "parser", "senter", "attribute_ruler", "lemmatizer", "morphologizer"]


def check_model(model: str, labels: Sequence[str]) -> None:
    """Looks without importing spaCy, which takes seconds."""
    instead = "or pass --names none to keep captions that hold names."
    download = f"python -m spacy download {model}"
    if not importlib.util.find_spec("spacy"):
        raise UserError(f"Dropping names needs spaCy. Run `pip install spacy && {download}`, {instead}")
    package = importlib.util.find_spec(model) if model.isidentifier() else None
    meta = (Path(package.origin).parent if package and package.origin else Path(model)) / "meta.json"
    if not meta.is_file():
        raise UserError(f'The spaCy model "{model}" is not installed. Run `{download}`, {instead}')
    by_component = json.loads(meta.read_bytes()).get("labels", {})
    known = {label for component in _ENTITY_FINDERS for label in by_component.get(component, [])}
    if not known & set(labels):
        raise unknown_name(f"--names label for {model}:", labels[0], sorted(known))


def find_names(captions: list[str], model: str, labels: Sequence[str]) -> list[str]:
    """The first name in each caption, with its label, or ""."""
    if len(_pipeline(model).vocab) > MAX_REMEMBERED_WORDS:
        _pipeline.cache_clear()
    texts = (caption.replace(" & ", " and ") for caption in captions)  # or "glitz & glam" passes for a firm
    with _one_thread():
        return [_first_name(document, labels) for document in _pipeline(model).pipe(texts, batch_size=128)]


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threads gain nothing on such small matrices, and crawl on a busy machine."""
    was_set = _SET_ON_IMPORT in os.environ
    try:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            yield
    finally:
        if not was_set:
            os.environ.pop(_SET_ON_IMPORT, None)


def _first_name(document: Any, labels: Sequence[str]) -> str:
    for entity in document.ents:
        if entity.label_ in labels and not all(map(_NOT_A_NAME.fullmatch, re.findall(r"[^\W\d_]+", entity.text))):
            return f"{entity.text} ({entity.label_})"
    return ""


@functools.cache
def _pipeline(model: str) -> Any:
    import spacy
    from thinc.api import NumpyOps

    pipeline = spacy.load(model, exclude=_UNUSED)
    if "tok2vec" in pipeline.pipe_names and not pipeline.get_pipe("tok2vec").listening_components:
        pipeline.remove_pipe("tok2vec")  # it served only the excluded components
    if "ner" in pipeline.pipe_names:
        for layer in pipeline.get_pipe("ner").model.walk():
            layer.ops = NumpyOps(use_blis=False)  # NumPy's own matrix product is faster than the bundled one
    return pipeline
