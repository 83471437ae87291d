"""The aspect extractor's speed and precision on Amazon's Musical Instruments reviews of 2014.

    python -m benchmarks.extractor PATH [--processes N] [--show]

The rules were developed on half of the products. The samples are drawn from the other half: the
mentions with the lowest hashes. extractor-labels.tsv holds a language model's verdict on each, by
the criteria in docs/reviews.md. After a change of rules, label what --show prints. If the samples
prompted the change, first change SALT, to draw new ones.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

from benchmarks.measure import hardware
from kgxai.text.aspects import ExtractorSettings, extract_mentions

LABELS = Path(__file__).with_name("extractor-labels.tsv")
SALT = "1"
NAMES = {"reviewerID": "user", "asin": "item", "reviewText": "text", "overall": "rating"}


def read_reviews(path: Path) -> pd.DataFrame:
    file = path / "reviews_Musical_Instruments_5.json.gz" if path.is_dir() else path
    return pd.read_json(file, lines=True, dtype=False).rename(columns=NAMES)[list(NAMES.values())]


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def draw_samples(mentions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Most mentions are praise, so blame has a sample of its own."""
    unseen = mentions[[digest(item)[0] % 2 == 1 for item in mentions["item"]]]
    rows = unseen.astype(str).itertuples(index=False)
    shuffled = unseen.set_axis([digest("\t".join((SALT, *row))).hex()[:12] for row in rows])
    shuffled = shuffled.sort_index()
    return {"all": shuffled.head(200), "negative": shuffled[shuffled["sentiment"] < 0].head(100)}


def share(right: pd.Series) -> str:
    interval = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    return f"{right.mean():.1%} ({interval.low:.0%} to {interval.high:.0%})"


def report_precision(name: str, sample: pd.DataFrame) -> None:
    labels = pd.read_csv(LABELS, sep="\t", dtype=str, index_col="mention").reindex(sample.index)
    if unlabelled := labels["aspect"].isna().sum():
        print(f"{name}: {unlabelled} of {len(sample)} mentions have no label; see --show")
        return
    aspect, sign = labels["aspect"] != "wrong", labels["sign"] == "right"
    print(f"{len(sample)} model-labelled mentions ({name}), with 95% intervals")
    print(f"  aspect {share(aspect)}, sign {share(sign)}, both {share(aspect & sign)}")
    print(f"  the aspect is the product itself in {(labels['aspect'] == 'product').mean():.1%}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("path", type=Path, help="the reviews file, or its folder")
    options.add_argument("--processes", type=int, default=0)
    options.add_argument("--show", action="store_true", help="print the samples, for labelling")
    arguments = options.parse_args()
    reviews = read_reviews(arguments.path)

    began = time.perf_counter()
    found = extract_mentions(reviews, ExtractorSettings(processes=arguments.processes))
    seconds = time.perf_counter() - began
    mentions = found.mentions
    print(hardware())
    print(f"{len(reviews):,} reviews in {seconds:.0f} s ({len(reviews) / seconds:.0f} a second)")
    if arguments.processes == 1:
        print(f"CPU time, with imports: {sum(os.times()[:2]):.0f} s")
    print(f"{len(mentions):,} mentions of {mentions['aspect'].nunique()} aspects")
    print(f"commonest: {', '.join(mentions['aspect'].value_counts().index[:12])}")
    for reason, count in found.skipped.items():
        print(f"{count:,} reviews {reason}")
    stars = mentions.merge(reviews).groupby("rating")["sentiment"].agg(lambda s: (s > 0).mean())
    print(f"positive: {(mentions['sentiment'] > 0).mean():.0%}; by stars:", end=" ")
    print(", ".join(f"{rating:.0f}: {positive:.0%}" for rating, positive in stars.items()))

    samples = draw_samples(mentions)
    for name, sample in samples.items():
        report_precision(name, sample)
    if arguments.show:
        shown = pd.concat(samples.values())
        for row in shown[~shown.index.duplicated()].itertuples():
            print(
                row.Index, row.item, row.aspect, row.sentiment, row.opinion, row.sentence, sep="\t"
            )


if __name__ == "__main__":
    main()
