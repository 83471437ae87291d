import pytest
import torch

from kgxai.baselines.random import RandomAspects, RandomPaths
from kgxai.core.reasons import ItemReasons
from kgxai.graphs import Vocabulary
from kgxai.workflows.wording import Wording
from tests.helpers import build, write


@pytest.mark.parametrize(
    ("triples", "metapath", "sentence"),
    [
        (
            "item a film.film.directed_by entity kay \n item b film.film.directed_by entity kay",
            "",
            "Because you watched Alien, which shares its director (kay) with it.",
        ),
        (
            "item a made_by brand Acme \n item b made_by brand Acme",
            "",
            "Because you watched Alien, which shares its brand (Acme) with it.",
        ),
        (
            "item a alsoBought entity x \n item b alsoBought entity x",
            "",
            "Because you watched Alien, and both are linked to x by “also bought”.",
        ),
        (
            "item a sequel item b",
            "",
            "Because you watched Alien, which is linked to it by “sequel”.",
        ),
        (
            "user u lives_in city Oslo \n user v lives_in city Oslo",
            "",
            "Because you share your city (Oslo) with someone who watched it.",
        ),
        ("user u friend user v", "", "Because you are linked to v by “friend”, who watched it."),
        (
            "item a cites paper x \n item b mocks paper x",
            "interact,cites,rev_mocks",
            "Because you watched Alien, which is linked to x by “cites”, "
            "which is linked to it by “mocks”.",
        ),
    ],
)
def test_a_path_reads_as_a_sentence_with_names(tmp_path, triples, metapath, sentence):
    folder = write(
        tmp_path,
        interactions="user item \n u a \n v b",
        triples=f"head_type head relation tail_type tail \n {triples}",
        names="type id name \n item a Alien",
    )
    dataset = build(folder, verb="watched", **({"metapaths": metapath} if metapath else {}))[0]
    pair = torch.tensor([0]), torch.tensor([1])
    reasons = RandomPaths(dataset.graph).explain(*pair, 5)
    assert [reason.text for reason in Wording(dataset).reasons(*pair, reasons)[0]] == [sentence]


def test_an_aspects_sentence_says_only_what_the_reviews_say(tmp_path):
    mentions = "u a zoom 1 \n v b zoom -1 \n v b 12 1 \n v b 12 -1 \n u a {0} 1"
    folder = write(
        tmp_path,
        interactions="user item \n u a \n v b",
        aspects=f"user item aspect sentiment \n {mentions}",
    )
    dataset, pair = build(folder)[0], (torch.tensor([0]), torch.tensor([1]))
    (reasons,) = Wording(dataset).reasons(*pair, RandomAspects(dataset.graph).explain(*pair, 5))
    assert sorted(reason.text for reason in reasons) == [
        "Because of aspect 12: you have not written about it, "
        "and this item's reviews are mixed on it.",
        "Because of zoom: you wrote about it, and this item's reviews fault it.",
        "Because of {0}: you wrote about it, and this item's reviews do not mention it.",
    ]


def test_a_past_item_is_shown_with_the_most_telling_fact_that_both_items_have(tmp_path):
    bought = [f"u{n} i{n} train" for n in range(20)] + [f"u0 i{n} train" for n in (2, 4)]
    facts = [f"item i{n} genre genre Drama" for n in range(4)]
    facts += [f"item i{n} director director Lang" for n in (0, 1)]
    facts += [f"item i{n} country country USA" for n in range(20)]
    facts += [f"item i{n} studio studio m.0x1" for n in (1, 2, 4)]
    facts += [f"item i{n} link page {page}" for n in (1, 4) for page in "abcdefghijklmnop"]
    tables = {
        "interactions": "\n".join(["user item split", *bought]),
        "triples": "\n".join(["head_type head relation tail_type tail", *facts]),
    }
    dataset = build(write(tmp_path, **tables), valid=0)[0]
    rows = dataset.graph.ids["item"].find(["i0", "i2", "i4", "i1"])
    named = ItemReasons(
        rows[None, :3] + dataset.graph.start["item"], torch.ones(1, 3), torch.ones(1)
    )
    (reasons,) = Wording(dataset).reasons(torch.tensor([0]), rows[3:], named)
    assert [reason.text for reason in reasons] == [
        "Because you chose i0, which shares its director (Lang) with it.",
        "Because you chose i2, which shares its genre (Drama) with it.",
        "Because you chose i4.",
    ]


def test_a_row_gives_its_id_and_name_as_plain_text():
    named = Vocabulary("item", ["007", "b"], ["Café {0}", ""])
    assert [named.at(0), named.at(1)] == [("007", "Café {0}"), ("b", "")]
    assert Vocabulary("user", ["ann"]).at(0) == ("ann", "ann")
