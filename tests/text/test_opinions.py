"""The rules, on the real parser and on sentences about many kinds of product."""

import re
from pathlib import Path

import pytest

from kgxai.text.opinions import find_mentions


@pytest.fixture
def found(parser):
    """Return a text's mentions as "+battery life, -screen"."""

    def mentions(text):
        signed = [
            f"{'+' if mention.sentiment > 0 else '-'}{mention.compound or mention.noun}"
            for mention in find_mentions(parser(text))
        ]
        return ", ".join(signed)

    return mentions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It has a beautiful screen.", "+screen"),
        ("The zipper is flimsy.", "-zipper"),
        ("The handle is sturdy and comfortable.", "+handle, +handle"),
        ("The screen and the keyboard are excellent.", "+screen, +keyboard"),
        ("The screen is great but the speakers are terrible.", "+screen, -speaker"),
        ("The batteries were awful.", "-battery"),
        ("The battery life is amazing.", "+battery life"),
        ("The sound quality is poor.", "-sound quality"),
        ("These are good quality towels.", "+quality"),
        ("I found the manual confusing.", "-manual"),
        ("It comes with a nice charger.", "+charger"),
        ("The pouch is a nice touch.", "+pouch"),
        ("It has a hinge that is flimsy.", "-hinge"),
        ("I love the color and the fabric.", "+color, +fabric"),
        ("I hate the smell.", "-smell"),
        ("I am disappointed with the camera.", "-camera"),
        ("The handle broke after a week.", "-handle"),
        ("The motor stopped working.", "-motor"),
        ("The lid fits perfectly.", "+lid"),
        ("The frame is poorly made.", "-frame"),
        ("It lacks flavor.", "-flavor"),
        ("It tastes wonderful.", "+taste"),
        ("They are well built.", "+construction"),
        ("It is not only a great camera.", "+camera"),
        ("I must say the lens is superb.", "+lens"),
    ],
)
def test_an_opinion_is_joined_to_its_aspect(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The screen is not very good.", "-screen"),
        ("The screen isn't bad.", "+screen"),
        ("It does not have a good camera.", "-camera"),
        ("I don't think the fabric is durable.", "-fabric"),
        ("I don't like the color.", "-color"),
        ("The frame is not flimsy or ugly.", "+frame, +frame"),
        ("The frame is not beautiful but sturdy.", "-frame, +frame"),
        ("The remote is no longer reliable.", "-remote"),
        ("The button does not work.", "-button"),
        ("I never had a problem with the zipper.", "+zipper"),
        ("I had a problem with the zipper.", "-zipper"),
        ("I have no complaints about this great blender.", "+blender, +blender"),
        ("There is no noise.", "+noise"),
        ("It makes a loud noise.", "-noise"),
        ("It makes less noise.", "+noise"),
        ("You can't beat the price.", "+price"),
        ("Neither the strap nor the case is good.", "-strap, -case"),
        ("Neither of the straps is good.", "-strap"),
        ("I like neither the color nor the fabric.", "-color, -fabric"),
        ("The strap is not good, nor is the case sturdy.", "-strap, -case"),
        ("None of the strings are good.", "-string"),
        ("None of the strings broke.", "+string"),
        ("I can't say the sound is good.", "-sound"),
        ("I wouldn't say the sound is bad.", "+sound"),
        ("I wouldn't call the strap comfortable.", "-strap"),
        ("Nobody thinks the sound is good.", "-sound"),
        ("The strap is hardly comfortable.", "-strap"),
        ("The app rarely crashes.", "+app"),
        ("The button no longer works.", "-button"),
        ("The strap is far from comfortable.", "-strap"),
        ("It is far from being a good strap.", "-strap"),
        ("The strap is anything but comfortable.", "-strap"),
        ("The strap is by no means comfortable.", "-strap"),
        ("The strap is nowhere near comfortable.", "-strap"),
        ("The plot is far from boring or predictable.", "+plot"),
        ("The strap is far from perfect but comfortable.", "-strap, +strap"),
        ("The sound is less than great.", "-sound"),
        ("I was less than impressed with the sound.", "-sound"),
        ("The sound is no good.", "-sound"),
        ("The sound is not the best.", "-sound"),
        ("It came without a decent manual.", "-manual"),
        ("It fails to deliver a good sound.", "-sound"),
        ("The lid fails to fit properly.", "-lid"),
    ],
)
def test_negation_turns_the_sign(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The sleeves are too big.", "-sleeve"),
        ("The sleeves are not too big.", "+sleeve"),
        ("The picture is not too good.", "-picture"),
        ("The cord is long enough.", "+cord"),
        ("The cord is not long enough.", "-cord"),
        ("The blanket is a bit thin.", "-blanket"),
        ("The camera could be better.", "-camera"),
        ("The service could not be better.", "+service"),
        ("I wish the cord were longer.", "-cord"),
        ("The seat is less comfortable.", "-seat"),
        ("The price is high and the quality is low.", "-price, -quality"),
        ("The price is low and the quality is high.", "+price, +quality"),
        ("It has the lowest price.", "+price"),
        ("The noise level is high.", "-noise level"),
        ("The battery life is short.", "-battery life"),
        ("The price is cheap but the plastic feels cheap.", "+price, -plastic"),
    ],
)
def test_degree_and_measure_set_the_sign(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Is the battery good?",
        "If the battery is good, I will keep it.",
        "I wanted a good camera.",
        "I hope the zipper is durable.",
        "I was looking for a comfortable chair.",
        "A handle would be nice.",
        "Other reviewers say the screen is terrible.",
        "My old blender was great.",
        "Get a better case.",
        "I keep it in a nice drawer.",
        "This is a great thing and a good one.",
        "We had a wonderful time.",
        "The blanket is thin.",
        "It has a solid wood frame.",
    ],
)
def test_what_is_not_a_verdict_on_the_product_is_left_out(found, text):
    assert found(text) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The strap is not only comfortable but also durable.", "+strap, +strap"),
        ("The staff was nothing but helpful.", "+staff"),
        ("The sound is no less than perfect.", "+sound"),
        ("The sound is no doubt excellent.", "+sound"),
        ("I can't believe how good the sound is.", "+sound"),
        ("I didn't realize the strap was so flimsy.", "-strap"),
        ("I couldn't be happier with the sound.", "+sound"),
        ("I couldn't be more disappointed with the sound.", "-sound"),
        ("It never fails to deliver a great sound.", "+sound"),
        ("I can't say the strap isn't good.", "+strap"),
        ("The strap is not uncomfortable.", "+strap"),
    ],
)
def test_a_negative_word_need_not_deny(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Not all strings are good.",
        "Not one string was good.",
        "No strap is perfect.",
        "No strap is better.",
        "The strap is neither good nor bad.",
        "I'm not saying the sound is bad.",
        "That doesn't mean the sound is bad.",
        "I don't know how durable the strap is.",
        "I'm not convinced the strap is durable.",
        "I have never had such a good meal.",
        "The sound has never been so good.",
        "The sound is not far from perfect.",
        "It is not without noise.",
    ],
)
def test_a_denial_with_no_clear_sign_gives_nothing(found, text):
    assert found(text) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The plot is boring.", "-plot"),
        ("The plot is not boring.", "+plot"),
        ("The ending was disappointing.", "-ending"),
        ("The story is gripping.", "+story"),
        ("The characters are engaging and believable.", "+character, +character"),
        ("The film is overrated.", "-film"),
        ("The ending is tragic.", ""),
        ("The speaker is annoying the neighbors.", ""),
        ("The book is well written.", "+book"),
        ("The room was clean.", "+room"),
        ("The tone is dirty.", ""),
        ("The staff were welcoming.", "+staff"),
        ("The steak was overcooked.", "-steak"),
        ("The wine is expensive.", "-wine"),
        ("It is an expensive wine.", ""),
        ("The dress is flattering.", "+dress"),
        ("The shirt runs small.", "-shirt"),
        ("The app keeps crashing.", "-app"),
        ("The app became slow.", "-app"),
        ("The menu is confusing.", "-menu"),
    ],
)
def test_films_books_hotels_meals_clothes_and_apps(found, text, expected):
    assert found(text) == expected


