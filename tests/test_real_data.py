"""Public datasets, found through KGXAI_DATA."""

import pandas as pd
import pytest

import kgxai
from tests.helpers import build


@pytest.mark.parametrize(
    ("name", "users", "items", "triples", "interactions", "test", "metapaths"),
    [
        ("ml-100k-kg", 943, 1598, 91_631, 97_554, 9359, 17),
        ("amazon-beauty-kg", 22_363, 12_101, 1_115_312, 198_502, 48_658, 6),
        ("amazon-office", 1983, 936, 0, 21_882, 3966, 4),
    ],
)
def test_published_counts(real_data, name, users, items, triples, interactions, test, metapaths):
    summary = build(real_data / name)[1]
    assert (summary.users, summary.items, summary.triples) == (users, items, triples)
    assert (sum(summary.interactions.values()), summary.interactions["test"]) == (
        interactions,
        test,
    )
    assert len(summary.metapaths) == metapaths


def test_movielens_is_recommended_well_and_explained_by_edges_of_its_files(real_data, tmp_path):
    source = real_data / "ml-100k-kg"
    kgxai.build_graph(source, workspace=tmp_path)
    short = {"epochs": 1, "pgpr.epochs": 1, "transe.epochs": 8}
    kgxai.distill("pgpr", "kprn", workspace=tmp_path, settings=short)
    result = kgxai.evaluate(top=10, users=200, ranked_users=3, split="valid", workspace=tmp_path)
    assert result.teacher.ndcg > 1.4 * result.popularity.ndcg
    assert result.explainers["kprn"].ngld > result.explainers["random"].ngld + 0.1

    rows = pd.read_csv(source / "interactions.tsv.gz", sep="\t", dtype=str).query(
        "split == 'train'"
    )
    edges = {("user", u, "interact", "item", i) for u, i in zip(rows.user, rows.item, strict=True)}
    edges |= set(map(tuple, pd.read_csv(source / "triples.tsv.gz", sep="\t", dtype=str).to_numpy()))
    edges |= {(tt, t, f"rev_{r}", ht, h) for ht, h, r, tt, t in edges}
    for by in ("kprn", "random"):
        reasons = [p for row in kgxai.explain("1", by=by, workspace=tmp_path) for p in row.reasons]
        assert len(reasons) == 100
        for path in reasons:
            for head, relation, tail in zip(
                path.nodes, path.relations, path.nodes[1:], strict=False
            ):
                assert (head.type, head.id, relation, tail.type, tail.id) in edges
