import pytest
import torch

import kgxai
from kgxai.graphs import ITEM, USER
from kgxai.text.words import words
from kgxai.workflows.models import Models
from kgxai.workflows.text.evaluate import Exam
from tests.helpers import run, run_json
from tests.text.tiny import planted_tables, planted_workspace, sentence_of, sign_of, tiny_bert


class Knowing:
    """It knows the planted sentences, and overshoots the best rating."""

    def __init__(self, graph):
        self.users, self.items = graph.ids[USER].ids, graph.ids[ITEM].ids

    def rate(self, users, items):
        return torch.tensor([9.0 if sign_of(self.items[i]) > 0 else 2.0 for i in items.tolist()])

    def write(self, users, items):
        pairs = zip(users.tolist(), items.tolist(), strict=True)
        return [words(sentence_of(self.users[u], self.items[i])) for u, i in pairs]


class Literal:
    """Judges that take every word at face value."""

    def inferences(self, outputs, references):
        return [
            "entailment" if a == b else "neutral" for a, b in zip(outputs, references, strict=True)
        ]

    def sentiments(self, outputs):
        return [5 if "great" in output else 1 for output in outputs]


def test_the_planted_answers_get_full_marks_also_where_some_records_have_no_sentence(tmp_path):
    tables = planted_tables()
    tables["aspects"] = tables["aspects"][::2]
    models = Models(planted_workspace(tmp_path, tables), device="cpu")
    exam = Exam(models, "test")
    found = exam.mark(exam.answers(Knowing(models.graph), 0), Literal())
    assert 0 < exam.counts["sentences"] < exam.counts["records"]
    assert (found.bleu1, found.bleu4, found.rmse, found.mae) == pytest.approx((100, 100, 0, 0))
    assert (found.fcr, found.fmr, found.entail, found.consistency) == pytest.approx((1, 1, 1, 1))


def test_a_floor_has_only_its_own_metrics_and_no_explainer_runs(planted):
    Models(planted).workspace.remember_distilled("efm", "ham", Models(planted).dataset.fingerprint)
    found = run_json("evaluate", "--teacher", "frequent", "-w", planted)
    text = found["text"]
    assert (found["explainers"], text["rmse"], text["entail"]) == ({}, None, None)
    assert found["teacher"]["hr"] is not None
    assert text["usr"] == pytest.approx(1 / text["sentences"])
    assert text["floors"]["biased-mean"]["bleu1"] is None
    assert text["floors"]["biased-mean"]["rmse"] < 1.5
    assert [file.stem for file in planted.rglob("models/*/*")] == ["biased-mean"]
    assert found["findings"][0].startswith("Very few test records")


def test_a_model_that_has_learnt_nothing_is_called_so(planted):
    kgxai.train("peter", settings={"epochs": 1, "learning_rate": 1e-9}, workspace=planted)
    shown = run("evaluate", "--teacher", "peter", "-w", planted).stdout
    for part in ("no better than the floor biased-mean on RMSE", "frequent (floor)", "--judge"):
        assert part in shown
    assert shown.count("  generated (") == shown.count("  reference (") == 5


def test_the_split_the_users_and_an_explainer_can_be_chosen(planted):
    every = kgxai.evaluate("biased-mean", workspace=planted).text
    some = kgxai.evaluate("biased-mean", "shared", split="valid", users=3, workspace=planted)
    assert 3 <= some.text.records < every.records
    assert (some.users, some.text.examples) == (3, [])
    assert some.explainers["shared"].coverage > 0
    assert kgxai.evaluate("popularity", "shared", users=3, workspace=planted).text is None


def test_the_judges_are_named_with_the_result(planted, tmp_path):
    both = tiny_bert(tmp_path / "judge", labels=["positive", "entailment"])
    names = {"nli": both, "sentiment": both}
    text = kgxai.evaluate("frequent", judge=True, settings=names, workspace=planted).text
    assert text.judges == names | {"premise": "output"}
    assert (0 <= text.entail <= 1, text.consistency) == (True, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("efm --judge", "efm writes none"),
        ("rgcl --set nli=x", "rgcl writes none"),
        ("peter --set nli=x", "only with --judge"),
        ("peter --judge --set epochs=2", "go to `kgxai train`"),
        ("peter --judge --set sentiment=./no/such/folder", "--set sentiment=FOLDER"),
        ("peter --by ham-probed", "only gives scores"),
    ],
)
def test_a_mistake_is_named_before_any_training(planted, arguments, message):
    result = run("evaluate", "--teacher", *arguments.split(), "-w", planted)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert "Training" not in result.stderr
