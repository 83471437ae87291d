"""`kgxai explain --style review`: CEER writes about the aspect that the explainer found."""

from collections.abc import Sequence

from kgxai.core.aspects import members
from kgxai.errors import UsageError
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.text.faithful import FaithfulWriter
from kgxai.text.parser import DEFAULT_PARSER, load_parser
from kgxai.workflows.models import Models
from kgxai.workflows.pairing import kind_given
from kgxai.workflows.registry import DEFAULT_PAIRS, GUIDED, entry_of


def check_review_style(models: Models, teacher: str, by: str) -> None:
    """Refuse what cannot work, before anything is trained."""
    if (kind := kind_given(by, teacher)) != "aspects":
        aspects, student = DEFAULT_PAIRS["aspects"]
        other = f"--teacher {aspects} " * (entry_of(teacher).kind == "paths")
        raise UsageError(
            f"--style review writes about an aspect, and {by} gives {kind} as reasons; "
            f"add {other}--by {student}, or leave out --style"
        )
    models.check(teacher, by)
    models.text.corpus.require_sentences("--style review")
    load_parser(DEFAULT_PARSER)


class ReviewStyle:
    def __init__(self, models: Models) -> None:
        self._ids = models.graph.ids
        self._writer = FaithfulWriter(
            models.obtain(GUIDED).model, members(models.graph), DEFAULT_PARSER
        )

    def sentences(self, cases: Sequence[tuple[str, str, str]]) -> list[tuple[str, str]]:
        """For each user, item and aspect, return a sentence and "", or "" and why there is none."""
        columns = enumerate((USER, ITEM, ASPECT))
        return self._writer.write(
            *(self._ids[k].find([c[n] for c in cases]).tolist() for n, k in columns)
        )
