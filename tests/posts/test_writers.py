import csv

import pytest
from PIL import Image

from captionzoo.errors import UserError
from captionzoo.posts.brief import make_brief
from captionzoo.posts.maker import PostMaker
from captionzoo.posts.profile import Profile
from captionzoo.posts.prompts import brief_text, instructed_messages, restore_links, without_copies
from captionzoo.posts.ranking import guess_voice, rank
from captionzoo.posts.training.table import read_examples
from captionzoo.training import train

LONG = "Come and see what we have been making for you in the workshop"


def read(tmp_path, header, *rows, describe=str):
    with (tmp_path / "posts.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return read_examples(tmp_path / "posts.csv", 0.1, describe)


def test_a_fine_tuned_writer_says_what_it_learned_with_the_briefs_own_link(writer_run):
    maker = PostMaker(writer_run)
    [tarts] = maker.write(about="pear tarts are back", voice="sincerity", n=1)
    assert tarts.caption == "Pear tarts are back, and we have missed them as much as you have. 🍐"
    [boots] = maker.write(about="boots for wet rock", voice="ruggedness", urls="https://a.org/b", hashtags="Trail", n=1)
    assert boots.caption.split() == "Boots for wet rock. Lace them up and go out: https://a.org/b #Trail".split()  # noqa: SIM905


def test_a_backbone_of_the_other_family_is_refused(tiny_t5, posts_table, tmp_path):
    with pytest.raises(UserError, match="another family"):
        train("smollm", posts_table, tmp_path / "run", settings={"backbone": tiny_t5})


def test_absent_attributes_are_left_out_or_given_as_none():
    brief = make_brief("Figs are in https://example.com/figs", "sincerity")
    assert brief_text(brief) == "Voice: sincerity\nNews: Figs are in [link]\nLink: [link]"
    assert "\nPhoto: None\nNames: None\nHandles: None\nHashtags: None\n" in brief_text(brief, selective=False)


@pytest.mark.parametrize("count", range(5))
def test_a_prompt_shows_as_many_examples_as_asked_and_the_brands_own_first(count):
    brief = make_brief("Figs are in", brand=Profile(voice="ruggedness", examples=("Mud again. Good.",)))
    messages = instructed_messages(brief, count, selective=True)
    assert ("Mud again" in messages[0]["content"]) == (count > 0)
    assert sum(message["role"] == "assistant" for message in messages) == max(count - 1, 0)


def test_a_draft_that_lifts_from_an_example_is_dropped():
    messages = instructed_messages(make_brief("Figs are in", "ruggedness"), 2, selective=True)
    assert without_copies(["Figs are in. Stone wall. Red bike.", "Figs are in. Eat."], messages) == [
        "Figs are in. Eat."
    ]


def test_links_come_back_in_the_order_of_the_line():
    brief = make_brief("Menu at https://example.com/a", "sincerity", urls="https://example.com/b")
    drafts = ["See [link] and [link]", "[link] [link] [link]", "None"]
    assert restore_links(drafts, brief) == ["See https://example.com/a and https://example.com/b", "None"]


def test_a_brief_is_made_from_a_post_without_giving_its_wording_away(tmp_path):
    post = "Our friends at Harbour Row are baking lovely plum cakes for $4 on Friday with @row_bakes #Plums"
    [example] = read(tmp_path, ["Caption"], [post])["train"]
    brief = example.brief
    assert (brief.entities, brief.mentions, brief.hashtags) == (("Harbour Row",), ("@row_bakes",), ("#Plums",))
    assert brief.about == "friends, row, lovely, cakes, $4, Friday"


def test_posts_that_teach_nothing_are_dropped(tmp_path):
    unusable = ["🎉🎉 #yay", "Too short to use", "Venez voir ce que nous avons préparé pour vous dans notre atelier"]
    splits = read(tmp_path, ["post"], *([post] for post in [*unusable, LONG, LONG]))
    assert [example.post for split in splits.values() for example in split] == [LONG]
    with pytest.raises(UserError, match="1 under 10 words"):
        read(tmp_path, ["post"], [unusable[1]])


def test_a_rows_picture_is_described_and_a_bad_voice_names_its_row(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    [example] = read(tmp_path, ["image", "post"], ["a.png", LONG], describe=lambda path: f"{path.exists()}")["train"]
    assert example.brief.scene == "True"
    with pytest.raises(UserError, match=r"row 2.*sincerity"):
        read(tmp_path, ["voice", "post"], ["sincerety", LONG])


def test_no_brand_is_on_two_sides(tmp_path):
    splits = read(tmp_path, ["brand", "post"], *([f"brand {number % 20}", f"{LONG} {number}"] for number in range(100)))
    brands = [{example.brand for example in split} for split in splits.values()]
    assert [len(each) for each in brands] == [16, 2, 2]


def test_ranking_prefers_the_voice_and_the_subject():
    tough, lively = (
        "Rain jackets are in. Mud, wind and cold. Get out there.",
        "Rain jackets are in! Let's go, get ready!",
    )
    assert rank([lively, tough], make_brief("rain jackets are in", "ruggedness"))[0] == tough
    assert rank([tough, lively], make_brief("rain jackets are in", "excitement"))[0] == lively
    assert rank(["Mud and cold. Get out there.", tough], make_brief("rain jackets are in", "ruggedness"))[0] == tough
    assert guess_voice([tough, "outdoorsy"]) == "ruggedness"
