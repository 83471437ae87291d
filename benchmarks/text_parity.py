"""The text models on a GPU against the CPU. It downloads nothing."""

import shutil
import tempfile
from pathlib import Path

import torch

import kgxai
from kgxai.text.models.base import Rater, Writer
from kgxai.text.models.guided import Cue
from kgxai.text.records import records_of
from kgxai.text.words import words
from kgxai.workflows.registry import TEXT_MODELS, entry_of


def untrained_models(folder: Path, vocabulary: list[str]) -> tuple[str, str]:
    """Save a tiny BERT and a tiny GPT-2 that know these words, and return their folders."""
    import transformers as hf

    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *vocabulary]
    tokeniser = hf.BertTokenizer({name: n for n, name in enumerate(names)}, eos_token="[SEP]")
    sizes = {"vocab_size": len(names), "hidden_size": 32, "num_hidden_layers": 2}
    sizes["num_attention_heads"] = 2
    torch.manual_seed(0)
    bert = hf.BertModel(hf.BertConfig(intermediate_size=32, **sizes))
    gpt = hf.GPT2LMHeadModel(hf.GPT2Config(bos_token_id=2, eos_token_id=3, **sizes))
    for name, model in (("bert", bert), ("gpt", gpt)):
        tokeniser.save_pretrained(folder / name)
        model.save_pretrained(folder / name)
    return str(folder / "bert"), str(folder / "gpt")


def text_parity(device: torch.device) -> bool:
    """Training on the device must repeat, and its models give the CPU's answers up to rounding."""
    with tempfile.TemporaryDirectory() as scratch:
        first, twin = Path(scratch, "first"), Path(scratch, "twin")
        kgxai.build_graph(workspace=first)
        shutil.copytree(first, twin)
        reviews = kgxai.Models(first, device="cpu").text.corpus.reviews
        bert, gpt = untrained_models(Path(scratch), sorted(set(words(" ".join(reviews)))))

        same = True
        for levels in ("vae", "bottleneck"):
            settings = {"encoder": bert, "levels": levels, "steps": 100}
            tables = [
                kgxai.concepts(workspace=w, settings=settings, device=device.type)
                for w in (first, twin)
            ]
            same &= _shown(
                f"concepts by {levels} repeat", len({t.fingerprint for t in tables}) == 1
            )
        own = {"pepler": {"base": gpt}, "rgcl": {"encoder": bert}, "saer": {"alignment_epochs": 1}}
        for name in [*(n for n in TEXT_MODELS if entry_of(n).settings), "ceer-guided"]:
            short = {} if name == "biased-mean" else {"epochs": 3, **own.get(name, {})}
            marks = {
                kgxai.train(name, workspace=w, settings=short, device=device.type).fingerprint
                for w in (first, twin)
            }
            same &= _shown(f"{name} repeats", len(marks) == 1)
            same &= _same_answers(name, first, device)
        return same


def _same_answers(name: str, workspace: Path, device: torch.device) -> bool:
    ratings, sentences, same = [], [], True
    for where in ("cpu", device.type):
        models = kgxai.Models(workspace, device=where)
        model, test = models.obtain(name).model, records_of(models.dataset, "test")
        pairs = test.users[:100], test.items[:100]
        with torch.no_grad():
            if isinstance(model, Rater):
                ratings.append(model.rate(*pairs).cpu())
            if isinstance(model, Writer):
                sentences.append(model.write(*pairs))
            if name == "ceer-guided":
                sentences.append(model.write_about(*pairs, [Cue("price", "price", 1)] * 100, 1))
    if ratings:
        gap = (ratings[0] - ratings[1]).abs().max().item()
        same &= _shown(f"  its ratings are within {gap:.0e} of the CPU's", gap < 1e-3)
    if sentences:  # a near tie between two words may fall the other way
        equal = sum(here == there for here, there in zip(*sentences, strict=True))
        same &= _shown(f"  {equal} of 100 sentences are the CPU's", equal >= 95)
    return same


def _shown(claim: str, holds: bool) -> bool:
    print(f"  {claim}{': FAILED' * (not holds)}", flush=True)
    return holds
