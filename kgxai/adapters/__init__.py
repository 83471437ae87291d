"""People's own models, and those of other libraries, as teachers. No library is imported here."""

import copy
from typing import Any

from kgxai.adapters.cornac import from_cornac
from kgxai.adapters.data import TrainingData
from kgxai.adapters.implicit import from_implicit, is_fitted
from kgxai.errors import UsageError

__all__ = ["TrainingData", "adapted", "from_cornac", "from_implicit"]


def adapted(model: Any, data: TrainingData) -> Any:
    """Wrap a model of a known library. One of implicit's that is not fitted is fitted here."""
    libraries = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if "cornac" in libraries:
        return from_cornac(model)
    if "implicit" not in libraries:
        return model
    if is_fitted(model):
        raise UsageError(
            "a fitted implicit model does not know which IDs its rows stand for; wrap it as "
            "kgxai.adapters.from_implicit(model, interactions, user_ids, item_ids)"
        )
    fitted = copy.deepcopy(model)  # the caller's object stays as it was
    fitted.fit(data.interactions, show_progress=False)
    return from_implicit(fitted, data.interactions, data.user_ids, data.item_ids)
