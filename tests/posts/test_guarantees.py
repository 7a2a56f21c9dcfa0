from dataclasses import replace

import pytest

from captionzoo.posts.brief import Brief, make_brief
from captionzoo.posts.checks.guarantees import faults, finish, last_resort
from captionzoo.posts.profile import Profile

LINK = "https://example.com/menu"
FIGS = make_brief("Figs are in", "sincerity", "FigDay", "tarn_side", LINK, brand=Profile(accounts=("Tarn_Side",)))
CLOSING = f"{LINK} @tarn_side #FigDay"


@pytest.mark.parametrize(
    ("draft", "post"),
    [
        ("Figs are in.", f"Figs are in. {CLOSING}"),
        ('Here is your post: "Figs are **in**."', f"Figs are in. {CLOSING}"),
        ("Figs are in. #figday #Yum #FigDay #EatMore", f"Figs are in. {CLOSING}"),
        ("Figs are in at @Tarn_Side. @tarn_side", f"Figs are in at @tarn_side. {LINK} #FigDay"),
        ("Our #figs are in. See the menu:", f"Our figs are in. See the menu: {CLOSING}"),
        (f"Figs are in: {LINK}.", f"Figs are in: {CLOSING}"),
        (f"See {LINK}. Figs are in!", f"See {LINK}\nFigs are in! @tarn_side #FigDay"),
        (f"Figs are in ({LINK}), so come", f"Figs are in {LINK} so come @tarn_side #FigDay"),
        (f"Figs are in. [The menu]({LINK})", f"Figs are in. The menu {CLOSING}"),
        ("Figs are in for #FigDay", f"Figs are in for #FigDay {LINK} @tarn_side"),
    ],
)
def test_a_draft_is_mended_into_a_post_without_faults(draft, post):
    assert finish(draft, FIGS) == post
    assert finish(post, FIGS) == post
    assert faults(post, FIGS) == []


@pytest.mark.parametrize(
    ("draft", "fault"),
    [
        ("Figs are in at @tarn_side_cafe.", "invents the handle @tarn_side_cafe"),
        (f"Figs are in: {LINK}s", f"invents the link {LINK}s"),
        ("Figs are in at figs.com", "invents the link figs.com"),
        ("Our #FreshFigs are in.", "invents the hashtag #FreshFigs"),
        ("@tarn_side has figs, so visit @tarn_side soon.", "repeats @tarn_side"),
        ("Figs are in at [Shop name].", "not meant for readers"),
        ("What a lovely morning.", "says nothing that the line says"),
        ("", "has no words"),
        ("Figs are in" + " and in" * 400, "Instagram takes 2,200"),
    ],
)
def test_what_cannot_be_mended_safely_is_a_fault(draft, fault):
    assert any(fault in each for each in faults(finish(draft, FIGS), FIGS))


@pytest.mark.parametrize(
    ("platform", "draft", "post"),
    [
        ("x", "Figs are in. #figs#jam", "Figs are in. #figs #jam"),
        ("x", "Try #jam-filled figs.", "Try jam-filled figs. #figs #jam"),
        ("x", "The #jam's here (#figs).", "The #jam's here (#figs)."),
        ("bluesky", "The #jam's here (#figs).", "The jam's here (figs). #figs #jam"),
        ("bluesky", "Figs are in 🍐#figs🍐,#jam!", "Figs are in 🍐 #figs 🍐, #jam!"),
    ],
)
def test_a_tag_stands_so_that_its_platform_reads_it_whole(platform, draft, post):
    brief = make_brief("Figs are in", "sincerity", "figs, jam", platform=platform)
    assert finish(draft, brief) == finish(post, brief) == post


@pytest.mark.parametrize(
    ("about", "draft", "fault"),
    [
        ("Rye is in", "Rye is in. Find us at @stonemill.", "presents @stonemill as the brand's own account"),
        ("Rye is in", "Rye is in at @stonemill, hooray.", "gives @stonemill a part that the line does not"),
        ("Rye from @stonemill", "Rye! Follow us: @stonemill", "presents @stonemill as the brand's own account"),
        ("Rye from @stonemill", "Our rye is from @stonemill.", None),
        ("Rye is in, find us at @stonemill", "Rye is in. Follow along with @stonemill.", None),
        ("Rye is in", "Rye is in", None),
    ],
)
def test_a_mention_is_the_brands_own_only_if_the_profile_or_line_says_so(about, draft, fault):
    brief = make_brief(about, "sincerity", mentions="stonemill")
    assert faults(finish(draft, brief), brief) == ([fault] if fault else [])
    assert faults(finish(draft, brief), replace(brief, accounts=("@StoneMill",))) == []


