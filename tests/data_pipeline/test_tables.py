import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captionzoo.data_pipeline.readers import Column, read_records, read_table
from captionzoo.errors import UserError

PAIRS = [
    ("007.jpg", "Café crème, très tôt; déjà vu à São Paulo"),
    ("b.jpg", '"Who?" she asked\nand left'),
    ("c.jpg", "NA"),
    ("d.jpg", "1e5"),
    ("e.jpg", "null"),
    ("f.jpg", "=one spoon | no sugar"),
]
seeded = settings(derandomize=True, deadline=None, max_examples=150)


def as_text(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def pairs_in(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(record.image, record.caption) for record in read_records(path, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, encoding, delimiter, line_end):
    text = as_text([("File Name", "Caption"), *PAIRS], delimiter=delimiter).replace("\r\n", line_end)
    assert pairs_in(tmp_path / "t.csv", text.encode(encoding)) == PAIRS


@pytest.mark.parametrize(
    "rows",
    [
        [("Spring posts", ""), ("", ""), ("image", "caption"), *PAIRS[:2], ("", ""), (), *PAIRS[2:], ("", "")],
        [("sep=,",), (" IMAGE ", "caption "), *PAIRS],
        [("id", "text", "title", "image"), *((1, caption, "x", image) for image, caption in PAIRS)],
        [("image", "caption"), *PAIRS[:3], ("image", "caption"), *PAIRS[3:]],
        PAIRS,
    ],
    ids=["title and empty rows", "separator hint", "other columns", "repeated header", "no header"],
)
def test_the_header_is_found(tmp_path, rows):
    assert pairs_in(tmp_path / "t.csv", as_text(rows)) == PAIRS


def test_a_table_without_a_header_loses_no_first_row(tmp_path):
    assert pairs_in(tmp_path / "t.csv", "a.jpg,\nb.jpg,two\n") == [("a.jpg", ""), ("b.jpg", "two")]
    with pytest.raises(UserError, match="--caption-column"):
        pairs_in(tmp_path / "t.csv", "a.jpg,7,one\nb.jpg,two\n")
    numbered = pairs_in(tmp_path / "t.tsv", "1\tx, y, z\n2\tw\n", image_column="1", caption_column="2")
    assert numbered == [("1", "x, y, z"), ("2", "w")]


def test_one_accent_far_down_a_long_file_is_read_rightly(tmp_path):
    text = "image,caption\n" + "a.jpg,A dog runs along the beach\n" * 8000 + "b.jpg,Café\n"
    assert pairs_in(tmp_path / "t.csv", text)[-1] == ("b.jpg", "Café")


def test_a_spreadsheet_keeps_ids_and_needs_a_choice_between_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name, rows in {"May": [(17, "NA"), ("007", 2024), ("a", "one_x000D_\ntwo")], "June": [(1, "x")]}.items():
        sheet = book.create_sheet(name)
        for row in [(), (None, "image_id", "text"), *((None, *row) for row in rows)]:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(UserError, match=r"May, June.*--sheet"):
        pairs_in(tmp_path / "t.xlsx")
    assert pairs_in(tmp_path / "t.xlsx", sheet="May") == [("17", "NA"), ("007", "2024"), ("a", "one\r\ntwo")]
    assert next(read_records(tmp_path / "t.xlsx", sheet="May")).place == "t.xlsx row 3"


def test_json_keeps_numbers_as_typed_and_gives_a_row_for_each_listed_caption(tmp_path):
    entries = ['{"image": 12345678901234567890, "caption": 1e5}', '{"image": "b", "caption": ["x", "y"]}']
    expected = [("12345678901234567890", "1e5"), ("b", "x"), ("b", "y")]
    assert pairs_in(tmp_path / "t.jsonl", "\n\n".join(entries)) == expected
    assert pairs_in(tmp_path / "t.json", f"[\n{', '.join(entries)}\n]") == expected


def test_two_likely_columns_need_a_choice(tmp_path):
    path = tmp_path / "t.csv"
    with pytest.raises(UserError, match=r'"caption".*"description".*--caption-column'):
        pairs_in(path, "image,caption,description\na,one,two\n")
    assert pairs_in(path, caption_column="Description") == [("a", "two")]
    assert pairs_in(path, caption_column=["caption", "description"]) == [("a", "one"), ("a", "two")]
    with pytest.raises(UserError, match=r'no caption column \("words"\).*"image", "caption"'):
        pairs_in(path, caption_column="words")


def test_a_weak_name_is_not_taken_beside_a_likelier_column(tmp_path):
    assert pairs_in(tmp_path / "t.csv", "id,title\n1,x\n") == [("1", "x")]
    with pytest.raises(UserError, match=r'"caption_en".*--caption-column'):
        pairs_in(tmp_path / "t.csv", "id,title,caption_en\n1,x,y\n")


def test_a_json_key_counts_wherever_it_first_appears_and_two_lists_are_not_crossed(tmp_path):
    entries = [{"image": "a", "text": "x"}] * 60 + [{"image": "b", "text": "y", "split": "test"}]
    entries.append({"image": ["c", "d"], "text": ["of c", "of d"]})
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, entries)))
    *_, held_out, lists = read_records(tmp_path / "t.jsonl")
    assert held_out.split == "test" and lists.problem.reason == "malformed_row"


