"""Why did my recommender show this, and how do I fix it?

Every command is one call here. Each is imported on first use, so `import kgxai` is instant.
"""

import importlib
from typing import TYPE_CHECKING

from kgxai.errors import KgxaiError

if TYPE_CHECKING:
    from kgxai.workflows.build import build_graph
    from kgxai.workflows.demo import demo
    from kgxai.workflows.evaluate import evaluate
    from kgxai.workflows.experiments.run import experiment
    from kgxai.workflows.explain import explain, explain_all
    from kgxai.workflows.models import Models
    from kgxai.workflows.scrutinize import scrutinize, scrutinize_pair
    from kgxai.workflows.train import distill, train

_MODULES = {
    "Models": "models",
    "build_graph": "build",
    "demo": "demo",
    "distill": "train",
    "evaluate": "evaluate",
    "experiment": "experiments.run",
    "explain": "explain",
    "explain_all": "explain",
    "scrutinize": "scrutinize",
    "scrutinize_pair": "scrutinize",
    "train": "train",
}
__all__ = [
    "KgxaiError",
    "Models",
    "build_graph",
    "demo",
    "distill",
    "evaluate",
    "experiment",
    "explain",
    "explain_all",
    "scrutinize",
    "scrutinize_pair",
    "train",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'kgxai' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kgxai.workflows.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
