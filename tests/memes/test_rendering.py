from dataclasses import replace

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops

from captionzoo.errors import UserError
from captionzoo.memes import fonts, lettering
from captionzoo.memes.rendering import encode, read_comment, render, save, sheet
from captionzoo.memes.template_folders import find_template, load_templates
from captionzoo.memes.templates import Box, picture_template

GREY = (128, 128, 128)
STACK = (fonts.THICK, fonts.THIN)
OWN_LETTERS = "אבג12ᚠᚢ"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures") / "grey.bmp"
    Image.new("RGB", (800, 800), GREY).save(path)
    return picture_template(path)


@pytest.fixture(scope="module")
def own_font(tmp_path_factory):
    """Draws each of OWN_LETTERS as a triangle; their glyph indices count from 1."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    names = {ord(letter): f"u{ord(letter)}" for letter in OWN_LETTERS}
    order = [".notdef", *names.values()]
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(order)
    builder.setupCharacterMap(names)
    builder.setupGlyf(dict.fromkeys(order, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(order, (1000, 0)))
    builder.setupHorizontalHeader()
    path = tmp_path_factory.mktemp("fonts") / "own.ttf"
    builder.save(path)
    return path


def ink_bounds(frame):
    return ImageChops.difference(frame, Image.new("RGB", frame.size, GREY)).getbbox()


def draw_in(plain, box, text):
    return render(replace(plain, boxes=(box,)), text).frames[0]


words = st.sampled_from(["a", "gjpqy,", "ẪỆ", "👩🏽‍💻", "W" * 50, "Понедельник", "{x}", "e" + "\u0301" * 6, "f/j"])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(words, min_size=1, max_size=12), st.sampled_from(["upper", "none"]), st.sampled_from(["left", "right"]))
def test_text_stays_inside_its_box(plain, chosen, style, align):
    box = Box(anchor_x=0.1, anchor_y=0.2, scale_x=0.8, scale_y=0.5, style=style, align=align)
    left, top, right, bottom = ink_bounds(draw_in(plain, box, " ".join(chosen)))
    assert 80 < left < right < 720 and 160 < top < bottom < 560


@pytest.mark.parametrize("text", ["gjpqy,", "ẪỆ Ǻ", "🇧🇷 👩🏽‍💻", "jiggly piggy jpegs " * 4 + "f"])
def test_no_letter_or_outline_is_cut_by_the_edge_of_its_layer(text):
    layer = lettering.paint(lettering.fit(text, STACK, (600, 300), 90, 20), (255, 255, 255), (0, 0, 0), 0.5)
    alpha = np.asarray(layer.getchannel("A"))
    assert alpha.max() == 255 and max(alpha[[0, -1]].max(), alpha[:, [0, -1]].max()) < 128


@pytest.mark.parametrize("box", [Box(anchor_x=0.7, anchor_y=0.95), Box(anchor_x=-0.3, scale_x=0.9, angle=50)])
def test_text_in_a_box_that_overhangs_the_picture_is_whole(plain, box):
    def white_area(frame):
        return (np.asarray(frame) > 200).sum()

    centred = draw_in(plain, Box(anchor_y=0.4), "over the edge")
    assert white_area(draw_in(plain, box, "over the edge")) == pytest.approx(white_area(centred), rel=0.1)


def test_rows_are_even_and_a_long_word_is_broken_large():
    rows = lettering.fit("THIS LINE IS JUST TOO LONG TO FIT", STACK, (800, 300), 70, 20).rows
    assert len(rows) == 2 and rows[1].advance > 0.7 * rows[0].advance
    long_word = lettering.fit("N" + "O" * 59, STACK, (760, 170), 90, 20)
    assert sum(len(row.glyphs) for row in long_word.rows) == 60 and long_word.pixels_per_em > 45


def test_turned_box_rises_to_the_right_and_is_anchored_by_its_turned_bounds(plain):
    frame = draw_in(plain, Box(anchor_x=0.25, anchor_y=0.25, scale_x=0.5, scale_y=0.1, angle=30), "HHHHHHHH")
    ys, xs = np.nonzero(np.asarray(frame)[..., 0] > 200)
    assert np.polyfit(xs, ys, 1)[0] == pytest.approx(-np.tan(np.pi / 6), abs=0.05)
    assert (xs.mean(), ys.mean()) == pytest.approx((200 + 386.4 / 2, 200 + 269.3 / 2), abs=4)


def test_colour_outline_and_alignment_follow_the_box(plain):
    frame = draw_in(plain, Box(color="#ff2200", align="left"), "hi")
    assert {(255, 34, 0), (0, 0, 0)} <= {colour for _, colour in frame.getcolors(9999)}
    assert ink_bounds(frame)[2] < 200
    assert draw_in(plain, Box(color="black"), "hi").getextrema()[0] == (0, 255)


@pytest.mark.parametrize("emoji", ["🎉", "👩🏽‍💻", "👍🏿", "🇧🇷", "🏳️‍🌈", "1️⃣", "❤", "❤️"])
def test_emoji_is_one_glyph_in_colour(plain, emoji):
    assert len(fonts.shape(f"A{emoji}", STACK).glyphs) == 2
    assert np.ptp(np.asarray(render(plain, emoji).frames[0]), axis=2).max() > 30


def test_accents_are_drawn_however_they_are_encoded(plain):
    composed, decomposed, bare = (render(plain, text).frames for text in ("Zoë", "Zoe\u0308", "Zoe"))
    assert composed == decomposed != bare
    assert render(plain, "μέρα").frames == render(plain, "ΜΕΡΑ").frames


@pytest.mark.parametrize("text", ["星期一", "げつようび", "월요일", "الاثنين", "יום שני", "सोमवार", "วันจันทร์", "★ ✓"])
def test_other_scripts_are_drawn_without_an_own_font(plain, text):
    glyphs = fonts.shape(text, STACK).glyphs
    assert len(glyphs) > 1 and all(glyph.index for glyph in glyphs)
    assert ink_bounds(render(plain, text).frames[0])


def test_chinese_wraps_without_a_space():
    assert len(lettering.fit("月曜。" * 10, STACK, (760, 170), 90, 20).rows) > 1


def test_arabic_is_joined_and_an_emoji_inside_it_stays_whole():
    alone = fonts.shape("س", STACK, True).glyphs[0].index
    assert alone not in [glyph.index for glyph in fonts.shape("سسس", STACK, True).glyphs]
    assert len(fonts.shape("س 👩🏽‍💻 س", STACK, True).glyphs) == 3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("אס a1(.\u200d\u202b\u202c\u202e\u2067\u2069\u0301", max_size=8), st.booleans())
def test_any_mixture_of_directions_keeps_its_letters(text, right_to_left):
    ordered = "".join(part for part, _ in fonts._directions(text, right_to_left))
    assert sorted(filter(str.isalnum, ordered)) == sorted(filter(str.isalnum, text))


def test_uncovered_script_is_named_and_drawn_with_an_own_font_or_the_systems(plain, own_font, monkeypatch, request):
    def install(*folders):
        monkeypatch.setattr(fonts, "SYSTEM_FOLDERS", folders)
        fonts._system_fonts.cache_clear()

    request.addfinalizer(fonts._system_fonts.cache_clear)
    install()
    with pytest.raises(UserError, match=r"No font covers these characters: ᚠ ᚢ .*--font"):
        render(plain, "it is ᚠᚢ")
    assert ink_bounds(render(plain, "ᚠᚢ", font=[fonts.THIN, own_font]).frames[0])
    own_font.with_name("broken.ttf").write_text("not a font")
    install(own_font.parent)
    assert ink_bounds(render(plain, "ᚠᚢ").frames[0])


def test_letter_case_can_be_kept(plain):
    assert render(plain, "iyi").frames == render(plain, "IYI", keep_case=True).frames
    assert render(plain, "iyi").frames != render(plain, "iyi", keep_case=True).frames


@pytest.mark.parametrize("caption", ["hi", "hi |", "one line that is long enough to split |", ["a | b c d e", ""]])
def test_a_top_line_alone_is_drawn_at_the_top(plain, caption):
    meme = render(plain, caption)
    assert ink_bounds(meme.frames[0])[3] < 160 and meme.lines[1] == ""


@pytest.mark.parametrize("caption", ["hi", "| hi", "one line that is long enough to split |", "this is fine", "a | b"])
def test_the_caption_of_a_meme_draws_it_again(plain, caption):
    meme = render(plain, caption)
    assert render(plain, meme.caption).lines == meme.lines


def test_a_picture_in_memory_is_a_template(plain):
    data = encode(render(find_template("party"), "a", animated=True), ".webp")
    assert len(render(picture_template(data), "b", animated=True).frames) == 12


@pytest.mark.parametrize(("text", "seen"), [("אב 12 ג", "ג12בא"), ("x אב ג 12", "12גבא")])
def test_right_to_left_text_is_ordered_with_its_numbers_intact(own_font, text, seen):
    row = fonts.shape(text, (own_font, *STACK), fonts.reads_right_to_left(text))
    assert "".join(OWN_LETTERS[glyph.index - 1] for glyph in row.glyphs[-5:]) == seen


def test_file_that_is_no_font_is_named(plain):
    with pytest.raises(UserError, match=r"grey\.bmp is not a font"):
        render(plain, "hi", font=plain.picture)


@pytest.mark.parametrize(
    ("caption", "cause"),
    [
        (" \n\t", "empty"),
        ("\u200b | ", "empty"),
        ("a | b | c", "3 lines"),
        ("bell \a \ud800", r"'\\x07' '\\ud800'"),
        pytest.param("x" * 2001, "2,001 characters", id="over the limit"),
        pytest.param("top | " + "word " * 300, "too long to be legible", id="over its box"),
    ],
)
def test_bad_caption_is_refused_with_its_cause(plain, caption, cause):
    with pytest.raises(UserError, match=cause):
        render(plain, caption)


def test_shortening_cuts_at_a_word_and_shows_in_the_caption(plain):
    caption = render(plain, "top | " + "word " * 300, shorten=True).caption
    assert caption.startswith("top | word word") and caption.endswith(" word…")


def test_lines_are_matched_to_the_templates_boxes(plain):
    assert render(plain, "not sure if up or down").caption == "not sure if up | or down"
    sign = replace(plain, boxes=(Box(),), forms={"change-my-mind"})
    assert render(sign, "soup is a drink | change my mind").caption == "soup is a drink"
    with pytest.raises(UserError, match="two panels"):
        render(find_template("nah-yeah"), "tea or coffee")


def test_every_bundled_template_renders_onto_a_sheet():
    memes = [render(template, "a | b") for template in load_templates()]
    assert len({meme.frames[0].tobytes() for meme in memes}) == len(memes)
    page = sheet(memes[:4]).frames[0]
    assert page.size == (996, 996)
    assert page.getpixel((744, 744)) == pytest.approx(memes[3].frames[0].getpixel((400, 400)), abs=12)


@pytest.mark.parametrize(("name", "kind"), [("m.png", "PNG"), ("m.JPG", "JPEG"), ("m.webp", "WEBP"), ("m.gif", "GIF")])
def test_format_follows_the_name_and_nothing_is_overwritten_unasked(plain, tmp_path, name, kind):
    meme, path = render(plain, "hi"), tmp_path / "new" / name
    save(meme, path)
    with Image.open(path) as saved:
        assert saved.format == kind
    with pytest.raises(UserError, match="already exists"):
        save(meme, path)
    assert read_comment(path) == ""
    save(meme, path, overwrite=True, comment="mine")
    assert read_comment(path) == "mine"
    with pytest.raises(UserError, match="picture format"):
        save(meme, tmp_path / "m.txt")


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_animation_keeps_its_frames_and_timing(tmp_path, suffix):
    first, *rest = (Image.new("RGB", (48, 24), colour) for colour in ("red", "green", "blue"))
    first.save(tmp_path / f"in{suffix}", save_all=True, append_images=rest, duration=[40, 200, 90])
    save(render(picture_template(tmp_path / f"in{suffix}"), "a | b", animated=True), tmp_path / f"out{suffix}")
    again = render(picture_template(tmp_path / f"out{suffix}"), "a", animated=True)
    assert again.milliseconds == [40, 200, 90]
    assert [np.argmax(frame.getpixel((0, 100))) for frame in again.frames] == [0, 1, 2]
    assert all(frame.crop((0, 0, 480, 48)).convert("L").getextrema()[1] > 220 for frame in again.frames)


def test_bundled_animation_moves_and_its_still_does_not():
    party = find_template("party")
    assert len({frame.tobytes() for frame in render(party, "a | b", animated=True).frames}) > 5
    assert len(render(party, "a | b").frames) == 1


def test_timed_lines_come_and_go_in_an_animation_and_all_show_in_a_still(plain):
    timed = replace(plain, boxes=(Box(stop=0.5), Box(anchor_y=0.8, start=0.75)))
    meme = render(timed, "first | last", animated=True)
    first, pause, last = map(ink_bounds, meme.frames)
    assert meme.milliseconds == [2500, 1250, 1250] and pause is None
    assert ink_bounds(render(timed, "first | last").frames[0])[1::2] == (first[1], last[3])


def test_animation_that_is_too_long_or_cut_off_is_refused(tmp_path):
    first, *rest = (Image.new("L", (8, 8), index % 2 * 255) for index in range(301))
    first.save(path := tmp_path / "long.gif", save_all=True, append_images=rest)
    with pytest.raises(UserError, match="301 frames"):
        render(picture_template(path), "a", animated=True)
    first, *rest = (Image.effect_mandelbrot((99, 99), (-2, -1, 1, 1), quality) for quality in (20, 90))
    first.save(path, save_all=True, append_images=rest)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="damaged"):
        render(picture_template(path), "a", animated=True)
