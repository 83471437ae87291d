"""Can these explanations be trusted? A few checks with fixed rules, and their sum in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kgxai.metrics.removal import LOWER_IS_BETTER
from kgxai.workflows.figures import LEAST_DEPENDENCE, Figures
from kgxai.workflows.measure import CHANCE
from kgxai.workflows.pairing import EXPLAINING
from kgxai.workflows.registry import REFERENCES, is_foreign

Answer = Literal["yes", "partly", "no", "cannot be checked"]
UNKNOWN: Answer = "cannot be checked"

FEWEST_USERS = 20
# Of the way from random to the ceiling: below LITTLE is "no". MUCH is "yes" if every reference is
# beaten, and NEARLY_ALL even if one is as good: a true reason is no worse for being easy to find.
LITTLE, MUCH, NEARLY_ALL = 0.25, 2 / 3, 0.9
# The share of recommendations with a reason that "partly" and "yes" need.
HALF_COVERED, COVERED = 0.5, 0.9

_HEADLINES: dict[Answer, str] = {
    "yes": "Yes, these explanations can be trusted.",
    "partly": "These explanations can be trusted only in part.",
    "no": "No, these explanations should not be trusted.",
    UNKNOWN: "These explanations cannot be checked.",
}
_SUMMARIES: dict[Answer, str] = {
    "yes": "The reasons passed every test that this recommender allows.",
    "partly": "The reasons are better than a guess, but a single one may well be wrong.",
    "no": "A reason may sound right, but the tests do not show that it is the real one.",
    UNKNOWN: "Nothing here shows that the reasons are true or false, so read them as estimates.",
}


@dataclass(frozen=True)
class Check:
    """`share` is how far the explainer gets towards the ceiling, where that was measured."""

    name: str
    question: str
    answer: Answer
    evidence: str
    share: float | None = None


@dataclass(frozen=True)
class Verdict:
    explainer: str | None
    answer: Answer
    headline: str
    summary: str
    checks: list[Check]


def verdict(figures: Figures, teacher: str, by: str | None, maskable: bool) -> Verdict:
    """Only the tests of truth can earn trust. Coverage and accuracy can only lower it."""
    accuracy = _accuracy(figures, teacher)
    if by is None:
        summary = f"{teacher} predicts ratings or words, and no explainer of its ranking was named."
        return Verdict(None, UNKNOWN, _HEADLINES[UNKNOWN], summary, [accuracy])
    tests = _Tests(figures, teacher, by, maskable)
    truth, coverage = [tests.likeness(), *tests.effects()], _coverage(figures, by)
    answer = combined([check.answer for check in truth])
    summary = _SUMMARIES[answer]
    if answer == "yes" and "no" in (coverage.answer, accuracy.answer):
        answer = "partly"
        summary = "The reasons passed their tests, but " + (
            "most recommendations get none."
            if coverage.answer == "no"
            else "the recommender is not shown to beat chance, so they say little about taste."
        )
    elif answer == "partly" and any(check.answer == "yes" for check in truth):
        summary = "The reasons passed one test, and fell short in another."
    return Verdict(by, answer, _HEADLINES[answer], summary, [*truth, coverage, accuracy])


def combined(answers: Sequence[Answer]) -> Answer:
    """Sum up the tests that could be made.

    >>> combined(["yes", UNKNOWN]), combined(["yes", "no"]), combined(["partly", "no"])
    ('yes', 'partly', 'no')
    """
    made = set(answers) - {UNKNOWN}
    if len(made) < 2:
        return next(iter(made), UNKNOWN)
    return "partly" if "yes" in made else "no"


class _Tests:
    def __init__(self, figures: Figures, teacher: str, by: str, maskable: bool) -> None:
        self._figures, self._teacher, self._by, self._maskable = figures, teacher, by, maskable
        self._own = figures.of(by)

    def likeness(self) -> Check:
        about = "likeness", "Are they the recommender's own reasons?"
        if self._teacher not in EXPLAINING:
            why = f"{self._teacher} states no reasons of its own to compare them with."
            return Check(*about, UNKNOWN, why)
        if "aao" in self._own:
            own, chance = self._means("aao")
            said = f"They name {own:.0%} of its own best aspects; a random choice, {chance:.0%}."
            return self._graded(about, "aao", "teacher", said)
        if "ngld" in self._own:
            (same, luck), (own, chance) = self._means("exact_match"), self._means("ngld")
            said = (
                f"{same:.0%} of reasons are exactly its path, against {luck:.0%} of random ones. "
                f"With near misses, the likeness is {own:.2f} against {chance:.2f}, out of 1."
            )
            if (stated := self._figures.mean(self._teacher, "coverage") or 0) < COVERED:
                has = f"{self._teacher} has a path of its own for {stated:.0%} of its items."
                said = f"{has} For those, {said}"
            return self._graded(about, "ngld", "teacher", said)
        why = f"{self._teacher} has no reason of this kind for the items that it recommends."
        return Check(*about, UNKNOWN, why)

    def effects(self) -> list[Check]:
        """A reason that removes many past items at once is judged by DEL alone."""
        if "deletion" not in self._own:
            return [self._masking()]
        own, chance = self._means("deletion")
        said = (
            f"Without the first one to five of them, an item keeps {own:.0%} of its score on "
            f"average; without random ones, {chance:.0%}."
        )
        about = "removal", "Do the past items behind them carry the score?"
        removal = self._graded(about, "deletion", "occlusion", said)
        return [removal] if self._figures.masks_more(self._by) else [self._masking(), removal]

    def _masking(self) -> Check:
        about = "effect", "Does hiding a reason move the recommendation?"
        if not self._maskable:
            why = f"{self._teacher} only gives scores, so nothing can be hidden from it."
            return Check(*about, UNKNOWN, why)
        if "apc" not in self._own:
            why = f"Reasons of this kind cannot be hidden from {self._teacher}."
            none = self._figures.mean("occlusion", "apc") is None
            return Check(*about, UNKNOWN, "There is no bad recommendation to try." if none else why)
        (own, chance), most = self._means("apc"), self._figures.mean("occlusion", "apc") or 0
        if most < LEAST_DEPENDENCE:
            why = (
                f"{self._teacher} hardly depends on any one reason: even the best costs an item "
                f"only {most:.2f} places."
            )
            return Check(*about, UNKNOWN, why)
        said = (
            f"Without its top reason, a bad recommendation falls {own:,.1f} places on average. "
            f"Without a random one it falls {chance:,.1f}, and the ceiling is {most:,.1f}."
        )
        return self._graded(about, "apc", "occlusion", said)

    def _means(self, metric: str) -> tuple[float, float]:
        own, chance = (self._figures.mean(name, metric) or 0 for name in (self._by, "random"))
        return own, chance

    def _graded(self, about: tuple[str, str], metric: str, ceiling: str, said: str) -> Check:
        figures, (own, chance) = self._figures, self._means(metric)
        if few := _too_few(self._own[metric].users):
            return Check(*about, UNKNOWN, few)
        if figures.unbeaten(ceiling, metric, ["random"]):
            why = "Even the ceiling is not clearly better than random here, so this tells nothing."
            return Check(*about, UNKNOWN, f"{said} {why}")
        room = (figures.mean(ceiling, metric) or 0) - chance
        if not room or (room < 0) != (metric in LOWER_IS_BETTER):
            return Check(*about, UNKNOWN, f"{said} The ceiling leaves nothing to reach.")
        share, values = (own - chance) / room, self._own[metric]
        rivals = figures.unbeaten(self._by, metric, REFERENCES)
        guess = self._by == "random" or "random" in rivals
        if guess or share < LITTLE:
            leads = values.lead_interval(figures.of("random")[metric]) or ()
            if any(lead / room >= MUCH for lead in leads):
                why = f"{values.users:,} users are too few to tell: they leave room for a yes."
                return Check(*about, UNKNOWN, f"{said} {why}", share)
        if guess:
            why = f"On {values.users:,} users, that is not clearly better than random."
            return Check(*about, "no", f"{said} {why}", share)
        good = share >= (NEARLY_ALL if rivals else MUCH)
        answer: Answer = "yes" if good else "partly" if share >= LITTLE else "no"
        way = f"That is {share:.0%} of the way from random to the ceiling"
        return Check(*about, answer, f"{said} {way}, {self._beside(metric, rivals)}.", share)

    def _beside(self, metric: str, rivals: Sequence[str]) -> str:
        better = [n for n in rivals if not self._figures.unbeaten(n, metric, [self._by])]
        if not rivals:
            return "and clearly better than every simple rule"
        named = " or ".join(f"“{name}”" for name in better or rivals)
        return f"and {'worse than' if better else 'it does not beat'} the simple rule {named}"


def _too_few(users: int) -> str | None:
    if users >= FEWEST_USERS:
        return None
    counted = "1 user" if users == 1 else f"{users} users"
    return f"Only {counted} could be measured, and a test needs {FEWEST_USERS}."


def _coverage(figures: Figures, by: str) -> Check:
    about, share = (
        ("coverage", "Do the recommendations get a reason?"),
        figures.mean(by, "coverage"),
    )
    if share is None:
        return Check(*about, UNKNOWN, "No recommendation was explained.")
    missing, users = figures.without_reason(by)
    said = "All of them do."
    if missing:
        said = (
            f"{min(share, 0.999):.1%} do, and {missing:,} {'does' if missing == 1 else 'do'} not."
        )
    if users:
        said += f" {users:,} {'user gets' if users == 1 else 'users get'} no reason at all."
    answer: Answer = "yes" if share >= COVERED else "partly" if share >= HALF_COVERED else "no"
    return Check(*about, answer, said)


def _accuracy(figures: Figures, teacher: str) -> Check:
    about = "accuracy", "Is the recommender itself any good?"
    if "ndcg" not in (own := figures.of(teacher)):
        return Check(*about, UNKNOWN, "Nothing was held out to test its lists on.")
    if few := _too_few(own["ndcg"].users):
        return Check(*about, UNKNOWN, few)
    hits, popular, chance = (figures.mean(name, "hr") for name in (teacher, "popularity", CHANCE))
    said = (
        f"For {hits:.0%} of users, its list has an item that they really chose and it never saw. "
        f"The popular list has one for {popular:.0%}, and a random list for {chance:.0%}."
    )
    answer: Answer = "yes"
    if figures.unbeaten(teacher, "ndcg", [CHANCE]):
        answer, said = "no", f"{said} It ranks no better than chance, as far as this sample shows."
    elif teacher == "popularity" or figures.unbeaten(teacher, "ndcg", ["popularity"]):
        answer, said = "partly", f"{said} It clearly beats chance, but not the popular list."
    if is_foreign(teacher):
        said += " This holds only if it was made without the held-out rows."
    return Check(*about, answer, said)
