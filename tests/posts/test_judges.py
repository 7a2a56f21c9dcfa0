import csv
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import captionzoo
from captionzoo.checkpoints.run_folder import Run
from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.posts.metrics import judges
from captionzoo.posts.metrics.g_eval import ReasoningJudge, majority
from captionzoo.posts.metrics.verdicts import Verdict, ask, voice_figures
from captionzoo.posts.training.table import read_examples
from captionzoo.posts.voices import PERSONALITIES
from captionzoo.training import plan_job

CORPUS = Path(__file__).parents[2] / "recipes" / "corpora" / "posts"
WARM, TOUGH = (
    "Thank you all so much dear friends, with love from our family",
    "Mud and rock and rain will not stop the work out here",
)


def table(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


@pytest.fixture(scope="module")
def judge_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judge")
    rows = [
        (f"{post} {number}", voice)
        for post, voice in [(WARM, "Sincerity"), (TOUGH, "ruggedness")]
        for number in range(8)
    ]
    labelled = table(folder / "labelled.csv", ("post", "voice"), *rows)
    captionzoo.train("text-cnn", labelled, folder / "run", preset="tiny", steps=40, settings={"xla": "off"})
    return folder / "run"


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        (["Not excitement.\nVoice: sincerity"] * 6 + ["**Voice:** Ruggedness."] * 4, ("sincerity", 0)),
        (["Voice: sincerity"] * 4 + ["Voice: competence"] * 4 + ["sincerity, I think", "Voice: warm"], ("tie", 2)),
        (["Voice: sincerity or excitement"] * 10, ("unreadable", 10)),
        (["Voice: competence\nOn second thoughts:\nVoice: excitement\n"], ("excitement", 9)),
    ],
)
def test_votes_are_counted_and_never_guessed(answers, verdict):
    assert majority(answers) == verdict


def test_a_post_without_a_verdict_is_wrong_and_has_its_own_column():
    verdicts = [Verdict("sincerity"), Verdict("tie", 2), Verdict("ruggedness", 1), Verdict("sincerity")]
    figures = voice_figures(["sincerity"] * 2 + ["ruggedness"] * 2, verdicts, PERSONALITIES)
    assert (figures["accuracy"], figures["ties"], figures["unreadable_votes"]) == (0.5, 1, 3)
    assert figures["macro_f1"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert figures["confusion"]["sincerity"]["tie"] == 1


def test_a_judge_reads_each_text_once_without_links_or_closing_hashtags():
    read = []
    endpoint = SimpleNamespace(
        chat=lambda messages, count, **_: read.append(messages[-1]) or ["Voice: ruggedness"] * count
    )
    verdicts = ask(ReasoningJudge.remote("any", endpoint), ["Go out. #Trail https://a.org/b", "Go out.", "#Trail"])
    assert [each["content"] for each in read] == ["Go out."]
    assert verdicts == [("ruggedness", 0), ("ruggedness", 0), ("wordless", 0)]


def test_a_shared_start_gives_the_logits_of_the_whole_prompt(tiny_llama):
    model = judges.load_judge(tiny_llama).model
    tokens = model.subwords.encode("Pear tarts are back, and we have missed them")
    expected = model.after(tokens[:-1])(tokens[-1:])
    assert model.after(tokens[:3])(tokens[3:]) == pytest.approx(expected, abs=0.02)


def test_a_judge_that_learned_the_rankers_corpus_is_refused(judge_run, tmp_path):
    posts = [each.post for each in read_examples(sorted(CORPUS.glob("*.tsv"))[0], 0, str)["train"]]
    assert judges.digests(posts) <= judges.unpacked(judges.CORPUS_DIGESTS.read_text())
    stored = json.loads((shutil.copytree(judge_run, tmp_path / "run") / "run.json").read_text())
    stored["preprocessing"]["seen"] = judges.packed(judges.digests(posts))
    (tmp_path / "run" / "run.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="corpus that ranks drafts"):
        judges.load_judge(tmp_path / "run")
    assert sorted(judges.load_judge().voices) == sorted(PERSONALITIES)


def test_a_judge_that_learned_the_writers_posts_reports_no_score(judge_run, tiny_llama, tmp_path):
    labelled, run = judge_run.with_name("labelled.csv"), tmp_path / "run"
    shutil.copytree(Run.find(None, "post").folder, run)
    stored = json.loads((run / "run.json").read_text())
    stored["preprocessing"]["seen"] = plan_job("smollm", labelled, backbone=tiny_llama)[1].preprocessing["seen"]
    (run / "run.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match="those that run learned from"):
        captionzoo.evaluate(run, labelled, judge=judge_run)


@pytest.mark.parametrize("command", ["score", "audit"])
def test_the_printed_confusion_has_a_column_for_each_verdict(command, judge_run, tmp_path, capsys):
    (posts := tmp_path / "posts.csv").write_text("voice,post\nsincerity,Thank you\nsincerity,#wordless\n")
    assert main([command, str(posts), "--judge", str(judge_run)]) == 0
    heading, row = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert row[0] == "sincerity" and dict(zip(heading[3:], row[1:], strict=True))["wordless"] == "1"


def test_an_audit_marks_wrong_labels_and_training_drops_them(judge_run, tiny_llama, tmp_path):
    rows = [
        (WARM, "sincerity"),
        (f"={TOUGH}", "sincerity"),
        (f"{TOUGH} today", "Ruggedness"),
        (f"{WARM} again", "notice"),
    ]
    posts, out = table(tmp_path / "posts.csv", ("post", "voice"), *rows), tmp_path / "judged.csv"
    figures = captionzoo.audit(posts, out, judge=judge_run)
    assert (figures["posts"], figures["unjudged"], figures["accuracy"]) == (3, 1, pytest.approx(2 / 3))
    judged = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["agrees"] for row in judged] == ["yes", "no", "yes", ""]
    assert judged[1]["post"].startswith("'=")
    with pytest.raises(UserError, match="exists already"):
        captionzoo.audit(posts, out, judge=judge_run)
    _, job = plan_job("smollm", posts, backbone=tiny_llama, audit=judge_run)
    assert judges.unpacked(job.preprocessing["seen"]) == judges.digests(rows[at][0] for at in (0, 2, 3))
