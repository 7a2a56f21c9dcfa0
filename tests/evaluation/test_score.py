import json
import subprocess
import sys

import openpyxl
import pytest

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.evaluation.metrics import caption_metrics
from captionzoo.evaluation.scoring import score

WANTED = {
    "007.jpg": ["A dog runs on the grass.", "The dog is running."],
    "café.jpg": ["A cup of coffee, on a table."],
    "sea.png": ["Waves break on the shore."],
}
WRITTEN = {"sea.png": "Waves on the shore.", "007.jpg": "A dog runs, fast.", "café.jpg": "A cup of tea on a table."}
RIGHT = {"pictures": 3, "unmatched": 0, "missing": 0} | caption_metrics(
    [WRITTEN[name] for name in WANTED], list(WANTED.values()), with_control=True
)


def table(path, rows, keys=("image", "caption", "split")):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(json.dumps(dict(zip(keys, row, strict=False))) for row in rows))
    return path


def coco(path, ids):
    images = [{"id": number, "file_name": name} for name, number in ids.items()]
    annotations = [{"image_id": ids[name], "caption": text} for name in WANTED for text in WANTED[name]]
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


@pytest.fixture
def references(tmp_path):
    rows = [(f"photos/{name}", text) for name in WANTED for text in WANTED[name]]
    return table(tmp_path / "references.jsonl", [*rows, ("photos/sea.png", " ")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.txt", "".join(f"/home/me/copies/{name}\t{text}\n" for name, text in WRITTEN.items())),
        (
            "windows.csv",
            "File;Prediction\r\n" + "".join(f"C:\\photos\\{n.upper()};{t}\r\n" for n, t in WRITTEN.items()),
        ),
        (
            "stems.csv",
            'image_id,caption\nsea,Waves on the shore.\n7,"A dog runs, fast."\ncafe\u0301,A cup of tea on a table.',
        ),
        ("twice.jsonl", 2 * "".join(json.dumps({"image": n, "caption": t}) + "\n" for n, t in WRITTEN.items())),
    ],
    ids=lambda value: value[:9],
)
def test_predictions_score_alike_however_they_are_saved(references, tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert score(tmp_path / name, references) == RIGHT


def test_a_spreadsheet_with_truth_and_prediction_needs_its_column_named(references, tmp_path):
    book = openpyxl.Workbook()
    for row in [("image", "caption", "prediction"), *((name, WANTED[name][0], WRITTEN[name]) for name in WRITTEN)]:
        book.active.append(row)
    book.save(tmp_path / "both.xlsx")
    with pytest.raises(UserError, match="Choose with --caption-column"):
        score(tmp_path / "both.xlsx", references)
    assert score(tmp_path / "both.xlsx", references, caption_column="prediction") == RIGHT


def test_coco_results_go_out_and_come_back_by_id(tmp_path):
    known = coco(tmp_path / "coco.json", {"007.jpg": 1, "café.jpg": 7, "sea.png": 3})
    predictions, results = table(tmp_path / "p.jsonl", WRITTEN.items()), tmp_path / "results.json"
    assert score(predictions, known, coco=results) == score(results, known) == RIGHT
    assert json.loads(results.read_bytes())[1] == {"image_id": 7, "caption": WRITTEN["café.jpg"]}
    with pytest.raises(UserError, match="exists already"):
        score(predictions, known, coco=results)


def test_one_name_in_two_folders_is_two_pictures(tmp_path):
    table(tmp_path / "val" / "metadata.jsonl", [("1.jpg", "a red bus"), ("2.jpg", "a tower")])
    table(tmp_path / "test" / "metadata.jsonl", [("1.jpg", "an iron bridge")])
    rows = [("x/test/1.jpg", "an iron bridge"), ("x/val/1.jpg", "a red bus"), ("x/test/2.jpg", "a river")]
    figures = score(table(tmp_path / ".p.jsonl", rows), tmp_path)
    assert (figures["rouge_l"], figures["unmatched"], figures["missing"]) == (100, 1, 1)
    with pytest.raises(UserError, match=r"fits test/1\.jpg and val/1\.jpg"):
        score(table(tmp_path / ".p.jsonl", [("1.jpg", "a bus")]), tmp_path)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("sea.png", "waves"), ("sea.png", "sand")], "two predictions, in p.jsonl line 1 and p.jsonl line 2"),
        ([("a/sea.png", "waves"), ("b/sea.png", "waves")], "both fit the reference"),
        ([("sea.jpg", "waves")], 'No prediction, such as "sea.jpg"'),
    ],
)
def test_doubtful_predictions_are_refused(references, tmp_path, rows, cause):
    with pytest.raises(UserError, match=cause):
        score(table(tmp_path / "p.jsonl", rows), references)


def test_a_fault_in_the_references_names_their_own_option(tmp_path):
    predictions = table(tmp_path / "p.jsonl", WRITTEN.items())
    with pytest.raises(UserError, match="--references-caption-column"):
        score(predictions, table(tmp_path / "r.jsonl", WRITTEN.items(), ("image", "words")))


def test_unmatched_predictions_are_named_and_fail_the_command(references, tmp_path, capsys):
    predictions = table(tmp_path / "p.jsonl", [*WRITTEN.items(), ("lost.jpg", "a cat")])
    assert main(["score", str(predictions), "--references", str(references), "--metric", "BLEU-4", "--json"]) == 1
    out, errors = capsys.readouterr()
    assert json.loads(out) == {"pictures": 3, "unmatched": 1, "missing": 0, "bleu4": RIGHT["bleu4"]}
    assert '"lost.jpg" (p.jsonl line 4)' in errors
    assert main(["score", str(predictions), "--references", str(references), "--metric", "meteor"]) == 2


def test_scoring_does_not_import_tensorflow(references, tmp_path):
    script = "import sys; sys.modules['tensorflow'] = None; from captionzoo.cli.main import main; sys.exit(main())"
    words = ["score", table(tmp_path / "p.jsonl", WRITTEN.items()), "--references", references]
    assert subprocess.run([sys.executable, "-c", script, *words], capture_output=True).returncode == 0
