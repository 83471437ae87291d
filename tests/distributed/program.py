"""What each rank runs under torchrun. It saves what it saw, for the tests to compare."""

import json
import os
import runpy
import sys
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file

import kgxai
from kgxai.core import training
from kgxai.core.distributed import joined, shared, sharing
from kgxai.workflows.models import Models

# Each student's settings. SAM's last batch has one user, and so fewer rows than there are ranks.
STUDENTS = {"kprn": {"cap": 4, "batch": 128}, "ham": {}, "sam": {"batch": 13}, "anchored": {}}
FORMS = [name + form for name in STUDENTS for form in ("", "-vanilla")]


class Teacher:
    """It draws random numbers as it scores, which must not put the ranks out of step."""

    def __init__(self, seed=0, draws=False, fails_on=None):
        random = torch.Generator().manual_seed(seed)
        self.table = torch.randn(300, 4, generator=random) @ torch.randn(4, 400, generator=random)
        self.draws, self.fails_on, self.asked = draws, fails_on, []

    def score(self, users):
        self.asked.append(len(users))
        if self.draws:
            torch.rand(int(users.sum()))
        if len(users) == self.fails_on:
            raise MemoryError("no room for scores")
        return self.table[users]


def distil(form, workspace, teacher, **options):
    """Return the result, the first step's gradients and the last weights of this process."""
    tensors, take_step, train = {}, training.take_step, Models._train

    def first_step(name, optimiser):
        if not tensors:
            weights = enumerate(optimiser.param_groups[0]["params"])
            tensors.update({f"grad.{n}": w.grad.clone() for n, w in weights if w.grad is not None})
        take_step(name, optimiser)

    def kept(*arguments):
        ready = train(*arguments)
        tensors.update({k: v.contiguous() for k, v in ready.model.state_dict().items()})
        return ready

    student, _, vanilla = form.partition("-")
    options |= {"vanilla": bool(vanilla), "settings": {"epochs": 2, **STUDENTS.get(student, {})}}
    with patch.object(training, "take_step", first_step), patch.object(Models, "_train", kept):
        result = kgxai.distill(teacher, student, workspace=workspace, device="cpu", **options)
    return asdict(result), tensors


def error_of(student, workspace, teacher, **options):
    try:
        kgxai.distill(teacher, student, workspace=workspace, distributed=True, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def failing_backward(rank):
    weight = torch.nn.Linear(1, 1)

    def losses():
        loss = shared(lambda rows: weight(torch.ones(2, 1)[rows]), 2).sum()
        loss.register_hook(lambda _: 1 / 0 if rank else None)
        yield loss

    try:
        with joined("cpu") as ranks, sharing(ranks):
            training.train_loop("m", weight, training.TrainingSettings(), losses, float, "x")
    except Exception as error:
        return str(error)
    return None


def main(folder):
    rank, workspace, seen = int(os.environ["RANK"]), folder / "shop", {}
    if rank == 1:  # its partner is not there
        seen["alone"] = distil("sam", folder / "alone", Teacher())[0]
    for form in FORMS:
        teacher = Teacher(draws=True)
        seen[form], tensors = distil(form, workspace, teacher, distributed=True)
        seen[form]["asked"] = teacher.asked
        save_file(tensors, folder / f"{form}.{rank}")
    # Only rank 0's workspace has this student, and its word counts.
    seen["reused"] = distil("ham", folder / ("shop", "alone")[rank], Teacher(), distributed=True)[0]
    seen["past"] = asdict(kgxai.distill(Teacher(), "past", workspace=workspace, distributed=True))

    def files():
        return {f: f.read_bytes() for f in folder.glob("*/**/*.safetensors")}

    before = files()
    seen["errors"] = {
        "graph": error_of("sam", folder / ("shop", "other")[rank], Teacher(), seed=1),
        "seed": error_of("sam", workspace, Teacher(), seed=rank),
        "teacher": error_of("sam", workspace, Teacher(seed=rank), seed=1),
        "scoring": error_of("sam", workspace, Teacher(fails_on=150 * rank), seed=1),
        "backward": failing_backward(rank),
    }
    seen["unchanged"] = files() == before
    (folder / f"seen.{rank}").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv.pop(1)))
    # What `-m kgxai` does with the other arguments. A launch of its own would double the wait.
    runpy.run_module("kgxai", run_name="__main__")
