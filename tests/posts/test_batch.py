import csv
import json
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import openpyxl
import pytest
from PIL import Image

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.inference.endpoint import NoUsableReply
from captionzoo.posts.batch import write_batch
from captionzoo.posts.maker import PostMaker

ROWS = [
    ["ID", "About", "Voice", "Hashtags", "Notes"],
    ["007", "Crème brûlée; $4", "sincerity", "#sweet, treat", " for Zoë, "],
    ["b", "Figs are in", "sincerety", "", ""],
    ["c", "=Jam is in", "notice", "N/A", '=HYPERLINK("https://example.com")'],
]
# A batch that waits at the row "Pause" until it is killed.
PAUSING = """
import sys, types
from captionzoo.posts.batch import write_batch
from captionzoo.posts.maker import PostMaker

def write(brief, count, seed):
    if brief.about == "Pause":
        print("paused", flush=True)
        sys.stdin.read()
    return [f"{brief.about}, friends{'!' * (1 + seed % 50)}"]

maker = PostMaker(writer=types.SimpleNamespace(write=write), meaning=lambda post, brief: [])
write_batch(*sys.argv[1:], maker=maker, voice="sincerity")
"""


class Writer:
    def __init__(self):
        self.lines = []

    def write(self, brief, count, seed):
        self.lines.append(brief.about)
        if "Fail" in brief.about:
            raise UserError("The server is down.")
        return [f"{brief.about or brief.scene}, friends{'!' * (1 + seed % 50)}"]


@pytest.fixture
def maker():
    return PostMaker(writer=Writer(), describer=lambda pixels: f"A {'dark' if pixels.max() < 9 else 'light'} square")


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, **dialect).writerows(rows)
    return path


def load(path, encoding="utf-8", **dialect):
    with path.open(encoding=encoding, newline="") as stream:
        return list(csv.reader(stream, **dialect))


@pytest.mark.parametrize(
    ("delimiter", "encoding", "written"),
    [
        (",", "utf-8", "utf-8-sig"),
        (";", "utf-8-sig", "utf-8-sig"),
        ("\t", "utf-16", "utf-16"),
        (";", "cp1252", "utf-8-sig"),
    ],
)
def test_a_text_table_comes_back_as_it_was_with_posts_and_no_formulas(tmp_path, maker, delimiter, encoding, written):
    briefs = save(tmp_path / "in.csv", [["Autumn plan"], [], *ROWS], encoding, delimiter=delimiter)
    write_batch(briefs, tmp_path / "out.csv", maker=maker)
    assert (tmp_path / "out.csv").read_bytes().startswith("Autumn plan\r\n".encode(written))
    _, _, header, first, refused, last = load(tmp_path / "out.csv", written, delimiter=delimiter)
    assert header == [*ROWS[0], "caption", "description", "warnings", "error"]
    assert first[:5] == ROWS[1]
    assert first[5].startswith("Crème brûlée; $4, friends") and first[5].endswith("! #sweet #treat")
    assert not refused[5] and "Unknown voice" in refused[8]
    assert [cell[:2] for cell in (last[1], last[4], last[5])] == ["'="] * 3 and last[5].endswith("!")


def test_an_output_can_be_read_as_briefs_again(tmp_path, maker):
    briefs = save(tmp_path / "in.csv", [["about", "mentions"], ["Figs", "@tarn"]])
    (first,) = write_batch(briefs, tmp_path / "a.csv", maker=maker, voice="notice")
    (second,) = write_batch(tmp_path / "a.csv", tmp_path / "b.csv", maker=maker, voice="notice")
    assert first.posts == second.posts
    assert load(tmp_path / "b.csv")[0][6] == "post_caption"


