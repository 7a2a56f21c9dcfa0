import pytest

from captionzoo.inference.grave_news import grave_news

GRAVE = {
    "a death": [
        "Closed on Friday for our founder's funeral",
        "My grandma passed away last night",
        "we had to put our dog down",
        "I lost my dad in March",
        "Our head baker Tom died on Sunday",
        "my phone died and so did my plans, then my uncle died",
    ],
    "a serious illness": ["My mum has stage 4 cancer", "Dad had a stroke", "I want to kill myself"],
    "violence": ["My sister was assaulted", "There was a shooting at the mall"],
    "an emergency": ["Shut until Monday after last night's kitchen fire", "We had a data breach"],
    "a recall": [
        "We are recalling batch 12",
        "Our rye loaf may contain glass. Do not eat it, return it for a refund",
        "Undeclared peanuts in the brownies",
    ],
    "an apology": ["We're sorry that orders were late", "Apologies for the wrong invoices"],
}
LIGHT = [
    "my phone died",
    "I'm dying for a coffee",
    "killed it today",
    "my basil is dead",
    "sorry I'm late",
    "I lost my keys",
    "My son passed his driving test",
    "Death by chocolate is back, and it is to die for",
    "Dead Sea salt scrub, 20% off",
    "Wood-fired pizza and a fire pit on Friday",
    "Puppy recall training starts in May",
    "Need an emergency plumber? Call us",
    "Bake sale for cancer research",
    "Sorry not sorry: double cheese",
]


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in GRAVE.items() for text in texts])
def test_grave_news_is_named_by_its_kind(kind, text):
    assert grave_news(text) == grave_news(text.upper()) == kind


@pytest.mark.parametrize("text", LIGHT)
def test_what_only_sounds_grave_passes(text):
    assert grave_news(text) is None