def test_an_entity_gets_its_spelling_back_but_is_never_appended():
    brief = Brief(about="Start the party", entities=("eVolvr", "Art", "O'Quill's Café"))
    post = finish("Evolvr starts a party at o’quill’s cafe. EVOLVR!", brief)
    assert post == "eVolvr starts a party at O'Quill's Café. eVolvr!"
    assert faults(post, brief) == ['lacks "Art"']


def test_a_tag_does_not_stand_for_an_entity():
    brief = Brief(about="Figs", entities=("Tarn",), hashtags=("#Tarn",))
    assert faults("Figs! #Tarn", brief) == ['lacks "Tarn"']


@pytest.mark.parametrize(("use", "post"), [("none", "Figs™ are in!"), ("few", "Figs™ 🍐 are in 👍🏽!")])
def test_emoji_are_used_as_the_profile_says(use, post):
    assert finish("Figs™ 🍐 are in 👍🏽! 🎉🎉", Brief(emoji=use)) == post


def test_a_long_draft_loses_only_sentences_that_add_nothing():
    brief, filler = (
        make_brief("Figs are in", "sincerity", "FigDay", platform="x"),
        "Oh, " + "what joy, " * 30 + "truly.",
    )
    assert finish(f"Figs are in. {filler}", brief) == "Figs are in. #FigDay"
    assert faults(finish(f"Hello. {filler} Figs are in.", brief), brief)


@pytest.mark.parametrize(
    ("about", "post", "fault"),
    [
        ("20% off mugs", "Mugs are two-fifths off.", 'loses the percentage "20%"'),
        ("20% off mugs", "Mugs are $20 off.", 'invents the price "$20"'),
        ("20% off mugs", "Get 20% more mugs.", "changes"),
        ("up to 50% off mugs", "Mugs are 50% off.", "changes"),
        ("$10 off all boots", "All boots $10.", "changes"),
        ("All boots $10", "Save $10 on all boots.", "changes"),
        ("A dresser, €1.200", "A dresser for €1.20.", "loses the price"),
        ("Quiz night, 18+ only", "Quiz night is 18 only.", "changes"),
        ("mugs from £9", "Mugs are £9.", "changes"),
        ("Run 5km with us", "Run five miles with us.", "changes"),
        ("Mugs are in", "Three mugs are in.", 'invents the number "Three"'),
        ("Mugs are in", "Thousands love our mugs.", "invents"),
        ("Mugs are in", "Mugs are in this weekend.", "invents"),
        ("Mugs are in", "Mugs are in for Christmas.", "invents"),
        ("Mugs are in", "Mugs arrive in May.", 'invents the month "May"'),
        ("Mugs are in", "Mugs: buy one, get one.", "invents"),
        ("Mugs today", "Mugs tomorrow.", 'loses the day "today"'),
        ("Mugs next Friday", "Mugs this Friday.", "changes"),
        ("Doors at 9am", "Doors at 9pm.", 'invents the time "9pm"'),
        ("Mugs, code SAVE20", "Mugs, code SAVE25.", 'loses the code "SAVE20"'),
        ("Mugs, code TEATIME", "Mugs with our code.", 'loses the code "TEATIME"'),
        ("Book at hi@example.com", "Book at hello@example.com", "invents the e-mail"),
        ("Our first birthday", "Our second birthday!", "invents"),
        ("Closed Monday, open Wednesday", "We are open Monday and closed Wednesday.", "moves"),
        ("closed monday open wednesday", "Open on Monday. Closed on Wednesday.", "moves"),
        ("Coffee $3, cake $5", "Coffee is $5 and cake is $3.", "moves"),
        ("Boots were $90, now $60", "Boots were $60, now $90.", "moves"),
        ("Open 9-5", "We are open 5-9.", "moves"),
        ("Fair from 3 May to 5 June", "The fair runs from 5 May to 3 June.", "changes"),
        ("Closed until Friday", "We are closed on Friday.", "a start or an end"),
        ("Classes start Monday", "Classes end on Monday.", "a start or an end"),
        ("Open Monday to Friday", "We open Monday and Friday.", "a start or an end"),
        ("Yoga on Friday", "Yoga every Friday.", "changes"),
        ("Gym, $9 a month", "Our gym is $9 a week.", "changes"),
        ("2 for 1 pizzas", "1 for 2 pizzas.", "moves"),
        ("Boots for -5 degrees", "Boots for 5 degrees.", 'loses the number "-5"'),
        ("Pizza on Friday not Saturday", "Pizza on Saturday, not Friday.", "moves"),
        ("The pool is shut, the gym stays open", "The gym is shut, but the pool stays open.", "moves"),
        ("Car park closed, use Mill Lane", "Mill Lane is closed, so use the car park.", "moves"),
        ("Pottery, £180", "Pottery is £180 a week.", "changes"),
        ("Quiz every other Friday", "Quiz every Friday.", "changes"),
        ("Dr. Okafor joins us", "Welcome, Dr. Osborne.", 'loses the name "Okafor"'),
        ("Loaves may contain glass", "Loaves contain glass.", 'loses the "may"'),
        ("Mugs are in", "Award-winning mugs.", 'claims "Award-winning"'),
        ("Mugs with free gift wrap", "Mugs with free shipping.", 'claims "free shipping"'),
        ("Gluten-free buns", "Free buns!", 'claims "Free"'),
        ("Gluten-free buns", "Dairy free buns!", "claims"),
        ("Buns are in", "Organically grown buns.", "claims"),
        ("Buns are in", "Damn good buns.", "offensive"),
        ("Buns are in", "Fucking good buns.", "offensive"),
        ("Buns are in", "Cheapest buns.", "claims"),
        ("Buns are in", "Yummy buns.", "banned"),
        ("Buns are in", "We're so excited about buns.", "names its voice"),
    ],
)
def test_a_post_that_is_untrue_to_its_line_fails(about, post, fault):
    found = faults(post, Brief(about=about, voice="excitement", banned=("yummy",)))
    assert any(fault in each for each in found), found


