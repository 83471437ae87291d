import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgxai.text.cleaning import LONGEST_PIECE, clean, is_english, pieces


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ("It is good.The lid fits!Buy it", "It is good. The lid fits! Buy it"),
        ("light,strong...and cheap", "light, strong... and cheap"),
        ("It costs $3.50 at Amazon.com, i.e. 1,200 yen", None),
        ("It is 5&#34; wide &amp;amp; it doesn’t leak", "It is 5\" wide & it doesn't leak"),
        ("R&B&notes, a&copy and salt&notes; too", None),
        ("Caf&eacute; &#x26; bar&#39s &amp;copy", "Café & bar's &copy"),
        ("Nice lid<br /><br />Poor handle", "Nice lid. Poor handle"),
        ("The lid is\nvery nice", "The lid is very nice"),
        ('See <a href="http://shop.example/x">this lid</a>', "See this lid"),
        ("<script>var good = 1</script>[[VIDEOID:ab12]] Nice lid", "Nice lid"),
        ("It is <5 cm and >2 cm", None),
        ("See https://shop.example/great-lid now " + "x" * 100, "See now"),
        ("Nice\x00 lid\ud83d!!!!!!!", "Nice lid!!!"),
        ("THE LID IS GREAT", "the lid is great"),
        (" \n<p></p>\t", ""),
    ],
)
def test_cleaning(raw, expected):
    assert clean(raw) == (raw if expected is None else expected)


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Excellent", True),
        ("Nice café latte, a la carte, and the price is fair", True),
        ("Excelente producto, llegó a tiempo", False),
        ("Das Kabel ist sehr gut", False),
        ("Très bon produit", False),
        ("Отличный товар, USB работает", False),
        ("电池很好", False),
        ("Bardzo dobry produkt, polecam wszystkim " * 5, False),
    ],
)
def test_english_is_told_from_other_languages(text, english):
    assert is_english(text) == english


def test_a_long_text_is_cut_between_sentences():
    text = " ".join(["The lid is very nice."] * 1000)
    parts = list(pieces(text))
    assert " ".join(parts) == text
    assert all(len(part) <= LONGEST_PIECE and part.endswith("nice.") for part in parts)


@given(st.text("ab .", min_size=1, max_size=12), st.integers(1, 3000))
def test_cutting_loses_nothing(unit, repeats):
    parts = list(pieces(unit * repeats))
    assert max(map(len, parts)) <= LONGEST_PIECE
    assert "".join(parts).replace(" ", "") == (unit * repeats).replace(" ", "")
