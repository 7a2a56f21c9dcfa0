"""JSON lines, and JSON whose rows are an array, stand under keys or splits' names, or are keyed by picture."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from captionzoo.data_pipeline.pictures import is_picture_name
from captionzoo.data_pipeline.readers.cells import TypedNumber
from captionzoo.data_pipeline.readers.columns import Column, MissingColumnError
from captionzoo.data_pipeline.readers.table import Line, Table, choose_sheet, objects
from captionzoo.data_pipeline.readers.text import encoding_of, read_lines, read_text
from captionzoo.data_pipeline.splits import ALIASES

SAMPLED_ROWS = 200
MAX_KEYS_ABOVE_ROWS = 4
MAX_SECTIONS = 50  # an object with more keys is itself the rows
_ASSIGNMENT = re.compile(r"\A\s*[\w.]+\s*=\s*|;\s*\Z")  # X's archive wraps its JSON in a line of JavaScript
_parse = json.JSONDecoder(parse_float=TypedNumber, parse_constant=lambda _: None, strict=False).decode


def open_json(path: Path, columns: Mapping[str, Column], encoding: str | None, sheet: str | None) -> Table:
    """Where a document holds several tables, `sheet` names one by its key."""
    encoding = encoding or encoding_of(path)

    def lines() -> Iterator[Line]:
        texts = enumerate(read_lines(path, encoding), 1)
        return (Line(number, _parsed_or_text(text)) for number, text in texts if text.strip())

    top = list(itertools.islice(filter(str.strip, read_lines(path, encoding)), 2))
    is_line = [text.lstrip().startswith("{") and text.rstrip().endswith("}") for text in top]
    if is_line == [True, True] or (is_line == [True] and path.suffix.lower() != ".json"):
        return objects(path, lines, itertools.islice(lines(), SAMPLED_ROWS), "line")
    text = read_text(path, encoding)
    try:
        document = _parse(_ASSIGNMENT.sub("", text) if path.suffix.lower() == ".js" else text)
    except (ValueError, RecursionError) as error:
        table = objects(path, lines, itertools.islice(lines(), SAMPLED_ROWS), "line")
        if text.lstrip().startswith("[") or not table.keys:
            raise MissingColumnError(f"{path} is not valid JSON ({error}).") from error
        return table  # JSON lines, of which an early one is broken
    if not isinstance(document, dict | list):
        raise MissingColumnError(f"{path} holds no JSON objects.")
    return _in_document(path, document, columns, sheet)


def _in_document(path: Path, document: Any, columns: Mapping[str, Column], sheet: str | None) -> Table:
    def table(name: str, sections: list[tuple[str, list[Any]]], whole: Any) -> Table:
        rows = ((row, split) for split, section in sections for row in section)
        lines = [Line(number, row, None, split) for number, (row, split) in enumerate(rows, 1)]
        return objects(path, lines.__iter__, lines[:: len(lines) // SAMPLED_ROWS + 1], "item", name, whole)

    if isinstance(document, list):
        return table("", [("", document)], document)
    sections: dict[str, list[tuple[str, list[Any]]]] = {}
    for keys, rows in _sections(document, ()):
        split = keys[-1] if keys and keys[-1].lower() in ALIASES else ""
        sections.setdefault(".".join(keys[:-1] if split else keys), []).append((split, rows))
    tables = [table(name, found, document) for name, found in sections.items()]
    if tables and (sheet or not all(each.header.missing(columns) for each in tables)):
        return choose_sheet(tables, columns, sheet)
    keyed = table("", [("", _keyed_rows(document))], document)
    alone = [table("", [("", [document])], document)] if len(document) <= MAX_SECTIONS else []
    are_alike = len(document) > 1 and len({type(value) for value in document.values()}) == 1
    candidates = [*tables, keyed, *alone] if are_alike else [*tables, *alone, keyed]
    return min(candidates, key=lambda each: len(each.header.missing(columns)))


def _sections(node: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(node, list):
        if node and isinstance(node[0], dict):
            yield keys, node
    elif isinstance(node, dict) and node:
        if is_picture_name(next(iter(node))):
            yield keys, _keyed_rows(node)
        elif len(keys) < MAX_KEYS_ABOVE_ROWS and len(node) <= MAX_SECTIONS:
            for key, child in node.items():
                yield from _sections(child, (*keys, key))


def _keyed_rows(node: dict[str, Any]) -> list[Any]:
    return [{"key": key, "value": value} for key, value in node.items()]


def _parsed_or_text(text: str) -> Any:
    try:
        return _parse(text)
    except (ValueError, RecursionError):
        return text.strip()
