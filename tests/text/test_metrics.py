import pytest

from kgxai.metrics.text import bleu, consistency, entail, fcr, fmr, mae, rmse, usr
from kgxai.text.words import words

REFERENCES = [
    words(text)
    for text in (
        "the sound is great for the price",
        "the strap is very comfortable",
        "easy to tune",
    )
]
OUTPUTS = [words(text) for text in ("the sound is great", "the strap is very good", "good price")]


def test_bleu_is_over_the_corpus_with_the_brevity_penalty():
    assert bleu(OUTPUTS, REFERENCES, 1) == pytest.approx(50.555922)
    assert bleu(OUTPUTS, REFERENCES, 4) == pytest.approx(51.052152)
    assert bleu(REFERENCES, REFERENCES, 4) == pytest.approx(100)


def test_bleu_is_not_smoothed():
    assert bleu([words("the sound was great")], REFERENCES[:1], 4) == 0
    assert bleu([(), (), ()], REFERENCES, 1) == 0


def test_ratings_are_clipped_before_their_error_is_taken():
    assert rmse([5.5, 4, 1.5], [5, 3, 1], (1, 5)) == pytest.approx(0.645497)
    assert mae([5.5, 4, 1.5], [5, 3, 1], (1, 5)) == pytest.approx(0.5)


def test_a_repeated_sentence_lowers_usr():
    assert usr(OUTPUTS) == 1
    assert usr([*OUTPUTS, OUTPUTS[0]]) == 0.75


def test_fcr_counts_any_feature_and_fmr_only_the_records_own():
    assert fcr(OUTPUTS, {"sound", "strap", "price", "tune"}) == 0.75
    assert fmr(OUTPUTS, [("sound",), ("strap",), ("tune",)]) == pytest.approx(2 / 3)
    assert fmr(OUTPUTS, [("tune", "sound"), (), ("pri",)]) == 0.5


def test_entail_and_consistency():
    assert entail(["entailment", "neutral", "contradiction", "entailment"]) == 0.5
    assert consistency([5, 4, 2, 1], [4.5, 4.5, 2, 3]) == pytest.approx(0.819892)


def test_what_is_undefined_is_none():
    found = [bleu([], [], 1), rmse([], [], (1, 5)), mae([], [], (1, 5)), usr([]), entail([])]
    found += [fcr(OUTPUTS, set()), fmr(OUTPUTS, [(), (), ()]), rmse([float("nan")], [1], (1, 5))]
    found += [consistency([0.1] * 3, [1, 2, 3]), consistency([1], [2]), consistency([], [])]
    assert found == [None] * len(found)


def test_lists_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="zip"):
        bleu(OUTPUTS, REFERENCES[:2], 1)