def test_unpaired_quotes_swallow_no_rows(tmp_path):
    text = 'image\tcaption\na\t"Hi," she said\nb\t"never closed\nc\tplain\nd\t"a ""b"""\n'
    assert pairs_in(tmp_path / "t.tsv", text) == [
        ("a", '"Hi," she said'),
        ("b", '"never closed'),
        ("c", "plain"),
        ("d", 'a "b"'),
    ]


def test_an_unquoted_comma_never_shortens_a_text(tmp_path):
    path, text = tmp_path / "t.csv", {"text": Column(["text"], "--text-column")}
    path.write_text("id,text\n1,wet, cold\n")
    with pytest.raises(UserError, match=r"t\.csv row 2: 3 cells"):
        list(read_table(path, text))
    path.write_text('text\nwet, cold\n"dry, warm"\n')
    assert [row.values["text"] for row in read_table(path, text)] == ["wet, cold", "dry, warm"]


cells = st.text(st.sampled_from(list('ab é😀,;|\t"\n')), min_size=1, max_size=12).map(str.strip).filter(bool)


@seeded
@given(st.lists(st.tuples(cells, cells), max_size=6), st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-16"]))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, pairs, delimiter, encoding):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    assert pairs_in(path, as_text([("image", "caption"), *pairs], delimiter=delimiter).encode(encoding)) == pairs


pieces = st.sampled_from(
    [b"image", b"caption", b"a.jpg", b"#0\t", b'"images":[{', b'"sentences"', b'"media"', b"\xff\xfe"]
)
noise = st.lists(pieces | st.sampled_from([bytes([byte]) for byte in b',;\t"\r\n{}[]:1\0']) | st.binary(max_size=3))
json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["images", "annotations", "id", "image_id", "caption", "media", "uri", "sentences", "filename"]
            ),
            inner,
        )
    ),
)


@seeded
@given(
    noise.map(b"".join) | json_values.map(lambda value: json.dumps(value).encode()),
    st.sampled_from(["t.csv", "t.jsonl", "t.xlsx", "posts_1.json"]),
    st.sampled_from([None, "table", "coco", "karpathy", "flickr", "instagram"]),
)
def test_any_bytes_give_records_or_one_message(tmp_path_factory, content, name, layout):
    try:
        pairs = pairs_in(tmp_path_factory.getbasetemp() / name, content, layout=layout)
    except UserError as error:
        assert name in str(error)
    else:
        assert all(isinstance(text, str) for pair in pairs for text in pair)
