"""The settings of `build-graph`, and the refusal of those that cannot apply to a source."""

from typing import Annotated, Literal, NoReturn

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, field_validator

from kgxai.core.settings import Settings
from kgxai.data.source import Source
from kgxai.errors import UsageError, unknown
from kgxai.graphs.schema import BUILT_IN, REVERSE_PREFIX

_Metapaths = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v.split(";") if isinstance(v, str) else v)
]
_OneOrTwo = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda v: str(v).split(",") if isinstance(v, str | int | float) else v),
    Field(min_length=1, max_length=2),
]


class BuildSettings(Settings):
    min_rating: float | None = Field(None, description="leave out interactions rated lower")
    core: _OneOrTwo = Field(
        (1,), description="fewest interactions of a user and of an item: `5`, or `10,5`"
    )
    split: Literal["user", "time", "random"] = Field(
        "user", description="hold out rows of each `user`, those after one `time`, or at `random`"
    )
    test: NonNegativeFloat = Field(0.1, description="the test share, or count if 1 or more")
    valid: NonNegativeFloat = Field(0.1, description="the same, for validation")
    order: Literal["time", "rows", "random"] = Field(
        "time", description="what is held out: the latest by `time`, the last `rows`, or `random`"
    )
    resplit: bool = Field(False, description="ignore the split that comes with the data")
    reviews: Literal["auto", "extract", "skip"] = Field(
        "auto", description="`extract` aspects from review text, `skip` it, or extract if possible"
    )
    metapaths: _Metapaths = Field((), description="metapaths to use in place of the derived ones")
    verb: str = Field("", description='the verb in "Because you … X"')

    @field_validator("test", "valid")
    @classmethod
    def _share_or_count(cls, amount: float) -> float:
        if amount > 1 and not amount.is_integer():
            raise ValueError("give a share below 1 or a whole number")
        return amount

    def check_together(self) -> None:
        """Refuse settings that contradict each other, whatever the data."""
        if self.split == "random" and self.order != "random" and "order" in self.model_fields_set:
            _refuse("order", "`split=random` follows no order; remove one of them")
        if self.split == "time" and self.order == "random":
            _refuse("order", "`split=time` is not random; remove one of them")
        shares = [amount for amount in (self.test, self.valid) if amount < 1]
        if self.split != "user" and sum(shares) >= 1:
            raise UsageError(
                f"test={self.test:g} and valid={self.valid:g} leave nothing to train on; "
                "lower them until they add up to less than 1"
            )

    def check_against(self, source: Source) -> None:
        """Refuse settings that ask for what the source lacks, or that its own split overrules."""
        self.check_together()
        rows, file = source.interactions, source.file("interactions")
        if self.min_rating is not None and ("rating" not in rows or rows.rating.isna().all()):
            _refuse("min_rating", f"{file} has no ratings; {_name_it('rating')}")
        if "split" in rows and not self.resplit:
            decided = ["split", "test", *["valid"] * bool((rows.split == "valid").any())]
            for name in self.model_fields_set.intersection(decided):
                _refuse(
                    name,
                    f"the split is given by {file}; remove the setting or the column, "
                    "or add --set resplit=true",
                )
        if self.split == "time" and self.order == "time":
            if "timestamp" not in rows:
                fix = "if its rows are in time order add --set order=rows, or else"
                _refuse("split=time", f"{file} has no times; {fix} {_name_it('timestamp')}")
            if timeless := int(rows.timestamp.isna().sum()):
                _refuse("split=time", f"{timeless:,} rows of {file} have no time; fill them in")
        if self.reviews == "extract":
            require_reviews(source, "reviews=extract")
        self._check_relations(source)

    def _check_relations(self, source: Source) -> None:
        """Find a misspelt relation now. Whether a metapath holds together, only the graph shows."""
        if not self.metapaths:
            return
        names = {relation.name for relation in BUILT_IN}
        if source.triples is not None:
            names |= {r.removeprefix(REVERSE_PREFIX) for r in source.triples.relation.unique()}
        names |= {REVERSE_PREFIX + name for name in names}
        for text in self.metapaths:
            for name in map(str.strip, text.split(",") if "," in text else ()):
                if name not in names:
                    raise unknown("relation", name, names)


def require_reviews(source: Source, setting: str) -> None:
    """Refuse a setting of the extractor where it has nothing to do."""
    if source.aspects is not None:
        _refuse(setting, f"{source.file('aspects')} gives the aspects; remove it or the setting")
    if source.reviews is None:
        _refuse(setting, f"{source.description} has no review text; remove the setting")


def _name_it(column: str) -> str:
    return f"name their column with --column {column}=NAME, or remove the setting"


def _refuse(setting: str, cause_and_fix: str) -> NoReturn:
    raise UsageError(f"the setting `{setting}` cannot apply, as {cause_and_fix}")
