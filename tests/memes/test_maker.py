"""The `meme` command and its API, with the bundled captioner."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.memes.maker import MemeMaker, make_meme
from captionzoo.memes.template_folders import find_template


@pytest.fixture(scope="module")
def maker():
    return MemeMaker()


def test_a_sentence_becomes_a_meme_of_its_emotion(maker, tmp_path):
    # The bundled classifier would download its backbone.
    maker.classifier = SimpleNamespace(classify=lambda texts: [SimpleNamespace(label="anger")])
    made = maker.write("I am furious that the kettle broke again", tmp_path / "meme.png")
    assert made["emotion"] == "anger" and "anger" in find_template(made["template"]).emotions
    assert "kettle" in made["caption"] and not made["last_resort"]
    assert Image.open(made["file"]).size == (800, 800)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Brunhildr outbid Okonkwo-Li at the auction", ["Brunhildr", "Okonkwo-Li"]),
        ("my RT-77x overheated", ["RT-77x"]),
        ("Сломался чайник", ["Сломался чайник"]),
        ("😭😭", ["😭😭"]),
        ("I fed the geese and " * 90, ["geese"]),
    ],
)
def test_a_caption_keeps_what_the_sentence_is_about(maker, text, kept):
    caption = maker.make(text, emotion="sadness")[0].meme.caption
    assert all(words in caption for words in kept) and len(caption) < 250


def test_a_form_can_be_asked_for_and_is_refused_where_it_cannot_be_kept(maker):
    [found] = maker.make("The toaster never listens", emotion="anger", form="y-u-no")
    assert found.meme.caption == "toaster | y u no listen"
    with pytest.raises(UserError, match='cannot put this sentence in the form "y-u-no"'):
        maker.make("Сломался чайник", emotion="anger", form="y-u-no")


def test_candidates_differ(maker, tmp_path):
    made = maker.write("My balloon popped", tmp_path / "sheet.jpg", emotion="sadness", count=6)
    assert len({(each["caption"], each["template"]) for each in made["candidates"]}) == 6
    assert len({each["form"] for each in made["candidates"]}) > 1


def test_a_collection_is_given_only_forms_that_it_fits(maker, tmp_path):
    (tmp_path / "config.yml").write_text("forms: [change-my-mind]")
    Image.new("RGB", (90, 90)).save(tmp_path / "default.png")
    own = MemeMaker(templates=tmp_path)
    own.captioner = maker.captioner
    assert own.make("Kites are overrated", emotion="joy")[0].meme.caption.endswith("overrated | change my mind")


def test_a_gif_gets_a_template_that_moves(tmp_path):
    make_meme("it | works", tmp_path / "meme.gif", exact=True, emotion="joy")
    assert Image.open(tmp_path / "meme.gif").n_frames > 1


def test_exact_text_on_a_picture_needs_no_tensorflow(tmp_path):
    Image.new("RGB", (90, 60)).save(tmp_path / "cat.png")
    script = "import sys; from captionzoo.cli.main import main; main(); assert 'tensorflow' not in sys.modules"
    words = ["meme", "-5 degrees | Brr", "--exact", "--picture", "cat.png", "--out", "meme.webp", "--json"]
    done = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout).items() >= {"template": "cat", "caption": "-5 degrees | Brr"}.items()


def test_a_bad_line_in_a_file_is_named_and_the_rest_are_made(tmp_path, capsys):
    (tmp_path / "ideas.txt").write_text("tea | time\n月曜日\nnap | time\n", "utf-8")
    words = ["meme", "--sentences", str(tmp_path / "ideas.txt"), "--exact", "--emotion", "joy", "--out"]
    assert main([*words, str(tmp_path / "memes")]) == 1
    assert "ideas.txt line 2: No font covers" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "memes").iterdir()) == ["0001.png", "0003.png"]
    assert main([*words, str(tmp_path / "sheet.png")]) == 1
    assert Image.open(tmp_path / "sheet.png").size == (996, 504)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([" \n\u200b", "--out", "new.png"], 1, "empty"),
        (["tea " * 600, "--out", "new.png"], 1, "too long"),
        (["tea", "--out", "old.png"], 1, "--overwrite"),
        (["tea", "--out", "new.png", "--animated"], 2, ".gif or .webp"),
        (["tea", "--out", "new.png", "--template", "parti"], 2, 'Did you mean "party"'),
        (["tea", "--out", "new.png", "--run", "nowhere"], 1, "not a run"),
        (["--out", "new.png"], 2, "Give one TEXT"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(tmp_path, monkeypatch, capsys, words, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.png").write_text("mine")
    assert main(["meme", *words]) == status
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
