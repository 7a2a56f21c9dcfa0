"""The check of meaning, with the real entailment model."""

import pytest

from captionzoo.posts.brief import make_brief
from captionzoo.posts.checks.guarantees import finish
from captionzoo.posts.checks.meaning import MeaningCheck
from captionzoo.posts.maker import PostMaker

pytestmark = pytest.mark.slow  # the model is downloaded and converted

RECALL = "Recall: our rye loaf may contain peanuts. Do not eat it, return it for a refund"
LONG = " ".join(f"The {thing} will be repainted by the crew from the harbour yard." for thing in "abcdefghijklmnopqrst")


@pytest.fixture(scope="module")
def faults():
    maker = PostMaker(meaning=MeaningCheck())

    def of(about, draft, **asked):
        brief = make_brief(about, "ruggedness", **asked)
        return maker.faults(finish(draft, brief), brief)

    return of


@pytest.mark.parametrize(
    ("about", "draft", "fault"),
    [
        (RECALL, "We may recall our rye loaf. Do not eat it, and return it for a refund.", "peanuts"),
        (RECALL, "Our recalled rye loaf may contain peanuts. Return it for a refund.", "Do not eat it"),
        (RECALL, "Our recalled rye loaf may contain peanuts. Please do not eat it.", "refund"),
        (RECALL, "Our recalled rye loaf may contain sesame. Do not eat it, return it for a refund.", "peanuts"),
        ("Pear tarts, with pears from @hillorchard", "Pear tarts from @hillorchard are here.", "does not say"),
        ("The shop is closed on Monday", "Visit the shop on Monday.", "does not say"),
        ("We are not open on Monday", "We are open on Monday. Don't miss it.", "does not say"),
        ("No dogs in the garden", "Dogs in the garden!", "does not say"),
        ("We deliver on Monday", "We don't deliver on Monday.", "does not say"),
        ("3 seats left", "3 classes left.", "does not say"),
        ("Coffee is back", "Coffee is back in Paris.", "which the brief does not"),
        ("Pear tarts are back", "Pear tarts are back, served with cream.", 'says "served with cream"'),
        (f"{LONG} Dogs must stay on a lead.", LONG, "Dogs must stay"),
        (LONG, f"{LONG} Hot drinks are served in the marquee.", "Hot drinks"),
    ],
    ids=lambda text: text[:30],
)
def test_a_lost_changed_or_invented_fact_is_named(faults, about, draft, fault):
    assert fault in "".join(faults(about, draft))


@pytest.mark.parametrize(
    ("about", "draft"),
    [
        (
            RECALL,
            "We are recalling our rye loaf, as it may contain peanuts. Please don't eat it. Return it for a refund.",
        ),
        ("Pear tarts are back", "Our glorious pear tarts have returned. We missed them too, so come hungry! 🍐"),
        ("3 seats left in pottery, sat 4 May", "Fancy some clay? Three seats remain in pottery on Saturday 4 May."),
        ("Menu at https://example.com/menu #lunch", "Hungry? See our menu at https://example.com/menu"),
        (f"{LONG} Dogs must stay on a lead.", f"{LONG} Please keep dogs on a lead."),
    ],
    ids=lambda text: text[:30],
)
def test_other_words_opinions_and_invitations_pass(faults, about, draft):
    assert faults(about, draft) == []


def test_a_required_name_or_link_is_no_invention(faults):
    draft = "Pear tarts are back at Tarnside Bakery."
    assert faults("Pear tarts are back", draft, entities="Tarnside Bakery") == []
    assert faults("Pear tarts are back", draft)
    assert faults("We are hiring a clerk", "We are hiring a clerk. Details are here:", urls="example.com/jobs") == []
