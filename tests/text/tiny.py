"""Data whose right sentences are plain to see, and tiny pretrained models made on the spot."""

import numpy as np
import pandas as pd
import torch

import kgxai

ASPECTS = ["price", "sound", "strap", "battery"]
OPINIONS = {1: "great", -1: "awful"}
OPENINGS = ["the", "honestly the"]
CONCEPTS = pd.DataFrame(
    [("value", "price"), ("sound", "sound"), ("parts", "strap"), ("parts", "battery")],
    columns=["concept", "word"],
).assign(level=1.0)
# Settings with which CEER and PETER learn the planted data in a second or two.
QUICK = {
    "dim": 16,
    "feedforward": 32,
    "layers": 1,
    "dropout": 0,
    "batch": 64,
    "epochs": 15,
    "learning_rate": 0.02,
}


def aspect_of(item):
    return ASPECTS[int(item[1:]) % 4]


def sign_of(item):
    return 1 if int(item[1:]) % 8 < 4 else -1


def sentence_of(user, item):
    """The user decides how it opens, and the item decides the rest."""
    return f"{OPENINGS[int(user[1:]) % 2]} {aspect_of(item)} is {OPINIONS[sign_of(item)]}"


def planted_tables(users=60, items=16, each=10):
    """Good items get 5 stars and bad ones 2."""
    rng = np.random.default_rng(0)
    pairs = [(f"u{u:02}", f"i{i:02}") for u in range(users) for i in rng.permutation(items)[:each]]
    rows = pd.DataFrame(pairs, columns=["user", "item"])
    signs = rows["item"].map(sign_of)
    sentences = [f"{sentence_of(*pair).capitalize()}." for pair in pairs]
    return {
        "interactions": rows.assign(rating=3.5 + 1.5 * signs, timestamp=rng.permutation(len(rows))),
        "aspects": rows.assign(
            aspect=rows["item"].map(aspect_of),
            sentiment=signs,
            opinion=signs.map(OPINIONS),
            sentence=sentences,
        ),
    }


def planted_workspace(folder, tables=None):
    kgxai.build_graph(tables or planted_tables(), workspace=folder, settings={"split": "time"})
    return folder


WORDS = [*ASPECTS, *OPINIONS.values(), "the", "honestly", "is", "."]


def tiny_bert(folder, words=WORDS, labels=None):
    """Save an untrained BERT that knows these words; with `labels`, a classifier."""
    import transformers as hf

    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    hf.BertTokenizer({name: n for n, name in enumerate(names)}).save_pretrained(folder)
    config = hf.BertConfig(
        vocab_size=len(names),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        (hf.BertForSequenceClassification if labels else hf.BertModel)(config).save_pretrained(
            folder
        )
    return str(folder)
