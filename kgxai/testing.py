"""What kgxai expects of a teacher, as tests that you can run on your own.

    class TestMyModel(kgxai.testing.TeacherContract):
        teacher, workspace = "my_module:factory", "kgxai-workspace"

pytest collects that class. Without pytest, `check_teacher` runs the same tests.
"""

import inspect
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from kgxai.core.folding import Folded, half_histories
from kgxai.core.protocols import Maskable, Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, top_items
from kgxai.graphs import ALL_ITEMS
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE

_USERS, _TOLERANCE = 32, 1e-3


class TeacherContract:
    """`teacher` is anything that `kgxai.distill` takes. The workspace is read and not changed."""

    teacher: Teacher
    workspace: WorkspacePath = DEFAULT_WORKSPACE

    def test_it_recommends_something(self) -> None:
        seen = self._models.dataset.seen(self._users)
        assert (top_items(self._scores, seen, 1) >= 0).any(), (
            "it scores no new item for any of the sampled users; check its IDs against the graph's"
        )

    def test_its_scores_repeat(self) -> None:
        assert self._near(self._ask(self._model, self._users), self._scores), (
            "two calls gave different scores; turn off dropout and sampling, as with `model.eval()`"
        )

    def test_a_users_scores_do_not_depend_on_the_batch(self) -> None:
        last = len(self._users) - 1
        for rows in ([0], [last, 0, last]):
            assert self._near(self._ask(self._model, self._users[rows]), self._scores[rows]), (
                "a user's scores depend on who else is in the batch; return one row for each "
                "user, in the order given, and normalise each row by itself"
            )

    def test_it_is_the_same_each_time_that_it_is_loaded(self) -> None:
        assert self._near(self._ask(self._load()[1], self._users), self._scores), (
            "loading it again gave other scores, so every command would train a new student; "
            "fix its seed, or load it from a file"
        )

    def test_if_it_scores_histories_they_matter(self) -> None:
        if isinstance(self._model, Folded):
            assert not self._near(self._masked(ALL_ITEMS), self._scores), (
                "its scores stay the same when past items are removed; "
                "`score_histories` has to use the histories that it is given"
            )

    def test_if_it_can_be_masked_a_mask_leaves_it_as_it_was(self) -> None:
        if isinstance(self._model, Maskable):
            self._masked(ALL_ITEMS)
            assert self._near(self._ask(self._model, self._users), self._scores), (
                "a masked query changed later scores; fold a user in without storing the result"
            )

    def test_if_it_can_be_masked_both_scopes_agree_on_the_item(self) -> None:
        if isinstance(self._model, Maskable):
            items = self._scores.argmax(1)
            wanted = self._scores.scatter(
                1, items[:, None], self._masked(ALL_ITEMS).gather(1, items[:, None])
            )
            assert self._near(self._masked(items), wanted), (
                "a mask for one item has to give it the score that it has under a mask for all, "
                "and leave the others alone"
            )

    def _masked(self, items: Tensor | int) -> Tensor:
        assert isinstance(self._model, Maskable)
        mask = half_histories(self._models.graph, self._users, items)
        return self._ask(self._model.masked(mask), self._users)

    def _near(self, found: Tensor, wanted: Tensor) -> bool:
        scored = self._scores[self._scores > LOWEST]
        spread = (scored.max() - scored.min()).item() if len(scored) else 0.0
        return torch.allclose(found, wanted, rtol=1e-5, atol=_TOLERANCE * spread)

    def _ask(self, model: Recommender, users: Tensor) -> Tensor:
        return scores_of(model, self._models.graph, users).clone()

    def _load(self) -> tuple[Models, Recommender]:
        # Naming a teacher stores its record, which could outdate the students of another version.
        with tempfile.TemporaryDirectory() as folder:
            skipped = shutil.ignore_patterns("experiments", "*@*")
            models = Models(shutil.copytree(self.workspace, Path(folder) / "w", ignore=skipped))
            return models, models.teacher(inspect.getattr_static(self, "teacher"))

    @cached_property
    def _loaded(self) -> tuple[Models, Recommender]:
        return self._load()

    @property
    def _models(self) -> Models:
        return self._loaded[0]

    @property
    def _model(self) -> Recommender:
        return self._loaded[1]

    @cached_property
    def _users(self) -> Tensor:
        graph = self._models.graph
        return sample_users(torch.arange(graph.num_users, device=graph.device), _USERS)

    @cached_property
    def _scores(self) -> Tensor:
        return self._ask(self._model, self._users)


def check_teacher(teacher: Teacher, workspace: WorkspacePath = DEFAULT_WORKSPACE) -> None:
    """Run the contract. The first test that fails raises an AssertionError with the fix."""
    contract = type("Contract", (TeacherContract,), {"teacher": teacher, "workspace": workspace})()
    for name in vars(TeacherContract):
        if name.startswith("test_"):
            getattr(contract, name)()
