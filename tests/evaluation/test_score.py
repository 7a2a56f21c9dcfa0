import json
import subprocess
import sys
import time

import openpyxl
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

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


TRUE = {
    "a.jpg": ["a grey dog sleeps on the porch", "an old dog lies by the door", "an old dog lies by the door"],
    "b.jpg": ["a boat drifts on the lake", "two people row a small boat", "a wooden boat near some reeds"],
    "c.jpg": ["a child eats a ripe pear", "a girl holds some fruit", "a child eats a ripe pear"],
}
SAID = {"a.jpg": "a dog lies by the door", "b.jpg": "two people row a boat", "c.jpg": "a girl eats a ripe pear"}


def agrees_with_pycocoevalcap(figures, said, true):
    said = {name: [said[name]] for name in true}
    theirs = [Bleu(4).compute_score(true, said, verbose=0)[0][3], Cider().compute_score(true, said)[0]]
    return min(theirs) > 0.1 and [figures["bleu4"] / 100, figures["cider"] / 100] == pytest.approx(theirs)


def in_a_cell(folder):
    (folder / "r.csv").write_text("image,captions\n" + "".join(f'{name},"{TRUE[name]}"\n' for name in TRUE))
    return folder / "r.csv"


def on_lines(folder):
    for name, texts in TRUE.items():
        (folder / name).touch()
        (folder / name).with_suffix(".txt").write_text("\n".join(texts))
    return folder


def as_karpathy(folder):
    images = [{"filename": name, "sentences": [{"raw": text} for text in TRUE[name]]} for name in TRUE]
    (folder / "r.json").write_text(json.dumps({"images": images}))
    return folder / "r.json"


def with_flags(folder):
    annotations = [{"image_id": name, "caption": text} for name in TRUE for text in TRUE[name]]
    annotations += [{"image_id": name, "caption": SAID[name], "is_rejected": True} for name in TRUE]
    annotations += [{"image_id": "blurred.jpg", "caption": "too poor to tell", "is_precanned": True}]
    images = [{"id": name, "file_name": name} for name in (*TRUE, "blurred.jpg")]
    (folder / "r.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder / "r.json"


@pytest.mark.parametrize("saved", [in_a_cell, on_lines, as_karpathy, with_flags, lambda folder: TRUE])
def test_references_score_as_in_pycocoevalcap_with_their_repeats(tmp_path, saved):
    figures = score(SAID, saved(tmp_path))
    assert agrees_with_pycocoevalcap(figures, SAID, TRUE) and figures["missing"] == 0


def test_a_picture_without_a_valid_reference_is_not_scored(tmp_path):
    figures = score(SAID | {"blurred.jpg": "a wall"}, with_flags(tmp_path))
    assert agrees_with_pycocoevalcap(figures, SAID, TRUE) and (figures["pictures"], figures["unmatched"]) == (3, 0)


@pytest.mark.parametrize("wrapped", ["<start> {} <end>", "startseq {} endseq", "<s>{}</s><pad><pad>"])
def test_markers_are_not_scored(tmp_path, wrapped):
    (tmp_path / "p.txt").write_text("".join(f"{name} {wrapped.format(text)}\n" for name, text in SAID.items()))
    marked = {name: [wrapped.format(text) for text in texts] for name, texts in TRUE.items()}
    assert agrees_with_pycocoevalcap(score(tmp_path / "p.txt", marked), SAID, TRUE)


def test_chinese_is_scored_by_character_and_says_so():
    true = {1: ["一只灰猫在窗台上睡觉", "猫趴在窗边"], 2: ["两个人在湖上划船", "小船漂在水面"], 3: ["女孩在吃梨"]}
    said = {1: "一只猫在窗台上睡觉", 2: "两个人在划船", 3: "男孩在吃梨"}
    figures = score({key: [f"{text}。"] for key, text in said.items()}, true)
    spaced = {key: list(map(" ".join, texts)) for key, texts in true.items()}
    assert agrees_with_pycocoevalcap(figures, {key: " ".join(text) for key, text in said.items()}, spaced)
    assert figures["scored_by"] == "character"


def test_a_prediction_is_not_scored_against_a_namesake_in_another_folder():
    figures = score({"may/1.jpg": "a cat", "june/2.jpg": "a bus"}, {"may/1.jpg": ["a cat"], "may/2.jpg": ["a bus"]})
    assert (figures["pictures"], figures["unmatched"]) == (1, 1)


def test_many_references_of_one_name_take_linear_time():
    captions, start = {f"sku{number}/front.jpg": f"item {number}" for number in range(4000)}, time.process_time()
    assert score({f"D:/shop/{name}": text for name, text in captions.items()}, captions)["rouge_l"] == 100
    assert time.process_time() - start < 10
