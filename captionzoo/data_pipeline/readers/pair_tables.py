"""Pictures and captions from any table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from captionzoo.data_pipeline.packed import Packed
from captionzoo.data_pipeline.readers.caption_lines import captions_in, has_caption_per_line
from captionzoo.data_pipeline.readers.cells import SHEET_ERRORS
from captionzoo.data_pipeline.readers.columns import Column
from captionzoo.data_pipeline.readers.pair_columns import (
    CAPTION_NAMES,
    IMAGE_ID_NAMES,
    IMAGE_NAMES,
    CaptionColumn,
    PictureColumn,
)
from captionzoo.data_pipeline.readers.records import SPLIT_MEND, ReadOptions, Record
from captionzoo.data_pipeline.readers.table import Table
from captionzoo.data_pipeline.readers.tables import open_table, split_column
from captionzoo.data_pipeline.reasons import Problem
from captionzoo.data_pipeline.splits import split_named

SHARD_TEXT = "txt"
_WEAK_IMAGE_NAMES = (*IMAGE_ID_NAMES, "id", "image_url", "url", "media")
_WEAK_CAPTION_NAMES = ("comment", "title", "post", "post_text", "message", "tweet", "prompt", "raw", SHARD_TEXT)


def read_pairs_table(path: Path, options: ReadOptions) -> Iterator[Record]:
    """A row gives a record for each of its captions, or for each of its pictures."""
    lists = options.captions != "whole"
    columns = {
        "image": PictureColumn(
            IMAGE_NAMES, "--image-column", options.image_column, last_resorts=_WEAK_IMAGE_NAMES, printed_lists=lists
        ),
        "caption": CaptionColumn(
            CAPTION_NAMES,
            "--caption-column",
            options.caption_column,
            last_resorts=_WEAK_CAPTION_NAMES,
            printed_lists=lists,
        ),
    }
    wanted: dict[str, Column] = dict(columns)
    if not options.ignore_splits:
        wanted["split"] = replace(split_column(options.split_column), last_resorts=("partition", "subset"), nested=True)
    table = open_table(path, wanted, options.encoding, options.sheet)
    wanted |= _naming_column(table, columns["image"])
    per_line = has_caption_per_line(_text_files(table, columns["caption"]), path, options)
    folder = path.parent
    for _, place, values, fault, picture in table.rows(wanted, options.quiet):
        if values["caption"] in SHEET_ERRORS:
            fault = f"the caption's cell shows the error {values['caption']}."
        split = None if fault else split_named(values.get("split", ""), place, SPLIT_MEND)
        problem = Problem("malformed_row", fault) if fault else None
        image = values["image"] or values.get("name") or (place if picture else "")
        for caption in captions_in(values["caption"], per_line):
            yield Record(image, caption, split, place, folder, None, picture and picture.source, problem)


def _naming_column(table: Table, pictures: Column) -> dict[str, Column]:
    """Pictures that are stored without a path go by another column, if one names them."""
    names, samples = table.header.names, table.header.samples
    held = [cell for at in pictures.positions(names, samples) for cell in samples[at]] if samples else []
    if all(cell.name for cell in held if isinstance(cell, Packed)):
        return {}
    for name in (*IMAGE_NAMES, *IMAGE_ID_NAMES, "id", "key"):
        for at in Column((name,), required=False).positions(names):
            if samples[at] and not isinstance(samples[at][0], Packed):
                return {"name": Column((name,), chosen=names[at])}
    return {}


def _text_files(table: Table, captions: Column) -> list[str]:
    """A sample of a shard's text files. In any other table, a cell is one caption unless the user says otherwise."""
    names, samples = table.header.names, table.header.samples
    positions = captions.positions(names, samples) if table.unit == "sample" else []
    return [text.strip() for at in positions if names[at] == SHARD_TEXT for text in samples[at]]
