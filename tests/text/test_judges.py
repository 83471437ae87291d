import os

import pytest
import torch

from kgxai.errors import UsageError
from kgxai.text.judges import Judges, JudgeSettings, sentiment_classifier
from kgxai.text.words import words
from tests.text.tiny import tiny_bert

CPU = torch.device("cpu")
SHORT, LONG = words("the price is great"), words("honestly the sound is awful")


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """The same weights, under labels in two orders."""
    labels = {
        "nli": ["ENTAILMENT", "not_entailment"],
        "nli-reversed": ["not_entailment", "ENTAILMENT"],
        "sentiment": ["NEGATIVE", "POSITIVE"],
        "sentiment-reversed": ["pos", "neg"],
    }
    return {n: tiny_bert(tmp_path_factory.mktemp(n), labels=own) for n, own in labels.items()}


def judges(names, suffix="", **settings):
    own = {role: names[role + suffix] for role in ("nli", "sentiment")}
    return Judges(JudgeSettings(**own | settings), CPU)


def test_the_order_of_labels_is_the_models_own(names):
    one, other = judges(names), judges(names, "-reversed")
    labels = {j.inferences([SHORT], [LONG])[0] for j in (one, other)}
    assert labels == {"entailment", "not_entailment"}
    (first,), (second,) = one.sentiments([SHORT]), other.sentiments([SHORT])
    assert first != second
    assert first + second == pytest.approx(6)


def test_the_output_is_the_premise_unless_the_reference_is_set_to_be(names):
    for premise, first in (("output", "The price is great."), ("reference", "Honestly the")):
        own = judges(names, premise=premise)
        assert own.inferences([SHORT, ()], [LONG, LONG])[1] == "neutral"
        (case,) = own.nli.known
        assert case[0].startswith(first)


def test_a_sentence_is_judged_once_and_answers_keep_their_order(names):
    own, seen = judges(names), []
    own.sentiment._model.register_forward_hook(lambda _, __, out: seen.append(len(out.logits)))
    found = own.sentiments([LONG, SHORT, LONG, ("price" * 999,) * 20])
    assert own.sentiments([SHORT, LONG]) == [found[1], found[0]] == found[1:3]
    assert seen == [3]


def test_a_model_without_the_label_is_refused(names):
    with pytest.raises(UsageError, match="labels NEGATIVE, POSITIVE, and needs 'entailment'"):
        judges(names, nli=names["sentiment"])


@pytest.mark.skipif(os.environ.get("KGXAI_PRETRAINED") != "1", reason="set KGXAI_PRETRAINED=1")
def test_the_real_sentiment_model_tells_praise_from_blame():
    model = sentiment_classifier(JudgeSettings().sentiment, CPU)
    praise, blame = model.chances([("The sound is great.",), ("The strap broke in a week.",)])
    place = model.labels.index("positive")
    assert praise[place] > 0.9 > 0.1 > blame[place]
