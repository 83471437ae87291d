"""Typed, frozen settings. A misspelt name or a value out of range is an error."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kgxai.errors import UsageError, unknown

T = TypeVar("T")

# A tuple that may also be typed as "25,5,1".
CommaSeparated = Annotated[T, BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)]


# The size of an embedding or a layer. The bound turns a slip of the finger into a message.
Width = Annotated[int, Field(gt=0, le=4096)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The values that tuning tries in place of the defaults, the most promising first.
    search: ClassVar[Mapping[str, tuple[object, ...]]] = {}

    @classmethod
    def parse(cls, values: Mapping[str, object], owner: str) -> Self:
        """Build the settings of `owner` from values, which may be text, and the defaults."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown(f"{owner} setting", name, cls.model_fields)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            cause = (
                "it needs more values" if problem["type"] == "missing" else problem["msg"].lower()
            )
            raise UsageError(
                f"{owner} setting {name}={values[name]!r} is not valid: {cause} "
                f"(the default is {cls.model_fields[name].default!r})"
            ) from None
