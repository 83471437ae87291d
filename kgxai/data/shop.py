"""A generated shop whose customers have planted tastes, so that the true reasons are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgxai.data.source import TRIPLE_COLUMNS, Source
from kgxai.graphs import ASPECT, ITEM, USER

# fmt: off
_BRANDS = (
    "Alder", "Brisk", "Cobalt", "Dune", "Ember", "Fjord", "Garnet", "Halo", "Indigo", "Juniper",
    "Kestrel", "Lumen", "Maple", "Nimbus", "Onyx", "Pebble", "Quill", "Rowan", "Sable", "Tundra",
)
# Each category, and what one of its products is called.
_CATEGORIES = {
    "Blenders": "Blender", "Cameras": "Camera", "Drones": "Drone", "E-readers": "E-reader",
    "Fans": "Fan", "Headphones": "Headset", "Kettles": "Kettle", "Keyboards": "Keyboard",
    "Lamps": "Lamp", "Laptops": "Laptop", "Monitors": "Monitor", "Phones": "Phone",
    "Printers": "Printer", "Projectors": "Projector", "Radios": "Radio", "Routers": "Router",
    "Speakers": "Speaker", "Tablets": "Tablet", "Toasters": "Toaster", "Watches": "Watch",
}
# Each aspect, with a word of praise and one of blame.
_ASPECTS = {
    "battery life": ("long", "short"), "build quality": ("solid", "flimsy"),
    "cable": ("sturdy", "frayed"), "charging": ("fast", "slow"),
    "colour": ("lovely", "dull"), "delivery": ("prompt", "late"),
    "design": ("elegant", "clumsy"), "finish": ("neat", "rough"),
    "manual": ("clear", "confusing"), "noise level": ("low", "high"),
    "packaging": ("tidy", "wasteful"), "power use": ("modest", "heavy"),
    "price": ("fair", "steep"), "remote control": ("handy", "awkward"),
    "setup": ("easy", "fiddly"), "size": ("compact", "bulky"),
    "software": ("smooth", "buggy"), "support": ("helpful", "useless"),
    "warranty": ("generous", "stingy"), "weight": ("light", "heavy"),
}
# fmt: on
_SENTENCES = (
    "The {aspect} is {opinion}.",
    "I found the {aspect} really {opinion}.",
    "After a month I can say that the {aspect} is {opinion}.",
)
_TASTES = ("brand", "category", ASPECT)
# Tastes are about products. A path through a like-minded customer would stand in for any of them.
_METAPATHS = (
    "interact,made_by,rev_made_by",
    "interact,belongs_to,rev_belongs_to",
    "interact,described_by,rev_described_by",
    "mentions,rev_described_by",
)
_USERS = 300
_PURCHASES = (7, 12)
_LOYALTY = 0.9  # the share of a customer's purchases that follow their taste
_FIRST_DAY, _YEAR = 1_704_067_200, 365 * 86_400  # 2024


@dataclass(frozen=True)
class Shop:
    """`tastes` gives each user's true reason as (type, id); `products` has a column per type."""

    source: Source
    tastes: pd.DataFrame
    products: pd.DataFrame


def generate_shop(seed: int = 0) -> Shop:
    """Each customer is drawn to one brand, one category, or products that excel in one aspect."""
    rng = np.random.default_rng(seed)
    products = _products(rng)
    tastes, purchases, mentions = [], [], []
    for number in range(_USERS):
        user, kind = f"u{number + 1:03}", _TASTES[number % len(_TASTES)]
        favourite = rng.choice(products[kind].unique())
        tastes.append((user, kind, favourite))
        fits = (products[kind] == favourite).to_numpy()
        count = rng.integers(*_PURCHASES)
        loyal = rng.binomial(count, _LOYALTY)
        for pool, size, stars in ((fits, loyal, 4), (~fits, count - loyal, 2)):
            for item in products[pool].sample(size, random_state=rng).itertuples():
                time = _FIRST_DAY + rng.integers(_YEAR)
                purchases.append((user, item.Index, float(stars + rng.integers(2)), float(time)))
                # Those who shop for an aspect praise it wherever they find it; others may.
                cares = kind == ASPECT and item.aspect == favourite
                for aspect, sign, chance in ((item.aspect, 1, 0.15 + cares), (item.flaw, -1, 0.1)):
                    if rng.random() < chance:
                        opinion = _ASPECTS[aspect][sign < 0]
                        text = rng.choice(_SENTENCES).format(aspect=aspect, opinion=opinion)
                        mentions.append((user, item.Index, aspect, sign, opinion, text))

    facts = [
        (ITEM, item, relation, kind, value)
        for relation, kind in (("made_by", "brand"), ("belongs_to", "category"))
        for item, value in products[kind].items()
    ]
    source = Source(
        description="a generated shop",
        interactions=pd.DataFrame(purchases, columns=[USER, ITEM, "rating", "timestamp"]),
        aspects=pd.DataFrame(
            mentions, columns=[USER, ITEM, ASPECT, "sentiment", "opinion", "sentence"]
        ),
        triples=pd.DataFrame(facts, columns=TRIPLE_COLUMNS),
        names=pd.DataFrame({"type": ITEM, "id": products.index, "name": products["name"]}),
        verb="bought",
        metapaths=_METAPATHS,
        notes=("unless you set metapaths, the shop uses none that pass through other customers",),
    )
    return Shop(
        source, pd.DataFrame(tastes, columns=[USER, "type", "id"]).set_index(USER), products
    )


def _products(rng: np.random.Generator) -> pd.DataFrame:
    """Every brand makes one product in every category. Each has one strong aspect and one flaw."""
    products = pd.DataFrame(
        [
            (f"{brand} {noun}", brand, category)
            for brand in _BRANDS
            for category, noun in _CATEGORIES.items()
        ],
        columns=["name", "brand", "category"],
    )
    aspects = np.array(list(_ASPECTS))
    strong = rng.permutation(len(products)) % len(aspects)
    flawed = (strong + rng.integers(1, len(aspects), len(products))) % len(aspects)
    products = products.assign(aspect=aspects[strong], flaw=aspects[flawed])
    return products.set_axis([f"p{n + 1:03}" for n in range(len(products))])
