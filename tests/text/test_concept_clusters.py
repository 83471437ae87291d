import pandas as pd
import torch

from kgxai.text.concepts.clusters import batches, cluster


def concepts(vectors, aspects=(), count=2, likeness=0.6):
    table = pd.DataFrame({"word": list(vectors), "reviews": 5})
    table["aspect_mentions"] = table["word"].map(dict(aspects)).astype("Int64")
    found = cluster(table, torch.tensor(list(vectors.values())) * 1.0, count, likeness)
    return dict(zip(vectors, found, strict=True))


def test_a_concept_is_named_after_its_commonest_aspect_or_its_central_word():
    vectors = {"cheap": (9, 0), "price": (9, 1), "cost": (9, -1)}
    vectors |= {"red": (1, 9), "blue": (0, 9), "pink": (-1, 9)}
    found = concepts(vectors, {"cost": 3, "price": 8})
    assert list(found.values()) == ["price"] * 3 + ["blue"] * 3


def test_a_plural_goes_with_its_singular_whatever_its_vector():
    vectors = {"battery": (1, 0), "batteries": (-1, 0), "cell": (1, 0.1), "far": (-1, 0.1)}
    found = concepts(vectors, count=3)
    assert found["battery"] == found["batteries"]


def test_aspects_that_are_merely_related_stay_apart_and_share_out_their_cluster():
    vectors = {"amp": (2, 2, 0), "amplifier": (2, 1.9, 0), "pedal": (2, 0, 2), "wah": (2, 0, 1.9)}
    vectors["far"] = (-1, -1, -1)
    aspects = {"amp": 2, "pedal": 1}
    assert list(concepts(vectors, aspects).values()) == ["amp", "amp", "pedal", "pedal", "far"]
    assert list(concepts(vectors, aspects, likeness=0.4).values()) == ["amp"] * 4 + ["far"]


def test_a_property_goes_with_its_owner_and_other_compounds_stand_alone():
    vectors = {"sound": (1, 0, 0), "quality": (0, 1, 0), "sound quality": (1, 1, 0)}
    vectors |= {"sound hole": (1, 0, 1), "unread": (0, 0, 0)}
    found = concepts(vectors, dict(zip(vectors, range(9, 0, -1), strict=False)), count=1)
    assert list(found.values()) == ["sound", "quality", "sound", "sound hole", "unread"]


def test_a_batch_holds_whole_concepts_that_are_related():
    table = pd.DataFrame({"word": map(str, range(200)), "concept": list("abcd") * 50})
    vectors = torch.tensor([(1, 0.1), (0.1, 1), (1, 0), (0, 1)]).repeat(50, 1)
    found = batches(table, vectors)
    assert sorted("".join(sorted({"abcd"[int(w) % 4] for w in b})) for b in found) == ["ac", "bd"]
    assert list(map(len, found)) == [100, 100]