def test_a_workbook_keeps_its_sheets_and_formats_and_holds_no_formula(tmp_path, maker):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "Read me"
    sheet = workbook.create_sheet("Plan")
    for row in [[], *ROWS, [17, 0.2, "notice"]]:
        sheet.append([None, *row])
    sheet["C5"].data_type, sheet["B6"].number_format = "s", "0000"
    workbook.save(tmp_path / "in.xlsx")
    results = write_batch(tmp_path / "in.xlsx", tmp_path / "out.xlsx", maker=maker, n=2)
    assert [(result.id, bool(result.error)) for result in results] == [("007", 0), ("b", 1), ("c", 0), ("0017", 0)]
    written = openpyxl.load_workbook(tmp_path / "out.xlsx")
    sheet = written["Plan"]
    assert (written.active["A1"].value, sheet["B6"].value, sheet["B6"].number_format) == ("Read me", 17, "0000")
    assert [cell.value for cell in sheet[2]][6:8] == ["caption", "caption_2"]
    assert sheet["F5"].value == ROWS[3][4] and sheet["G5"].value.startswith("=Jam is in, friends")
    assert not any(cell.data_type == "f" for row in sheet for cell in row)


def test_json_lines_keep_their_values_and_a_bad_line_spoils_no_other(tmp_path, monkeypatch, capsys):
    brief = {"id": 5, "about": "Figs", "voice": "notice", "hashtags": ["figs"], "own": {"due": [1.5, None]}}
    (tmp_path / "in.jsonl").write_text(f'{{"about": "cut\n{json.dumps(brief)}\n{{"about": {{}}}}\n')
    monkeypatch.setattr(PostMaker, "writer", Writer())
    assert main(["post", "--batch", str(tmp_path / "in.jsonl"), "--out", str(tmp_path / "out.jsonl"), "--json"]) == 1
    shown = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["id"], "error" in row) for row in shown] == [(1, True), (5, False), (3, True)]
    assert written[1] == brief | {"caption": shown[1]["caption"], "description": "Figs", "warnings": []}
    assert written[0]["unread"] == '{"about": "cut'


def test_a_broken_row_swallows_no_other(tmp_path, maker):
    (tmp_path / "in.csv").write_text('about,voice\n"Figs,notice\nJam, at last,notice\nBuns,notice\n')
    results = write_batch(tmp_path / "in.csv", maker=maker)
    assert [bool(result.posts) for result in results] == [True, False, True]


def test_lists_in_a_cell_are_split_but_a_name_keeps_its_comma(tmp_path, maker):
    rows = [["about", "tags", "entities"], ["Quill, Inc. meets Tarn", "['a1', 'b1']", "Quill, Inc. | Tarn"]]
    (result,) = write_batch(save(tmp_path / "in.csv", rows), maker=maker, voice="notice", hashtags=["c1"])
    assert result.posts[0].caption.endswith("! #a1 #b1 #c1")


def test_only_rows_whose_words_picture_or_options_changed_are_written_again(tmp_path, maker):
    def run(*rows, **options):
        maker.writer.lines.clear()
        briefs = save(tmp_path / "in.csv", [["about", "photo"], *rows])
        return write_batch(briefs, tmp_path / "out.csv", maker=maker, voice="notice", overwrite=True, **options)

    (tmp_path / "photos").mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "photos/a.png")
    first = run(["Figs"], ["", "photos\\a.png"], ["", "b.png"])
    assert first[1].posts[0].description == "A dark square" and "no picture" in first[2].error
    Image.new("RGB", (8, 8), "white").save(tmp_path / "photos/a.png")
    second = run(["Jam"], ["Figs"], ["", "photos\\a.png"])
    assert maker.writer.lines == ["Jam", ""]
    assert second[1].posts == first[0].posts and second[2].posts[0].description == "A light square"
    run(["Figs"], platform="x")
    assert maker.writer.lines == ["Figs"]


def test_only_the_same_jobs_unedited_output_is_replaced_unasked(tmp_path, maker):
    briefs, out = save(tmp_path / "in.csv", ROWS), tmp_path / "out.csv"
    assert write_batch(briefs, out, maker=maker) == write_batch(briefs, out, maker=maker)
    with pytest.raises(UserError, match="--overwrite"):
        write_batch(briefs, out, maker=maker, seed=1)
    out.write_text("my edits")
    with pytest.raises(UserError, match="--overwrite"):
        write_batch(briefs, out, maker=maker)
    with pytest.raises(UserError, match="itself"):
        write_batch(briefs, briefs, maker=maker, overwrite=True)
    assert out.read_text() == "my edits"


