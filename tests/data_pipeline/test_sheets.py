"""Cells as a sheet shows them, and tables written again with new columns."""

import csv
import json
import subprocess
import sys
import tracemalloc
from datetime import date, datetime, time

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import PatternFill
from pyarrow import parquet

from captionzoo.data_pipeline.readers import Column
from captionzoo.data_pipeline.readers.cells import printed_list
from captionzoo.data_pipeline.readers.number_formats import shown
from captionzoo.data_pipeline.readers.sheets import Sheet

seeded = settings(derandomize=True, deadline=None, max_examples=200)
ON_A_FULL_DISK = """
import resource, signal, sys
from pathlib import Path
from captionzoo.data_pipeline.readers import Column
from captionzoo.data_pipeline.readers.sheets import Sheet
from captionzoo.errors import UserError
from captionzoo.storage import replacing

sheet = Sheet(Path("in.csv"), Column(["about"]), None, None)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    with replacing(Path("out.xlsx")) as scratch:
        sheet.write(scratch, ["caption"], {2: ["x" * 30000]})
except UserError as error:
    print(error)
"""


def opened(path):
    return Sheet(path, Column(["about"]), None, None)


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (1, "0%", "100%"),
        (0.125, "0.0%", "12.5%"),
        (1200, '"$"#,##0.00', "$1,200.00"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (-3.5, '"$"0.00', "-$3.50"),
        (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
        (4.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$4.50"),
        (9.9, "0.00\\ [$€-407]", "9.90 €"),
        (2134, "00000", "02134"),
        (6175550100, "(###) ###-####", "(617) 555-0100"),
        (12, '0" kg"', "12 kg"),
        (0.1 + 0.2, "General", "0.3"),
        (date(2027, 3, 5), "d mmm yyyy", "5 Mar 2027"),
        (date(2027, 3, 5), "[$-409]dddd, mmmm d;@", "Friday, March 5"),
        (datetime(2027, 3, 5, 9, 7), "dd/mm/yy hh:mm", "05/03/27 09:07"),
        (time(18, 30), "h:mm AM/PM", "6:30 PM"),
    ],
)
def test_a_number_reads_as_the_sheet_shows_it(value, code, text):
    assert shown(value, code) == text


@pytest.mark.parametrize(
    ("value", "code"),
    [(0.5, "# ?/?"), (5e6, "0.0E+00"), (5e6, '0,,"M"'), (5.0, "[>1]0;0.0"), (date(2027, 3, 5), "mm-dd-yy")],
)
def test_a_look_that_is_not_known_is_not_guessed(value, code):
    assert shown(value, code) == value and not isinstance(shown(value, code), str | int)


@seeded
@given(st.floats(-1e18, 1e18) | st.datetimes() | st.times(), st.text('0#?.,%;"\\_*[]$-dmyhsE/@ ', max_size=12))
def test_any_format_code_gives_text_or_the_value(value, code):
    assert isinstance(found := shown(value, code), str) or found == value


@seeded
@given(st.lists(st.text(), max_size=4), st.sampled_from([repr, json.dumps]))
def test_a_printed_list_is_read_back(texts, printer):
    assert printed_list(printer(texts)) == texts


def test_a_stray_format_costs_nothing(tmp_path):
    def peak(name, stray):
        book = openpyxl.Workbook()
        book.active.append(["about"])
        book.active.append(["Figs"])
        book.active[stray].fill = PatternFill("solid", "FFFF00")
        book.save(tmp_path / name)
        tracemalloc.start()
        opened(tmp_path / name).write(tmp_path / "out.xlsx", ["caption"], {2: ["Figs!"]})
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert 2 * peak("near.xlsx", "A2") > peak("far.xlsx", "Z200000")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["B2"].value == "Figs!"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".parquet"])
def test_writing_the_same_columns_again_replaces_them(tmp_path, suffix):
    source = tmp_path / ("0.csv" if suffix == ".xlsx" else f"0{suffix}")
    if suffix == ".parquet":
        parquet.write_table(pyarrow.table({"about": ["Figs"]}), source)
    else:
        source.write_text('{"about": "Figs"}' if suffix == ".jsonl" else "about\nFigs")
    for turn, verdict in enumerate(["no", "yes"], 1):
        sheet, source = opened(source), tmp_path / f"{turn}{suffix}"
        sheet.write(source, ["agrees"], {line.number: [verdict] for line in sheet.lines()})
    assert (opened(source).names, next(opened(source).lines()).cells) == (["about", "agrees"], ["Figs", "yes"])


def test_nested_rows_are_written_back_in_their_place(tmp_path):
    (tmp_path / "in.json").write_text('{"plan": "May", "briefs": [{"about": "Figs", "price": 1.5}]}')
    opened(tmp_path / "in.json").write(tmp_path / "out.json", ["caption"], {1: ["Figs!"]})
    expected = {"plan": "May", "briefs": [{"about": "Figs", "price": 1.5, "caption": "Figs!"}]}
    assert json.loads((tmp_path / "out.json").read_text()) == expected


def test_a_csv_with_emoji_carries_the_mark_that_excel_needs(tmp_path):
    (tmp_path / "in.csv").write_text("about\nFigs")
    opened(tmp_path / "in.csv").write(tmp_path / "out.csv", ["caption"], {2: ["Figs 🎉"]})
    assert list(csv.reader((tmp_path / "out.csv").read_bytes().decode().splitlines())) == [
        ["\ufeffabout", "caption"],
        ["Figs", "Figs 🎉"],
    ]


def test_a_full_disk_while_writing_a_workbook_is_one_message(tmp_path):
    (tmp_path / "in.csv").write_text("about\nFigs")
    done = subprocess.run([sys.executable, "-c", ON_A_FULL_DISK], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("Cannot write out.xlsx") and not done.stderr
