"""Tables, and pictures with their captions, in the layouts that people have them in."""

from captionzoo.data_pipeline.readers.columns import Column, MissingColumnError
from captionzoo.data_pipeline.readers.records import ReadOptions, Record
from captionzoo.data_pipeline.readers.sources import Source, find_source, read_records
from captionzoo.data_pipeline.readers.table import Row
from captionzoo.data_pipeline.readers.tables import TABLE_SUFFIXES, read_table
from captionzoo.data_pipeline.readers.text import read_lines, read_text

__all__ = [
    "TABLE_SUFFIXES",
    "Column",
    "MissingColumnError",
    "ReadOptions",
    "Record",
    "Row",
    "Source",
    "find_source",
    "read_lines",
    "read_records",
    "read_table",
    "read_text",
]