@pytest.mark.parametrize(
    ("singular", "plural"),
    [
        ("lens", "lenses"),
        ("glass", "glasses"),
        ("battery", "batteries"),
        ("knife", "knives"),
        ("leaf", "leaves"),
        ("bus", "buses"),
        ("base", "bases"),
        ("series", "series"),
        ("thermos", "thermoses"),
        ("atlas", "atlases"),
        ("canvas", "canvases"),
        ("movie", "movies"),
    ],
)
def test_both_numbers_name_one_aspect(found, singular, plural):
    assert found(f"The {singular} is great.") == found(f"The {plural} are great.") == f"+{singular}"


@pytest.mark.parametrize("noun", ["clothes", "shorts", "scissors", "electronics"])
def test_a_plural_with_no_singular_stays(found, noun):
    assert found(f"The {noun} are great.") == f"+{noun}"


def test_a_mention_keeps_its_words_and_its_own_sentence(parser):
    text = "I bought it in May. The straps are not very comfortable. We will see."
    assert list(find_mentions(parser(text))) == [
        ("strap", "", -1, "not comfortable", "The straps are not very comfortable.")
    ]


def test_the_examples_in_the_manual_are_true(parser):
    page = (Path(__file__).parents[2] / "docs/reviews.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.+) \| (.+) \| (.+) \| ([+-]1) \|$", page, re.MULTILINE)
    assert len(rows) > 10
    for sentence, aspect, opinion, sign in rows:
        [one] = find_mentions(parser(sentence))
        assert (one.compound or one.noun, one.opinion, one.sentiment) == (
            aspect,
            opinion,
            int(sign),
        )
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["found"].mentions["sentiment"].tolist() == [1, -1]