def test_a_writer_that_keeps_failing_stops_the_batch(tmp_path, maker):
    briefs = save(tmp_path / "in.csv", [["about"], ["Fail"], ["Figs"], *[["Fail"]] * 5])
    with pytest.raises(UserError, match=r"Stopped at in\.csv row 6.*server is down"):
        write_batch(briefs, tmp_path / "out.csv", maker=maker, voice="notice")


def test_a_running_batch_is_left_alone_and_a_killed_one_resumes_to_the_same_result(tmp_path, maker):
    briefs, out = save(tmp_path / "in.csv", [["about"], ["Figs"], ["Pause"], ["Jam"]]), tmp_path / "out.csv"
    command = [sys.executable, "-c", PAUSING, briefs, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "paused\n"
        with pytest.raises(UserError, match="Another batch"):
            write_batch(briefs, out, maker=maker, voice="sincerity")
        process.kill()
    with (tmp_path / ".out.csv.progress").open("a") as journal:
        journal.write('\n{"cut short')
    write_batch(briefs, out, maker=maker, voice="sincerity")
    assert maker.writer.lines == ["Pause", "Jam"]
    write_batch(briefs, tmp_path / "unbroken.csv", maker=maker, voice="sincerity")
    assert out.read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_a_row_that_the_endpoint_refused_is_tried_again_and_no_other(tmp_path):
    asked = []

    def write(brief, count, seed):
        asked.append(brief.about)
        if asked == ["Figs", "Jam"]:
            raise NoUsableReply("It refused.")
        return [f"{brief.about}, friends!"]

    briefs = save(tmp_path / "in.csv", [["about"], ["Figs"], ["Jam"]])
    options = {"maker": PostMaker(writer=SimpleNamespace(write=write)), "voice": "sincerity"}
    runs = [write_batch(briefs, tmp_path / "out.csv", **options) for _ in range(3)]
    assert [results[1].posts[0].last_resort for results in runs] == [True, False, False]
    assert asked == ["Figs", "Jam", "Jam"]


def test_a_voice_sentence_is_not_used_again_while_there_is_another(tmp_path):
    endings = ["Jump on it!", "Give it a whirl!", "Take the leap!"]
    writer = SimpleNamespace(write=lambda brief, *_: [f"{brief.about}. {ending}" for ending in endings])
    briefs = save(tmp_path / "in.csv", [["about"], ["Figs"], ["Jam"], ["Rye"]])
    results = write_batch(briefs, maker=PostMaker(writer=writer), voice="excitement")
    assert sorted(result.posts[0].caption.partition(". ")[2] for result in results) == sorted(endings)


def test_cells_are_posted_as_the_sheet_shows_them_or_refused(tmp_path, maker):
    cells = [(1, "0%"), (1200, '"$"#,##0.00'), (2134, "00000"), ("Nan", "@"), ("#REF!", "General"), (0.5, "# ?/?")]
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", "about"])
    for row, (value, code) in enumerate(cells, 2):
        workbook.active.append([date(2027, 3, row), value])
        workbook.active.cell(row, 1).number_format = "mm-dd-yy"
        workbook.active.cell(row, 2).number_format = code
    workbook.save(tmp_path / "in.xlsx")
    results = write_batch(tmp_path / "in.xlsx", maker=maker, voice="notice")
    assert list(dict.fromkeys(maker.writer.lines)) == ["100%", "$1,200.00", "02134", "Nan"]
    assert "#REF!" in results[4].error and "format the cell as text" in results[5].error
    assert json.dumps(results[0].id) == '"2027-03-02"'


@pytest.mark.parametrize("header", [[], [["When", "Copy", "Link"]]])
def test_a_column_by_number_loses_no_first_row(tmp_path, maker, header):
    rows = [["14/03/2027 09:00", "Figs are in", ""], ["15/03/2027 09:30", "Jam is in", ""]]
    briefs = save(tmp_path / "in.csv", header + rows)
    results = write_batch(briefs, tmp_path / "out.csv", maker=maker, voice="notice", text_column="2")
    assert [result.posts[0].description for result in results] == ["Figs are in", "Jam is in"]
    assert [row[:3] for row in load(tmp_path / "out.csv")] == header + rows