@pytest.mark.parametrize(
    ("about", "post"),
    [
        ("3 mugs, 20% off, $5.00", "Three mugs, twenty percent off, at 5 dollars."),
        ("250 mugs and 1,200 cups", "Two hundred and fifty mugs, and twelve hundred cups."),
        ("$10 off boots, 18+, minimum order $50", "Save $10 on boots, if you are 18 or over and spend $50 or more."),
        ("Half price on a dozen buns", "12 buns at 50% off."),
        ("Doors at 17:00 on Fri 3 Sept", "Doors open at 5 p.m. on Friday, September 3rd."),
        ("Mugs are in", "May we tempt you? On second thought, one of these mugs may be the one."),
        ("Mugs are in", "We sat in the sun with our mugs and learnt a thing or two. Feel free to fall for them."),
        ("Closed Monday, open Wednesday", "We open again on Wednesday. On Monday we are closed."),
        ("Kids' bike checks, in navy and sand", "Checks on kids' bikes, in sand and navy."),
        ("Quiz every other Friday, up to 6", "Quiz on alternate Fridays, six per team at most."),
        ("Jazz on Friday from 8pm in the cellar bar", "Jazz in the cellar bar from 8pm on Friday."),
        ("No sugar in our buns", "Our buns are made without sugar."),
        ("Organic buns, free delivery", "Our organic buns ship free."),
        ("Exciting damn buns", "Damn, we are excited about buns."),
        ("Buns from Scunthorpe", "A class act: Scunthorpe buns with shiitake and a cocktail."),
    ],
)
def test_other_words_for_the_same_facts_pass(about, post):
    assert faults(post, Brief(about=about, voice="excitement")) == []


def test_a_scene_permits_its_facts_and_a_name_keeps_its_own():
    brief = Brief(scene="Two dogs on a beach.", entities=("Organic Friday 54",))
    assert faults("Dogs at Organic Friday 54.", brief) == faults("Two dogs at Organic Friday 54.", brief) == []
    assert len(faults("54 organic dogs at Organic Friday 54.", brief)) == 2


def test_the_last_resort_is_the_line_with_all_that_is_required():
    brief = make_brief("Ask @tarn about figs, or @tarn about jam #figs", "notice", "jam", entities="Fernwick")
    assert last_resort(brief) == "Ask @tarn about figs, or tarn about jam | Fernwick #figs #jam"
    assert last_resort(replace(FIGS, about="", scene="A bowl of figs.")) == f"A bowl of figs. {CLOSING}"


@pytest.mark.parametrize(
    ("line", "ending"),
    [("The roof came off. " * 30, "off. #Shed"), ("Planks " * 60, "Planks … #Shed"), ("👍🏽" * 200, "👍🏽 … #Shed")],
)
def test_a_long_line_is_cut_at_a_sentence_or_word_and_never_in_an_emoji(line, ending):
    brief = make_brief(line, "notice" if line.isascii() else "sincerity", "Shed", platform="x")
    post = last_resort(brief)
    assert post.endswith(ending)
    assert 250 < brief.platform.length(post) <= 280


def test_a_post_does_not_point_to_a_link_that_the_brief_lacks():
    brief = make_brief("Figs are in", "competence")
    assert faults("Figs are in. The details are here.", brief) == ["points to a link that is not there"]


def test_a_post_does_not_waive_a_booking():
    post = "Figs are in. No booking needed."
    assert faults(post, make_brief("Figs are in", "competence"))
    assert not faults(post, make_brief("Figs are in, no booking", "competence"))
