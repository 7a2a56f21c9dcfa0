"""Pictures with their captions, in the layouts that people have them in, as one stream of records."""

from captionzoo.data_pipeline.readers.records import ReadOptions, Record
from captionzoo.data_pipeline.readers.sources import Source, find_source, read_records
from captionzoo.data_pipeline.readers.tables import Column, Row, read_table, read_text

__all__ = ["Column", "ReadOptions", "Record", "Row", "Source", "find_source", "read_records", "read_table", "read_text"]
