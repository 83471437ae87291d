"""The peer's half of the benchmarks of PGPR and CAFE. It runs in hopwise's venv."""

import json
import sys
import time
from collections.abc import Callable
from functools import partialmethod
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from hopwise.config import Config
from hopwise.data import create_dataset
from hopwise.model.knowledge_aware_recommender.cafe import CAFE, MetaProgramExecutor
from hopwise.model.knowledge_aware_recommender.pgpr import PGPR

_EPOCHS, _BATCH, _STEPS = 3, 32, 15


def learn(model: PGPR, optimiser: torch.optim.Optimizer, users: torch.Tensor) -> None:
    optimiser.zero_grad()
    model.calculate_loss({model.USER_ID: users}).backward()
    optimiser.step()


def pgpr_training(config: Config, dataset: object, users: torch.Tensor) -> dict[str, object]:
    """Time each step but the first. A step has one episode for each of a batch of random users."""
    model, seconds = PGPR(config, dataset), []
    optimiser = torch.optim.Adam(model.parameters(), config["learning_rate"])
    for batch in users[torch.randint(len(users), (1 + _STEPS, config["train_batch_size"]))]:
        began = time.perf_counter()
        learn(model, optimiser, batch)
        seconds.append(time.perf_counter() - began)
    return {"seconds": seconds[1:]}


def pgpr(config: Config, dataset: object, users: torch.Tensor) -> Callable[[torch.Tensor], int]:
    model = PGPR(config, dataset)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(_EPOCHS):
        for batch in users[torch.randperm(len(users))].split(_BATCH):
            learn(model, optimiser, batch)
    return lambda batch: len(model.eval().beam_search(batch)[0])


def cafe(config: Config, dataset: object, users: torch.Tensor) -> Callable[[torch.Tensor], int]:
    """Its modules stay untrained, as the budget and not the weights decides the work."""
    # By default it ignores the layout and takes 5 neighbours at every hop, far past the budget.
    MetaProgramExecutor.execute = partialmethod(MetaProgramExecutor.execute, adaptive_topk=True)
    model = CAFE(config, dataset).eval()
    # It divides path counts by the longest history and rounds down, which would leave it no path.
    lay_out = model.create_heuristic_program
    model.create_heuristic_program = lambda *given: lay_out(*given[:2], np.ceil(given[2]))
    return lambda batch: len(model.full_sort_predict({model.USER_ID: batch})[1])


def searching(search: Callable[[torch.Tensor], int], users: torch.Tensor) -> dict[str, object]:
    """Time one pass over the users, after a batch that warms it up."""
    with torch.no_grad():
        search(users[:_BATCH])
        began = time.perf_counter()
        paths = sum(map(search, users.split(_BATCH)))
    return {"users": len(users), "paths": paths, "seconds": [time.perf_counter() - began]}


def main() -> None:
    name, work, stride, threads = sys.argv[1:]
    del sys.argv[1:]  # which hopwise would read as settings
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    columns = {
        f"{k}emb": [f"{k}_embedding_id", f"{k}_embedding"] for k in ("user", "entity", "relation")
    }
    columns |= {
        "inter": ["user_id", "item_id"],
        "kg": ["head_id", "relation_id", "tail_id"],
        "link": ["item_id", "entity_id"],
    }
    settings = json.loads(Path("config.json").read_text())
    settings |= {"data_path": ".", "load_col": columns, "use_gpu": False}
    config = Config(model=name, dataset="data", config_dict=settings)
    dataset = create_dataset(config)
    dataset._change_feat_format()  # what splitting would do; these rows are all training rows
    users = torch.arange(1, dataset.user_num)  # 0 is padding
    if work == "training":
        result = pgpr_training(config, dataset, users)
    else:
        search = {"PGPR": pgpr, "CAFE": cafe}[name](config, dataset, users)
        result = searching(search, users[:: int(stride)])
    Path("result.json").write_text(json.dumps(result | {"version": version("hopwise")}))


if __name__ == "__main__":
    main()
