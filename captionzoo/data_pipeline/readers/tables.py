"""The one way into a table: CSV and its kin, spreadsheets, JSON, Parquet and shards."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from captionzoo.data_pipeline.readers.columns import Column, MissingColumnError
from captionzoo.data_pipeline.readers.delimited import open_delimited
from captionzoo.data_pipeline.readers.in_memory import is_saved, open_saved
from captionzoo.data_pipeline.readers.json_tables import open_json
from captionzoo.data_pipeline.readers.parquet import open_parquet_table
from captionzoo.data_pipeline.readers.shards import open_shard
from captionzoo.data_pipeline.readers.table import Row, Table
from captionzoo.data_pipeline.readers.workbooks import open_workbook
from captionzoo.data_pipeline.splits import ALIASES, splits_in_name
from captionzoo.errors import UserError

SPREADSHEET_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
JSON_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json"})
TABLE_SUFFIXES = SPREADSHEET_SUFFIXES | JSON_SUFFIXES | {".csv", ".tsv", ".tab", ".txt", ".parquet"}
SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz")


def open_table(
    path: Path, columns: Mapping[str, Column], encoding: str | None = None, sheet: str | None = None
) -> Table:
    """The wanted `columns` settle the separator, the sheet and the header, which may follow title rows."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise MissingColumnError(f"{path} is empty.")
    if is_saved(path):
        return open_saved(path)
    suffix = path.suffix.lower()
    if suffix in SPREADSHEET_SUFFIXES:
        return open_workbook(path, columns, sheet)
    if suffix in JSON_SUFFIXES or suffix == ".js":
        return open_json(path, columns, encoding, sheet)
    if suffix == ".parquet":
        return open_parquet_table(path)
    if path.name.lower().endswith(SHARD_SUFFIXES):
        return open_shard(path)
    return open_delimited(path, columns, encoding)


def read_table(
    path: Path,
    columns: Mapping[str, Column],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    keep_broken: bool = False,
    quiet: bool = False,
) -> Iterator[Row]:
    """The wanted columns as text. A row that cannot be parsed raises, or with `keep_broken` comes with its problem."""
    for row in open_table(Path(path), columns, encoding, sheet).rows(columns, quiet):
        if row.problem and not keep_broken:
            raise UserError(f"{row.place}: {row.problem}")
        yield row


def optional_column(name: str) -> Column:
    """A column that goes by one name, and may be absent."""
    return Column((name,), required=False)


def split_column(chosen: str | None) -> Column:
    """To be wanted under the key "split", where rows that stand under a split's name get that."""
    return Column(("split",), "--split-column", chosen, required=False)


def tables_in(source: Path, suffixes: frozenset[str] = TABLE_SUFFIXES - {".txt"}) -> dict[Path, str | None]:
    """The named table, or each table in the named folder with the split that it is named after."""
    if not source.is_dir():
        return {source: None}
    tables = {}
    for path in sorted(source.iterdir()):
        if path.suffix.lower() in suffixes and not path.name.lower().startswith((".", "~$", "readme", "licen")):
            if len(splits := set(splits_in_name(path.stem))) > 1:
                raise UserError(f"{path} is named after two splits. Rename it, or name it alone as --data.")
            tables[path] = next(iter(splits), None)
    if not tables:
        raise UserError(f"{source} holds no table. Name a CSV, spreadsheet, JSON or Parquet file, or its folder.")
    return tables


def series_of(name: str) -> str:
    """What the parts of one data set share, such as train-00000-of-00002.parquet and test-00000-of-00001.parquet."""
    if not name.lower().endswith((".parquet", *SHARD_SUFFIXES)):
        return name
    unnumbered = re.sub(r"-of-\d+-[0-9a-f]+|\d+", "", name.lower())
    return " ".join(word for word in re.findall(r"[^\W_]+", unnumbered) if word not in (*ALIASES, "of"))
