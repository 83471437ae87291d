"""Why did my recommender show this, and how do I fix it?

Every command is one call here. Each is imported on first use, so `import kgxai` is instant.
"""

import importlib
from typing import TYPE_CHECKING

from kgxai.errors import KgxaiError

if TYPE_CHECKING:
    from kgxai.report.demo import demo
    from kgxai.report.write import write_report
    from kgxai.server.listening import Server
    from kgxai.workflows.benchmark.run import benchmark
    from kgxai.workflows.build import build_graph
    from kgxai.workflows.evaluate import evaluate
    from kgxai.workflows.experiments.run import experiment
    from kgxai.workflows.explain import explain, explain_all
    from kgxai.workflows.feedback.manage import import_feedback, list_feedback, undo_feedback
    from kgxai.workflows.fetch import fetch_data, list_data
    from kgxai.workflows.models import Models
    from kgxai.workflows.recommend import recommend, recommend_all
    from kgxai.workflows.repair.pair import Repairer, scrutinize_pair
    from kgxai.workflows.scrutinize import scrutinize
    from kgxai.workflows.shards.cluster import Cluster
    from kgxai.workflows.text.concepts import concepts
    from kgxai.workflows.train import distill, train

_MODULES = {
    "Cluster": "workflows.shards.cluster",
    "Models": "workflows.models",
    "Repairer": "workflows.repair.pair",
    "Server": "server.listening",
    "benchmark": "workflows.benchmark.run",
    "build_graph": "workflows.build",
    "concepts": "workflows.text.concepts",
    "demo": "report.demo",
    "distill": "workflows.train",
    "evaluate": "workflows.evaluate",
    "experiment": "workflows.experiments.run",
    "explain": "workflows.explain",
    "explain_all": "workflows.explain",
    "fetch_data": "workflows.fetch",
    "import_feedback": "workflows.feedback.manage",
    "list_data": "workflows.fetch",
    "list_feedback": "workflows.feedback.manage",
    "recommend": "workflows.recommend",
    "recommend_all": "workflows.recommend",
    "scrutinize": "workflows.scrutinize",
    "scrutinize_pair": "workflows.repair.pair",
    "train": "workflows.train",
    "undo_feedback": "workflows.feedback.manage",
    "write_report": "report.write",
}
__all__ = [
    "Cluster",
    "KgxaiError",
    "Models",
    "Repairer",
    "Server",
    "benchmark",
    "build_graph",
    "concepts",
    "demo",
    "distill",
    "evaluate",
    "experiment",
    "explain",
    "explain_all",
    "fetch_data",
    "import_feedback",
    "list_data",
    "list_feedback",
    "recommend",
    "recommend_all",
    "scrutinize",
    "scrutinize_pair",
    "train",
    "undo_feedback",
    "write_report",
]


def __getattr__(name: str) -> object:
    if name in ("adapters", "testing"):
        return importlib.import_module(f"kgxai.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'kgxai' has no attribute {name!r}")
    return getattr(importlib.import_module(f"kgxai.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
