"""The `meme` command and its API, with the bundled captioner."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from PIL import Image

from captionzoo.cli.main import main
from captionzoo.errors import UserError
from captionzoo.memes.forms import EMOTIONS, stock_form, suits
from captionzoo.memes.maker import MemeMaker, make_meme
from captionzoo.memes.template_folders import find_template


@pytest.fixture(scope="module")
def maker():
    return MemeMaker()


def test_a_sentence_becomes_a_meme_of_its_emotion(maker, tmp_path):
    # The bundled classifier would download its backbone.
    maker.classifier = SimpleNamespace(classify=lambda texts: [SimpleNamespace(label="anger", scores={"anger": 1.0})])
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
    ],
)
def test_a_caption_keeps_what_the_sentence_is_about(maker, text, kept):
    caption = maker.make(text, emotion="sadness")[0].meme.caption
    assert all(words in caption for words in kept)


def test_a_form_can_be_asked_for_and_is_refused_where_it_cannot_be_kept(maker):
    [found] = maker.make("The toaster never listens", emotion="anger", form="y-u-no")
    assert found.meme.caption == "toaster | y u no listen"
    with pytest.raises(UserError, match='cannot put this sentence in the form "y-u-no"'):
        maker.make("Сломался чайник", emotion="anger", form="y-u-no")


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_a_sheet_has_each_caption_once_and_nothing_of_another_mood(maker, emotion):
    for text in ("I finally got the job!", "I can't wait for the holidays", "Pizza is better than salad"):
        found = maker.make(text, emotion=emotion, count=9)
        assert len({each.meme.caption for each in found}) == len(found)
        assert bool(found[0].note) == (len(found) < 9)
        for each in found:
            assert suits(each.form, emotion) and suits(stock_form(each.meme.caption), emotion)
            assert emotion in find_template(each.template).emotions


@pytest.mark.parametrize(
    ("text", "emotion", "cores"),
    [
        ("I prefer tea to coffee", "neutral", ["I prefer tea to coffee", "coffee | tea"]),
        ("I love Fridays", "joy", ["I love Fridays", "you love Fridays"]),
        ("There is a spider in my bed", "fear", ["there is a spider in my bed", "there is a spider in your bed"]),
    ],
)
def test_every_caption_of_a_short_sentence_keeps_it_whole(maker, text, emotion, cores):
    for caption in maker.captioner.captions(text, emotion):
        assert any(core in (caption.text, *caption.text.split(" | ")) for core in cores), caption


def test_left_to_itself_the_model_mostly_follows_the_emotion_that_it_is_given(maker):
    texts = ["I finally got the job!", "My balloon popped", "The roof is creaking", "Somebody bent my fork"]
    asked = [(text, emotion, None) for text in texts for emotion in EMOTIONS]
    found = zip(asked, maker.captioner.drafts(asked), strict=True)
    assert sum(suits(drafts[0].form, emotion) for (_, emotion, _), drafts in found) >= 18


def test_each_seed_gives_the_next_caption_until_there_are_no_more(maker):
    captions = [each.meme.caption for each in maker.make("My balloon popped", emotion="sadness", count=64)]
    seeded = [maker.make("My balloon popped", emotion="sadness", seed=seed)[0] for seed in range(len(captions) + 1)]
    assert len(captions) > 2 and [each.meme.caption for each in seeded] == [*captions, captions[0]]
    assert [each.note for each in seeded[-2:]] == [None, f"There are only {len(captions)} captions for this sentence."]


@pytest.mark.parametrize(("repeats", "card"), [(7, False), (90, True)])
def test_a_long_sentence_keeps_its_end(maker, repeats, card):
    text = "I fed the geese and " * repeats + "they all bit me"
    [found] = maker.make(text, emotion="anger", count=4)
    assert " ".join(found.meme.lines) == text and (found.template == "sober") == card


def test_grave_news_gets_its_own_words_on_the_sober_card_unless_a_form_is_named(maker):
    text = "My grandma passed away last night"
    for options in ({}, {"emotion": "joy"}, {"exact": True}):
        [found] = MemeMaker().make(text, count=9, **options)
        assert (found.template, found.meme.caption) == ("sober", text) and "a death" in found.note
    assert maker.make(text, emotion="sadness", form="bad-luck")[0].template != "sober"
    assert maker.make("My phone died last night", emotion="sadness")[0].template != "sober"


def test_exact_text_gets_a_template_with_a_box_for_each_line(tmp_path):
    for boxes in (1, 2, 3):
        (folder := tmp_path / f"boxes-{boxes}").mkdir()
        (folder / "config.yml").write_text(
            f"text: {[{'anchor_y': 0.8 * box / max(boxes - 1, 1)} for box in range(boxes)]}"
        )
        Image.new("RGB", (90, 90)).save(folder / "default.png")
    own = MemeMaker(templates=tmp_path)
    for boxes, text in enumerate(["a", "a | b", "a | b | c"], 1):
        assert [each.template for each in own.make(text, exact=True, emotion="joy", count=3)] == [f"boxes-{boxes}"]


def test_resuming_after_the_file_was_edited_gives_each_sentence_its_own_meme(tmp_path, capsys):
    def run(out, lines, *options):
        (tmp_path / "ideas.txt").write_text("\n".join(lines))
        words = ["meme", "--sentences", tmp_path / "ideas.txt", "--exact", "--emotion", "joy", "--out", tmp_path / out]
        assert main([*map(str, words), "--format", "jpg", *options]) == 0
        return {path.name: path.read_bytes() for path in (tmp_path / out).iterdir()}

    before = run("memes", ["tea", "nap", "gone", "tea"])
    fresh = run("fresh", ["new", "tea", "nap", "tea", "nap"])
    capsys.readouterr()
    resumed = run("memes", ["new", "tea", "nap", "tea", "nap"], "--resume")
    assert [line.split("\t")[2] for line in capsys.readouterr().out.splitlines()] == ["new", "nap"]
    assert {name: resumed.pop(name) for name in fresh} == fresh
    assert list(resumed.values()) == [before["0003.jpg"]]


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
    (tmp_path / "ideas.txt").write_text("tea | time\n\U0010fff0\nnap | time\n", "utf-8")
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
        (["tea", "--out", "new.png", "--endpoint", "http://localhost"], 2, "--model"),
        (["--out", "new.png"], 2, "Give one TEXT"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(tmp_path, monkeypatch, capsys, words, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.png").write_text("mine")
    assert main(["meme", *words]) == status
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
