"""How long concepts and CEER take, how fast it decodes, and how true review-style reasons are.

python -m benchmarks.sentences SOURCE [-w WORKSPACE]

Without a workspace everything is made anew, in a temporary one.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

import kgxai
from benchmarks.measure import hardware, rates, report
from kgxai.core.aspects import members
from kgxai.text.models.ceer import CEER
from kgxai.text.models.decoding import State, decode, write_in_batches
from kgxai.text.words import naming, words


def timed(name: str, job: Callable[[], object]) -> None:
    began = time.perf_counter()
    reused = getattr(job(), "reused", False)
    print(f"{name}: {'reused' if reused else f'{time.perf_counter() - began:.0f} s'}", flush=True)


def without_cache(model: CEER, users: Tensor, items: Tensor) -> Tensor:
    """Run the Transformer over each whole prefix again."""

    def step(last: Tensor, state: State) -> tuple[Tensor, State]:
        prompt, tokens = state[0], torch.cat([state[1], last[:, None]], 1)
        return model.transformer.output(model.transformer(prompt, tokens)[:, -1]), [prompt, tokens]

    return decode(step, [model.prompt(users, items)[0], users.new_empty(len(users), 0)])


def decoding(workspace: Path) -> None:
    models = kgxai.Models(workspace)
    model, graph = models.obtain("ceer").model, models.graph
    generator = torch.Generator().manual_seed(0)
    users, items = (
        torch.randint(count, (5000,), generator=generator).to(graph.device)
        for count in (graph.num_users, graph.num_items)
    )

    def plainly() -> list[tuple[str, ...]]:
        vocabulary = model.corpus.vocabulary
        return write_in_batches(vocabulary, lambda *pair: without_cache(model, *pair), users, items)

    jobs = {
        "key-value cache": lambda: len(model.write(users, items)),
        "no cache": lambda: len(plainly()),
    }
    length = sum(map(len, model.write(users, items))) / len(users)
    report(f"Decoding, {length:.1f} words a sentence", "sentences", rates(jobs, 3))


def review_style(workspace: Path, student: str) -> None:
    """Rate every user's 20 best items that have a reason."""
    kgxai.distill("efm", student, workspace=workspace)
    graph = kgxai.Models(workspace).graph
    names = dict(zip(graph.ids["aspect"].ids, members(graph), strict=True))
    rows = [row for row in kgxai.explain_all(workspace=workspace, style="review") if row.reasons]
    generated = [row for row in rows if row.generated]
    named = sum(
        any(naming(aspect, words(row.text)) for aspect in names[row.reasons[0].aspect])
        for row in generated
    )
    print(
        f"  {student}: {len(rows):,} reasons; {named / max(1, len(generated)):.1%} of the "
        f"generated name the aspect; {1 - len(generated) / len(rows):.1%} fall back",
        flush=True,
    )
    for why, count in Counter(row.fallback for row in rows if row.fallback).most_common():
        print(f"    {count / len(rows):.2%}: {why}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("-w", "--workspace", help="keeps the work, and reuses what it holds")
    arguments = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as temporary:
        plain = Path(arguments.workspace or temporary) / "aspects"
        joined, split = plain.with_name("concepts"), {"split": "time"}
        timed(
            "build-graph",
            lambda: kgxai.build_graph(arguments.source, workspace=plain, settings=split),
        )
        timed("concepts", lambda: kgxai.concepts(workspace=plain))
        timed("train ceer", lambda: kgxai.train("ceer", workspace=plain))
        timed("train ceer-guided", lambda: kgxai.train("ceer-guided", workspace=plain))
        decoding(plain)
        kgxai.concepts(workspace=plain, into=joined, force=True)
        for workspace in (plain, joined):
            print(f"\nReview style, with EFM and {workspace.name} as nodes")
            for student in ("anchored", "ham", "sam"):
                review_style(workspace, student)


if __name__ == "__main__":
    main()
