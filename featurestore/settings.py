"""The base class of everything that a catalog can set, and the wording of its faults."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from featurestore.errors import FeatureStoreError, suggest

if TYPE_CHECKING:
    pass

NAME = re.compile(r"[^\W_]([\w.=+ -]{0,98}[\w=+-])?")


class Settings(BaseModel):
    """Frozen settings, in which an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f'unknown key "{key}". {suggest(str(key), known)}')
        return given


def as_tuple(given: Any) -> tuple[Any, ...]:
    """One value, or a list of them, as a tuple."""
    return (
        (given,) if isinstance(given, str | dict) or not isinstance(given, Iterable) else (*given,)
    )


OneOrMore = BeforeValidator(as_tuple, json_schema_input_type=str | float | list[str | float])
Texts = Annotated[tuple[str, ...], OneOrMore]
Where = dict[str, Texts]
"""A filter: every column must match one of its values."""


def validated[Model: BaseModel](model: type[Model], given: Any, where: str = "") -> Model:
    """The settings, or an error that starts with `where` and the key at fault."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        # Of a union's branches, the one that got furthest is the one that the user meant.
        fault = max(error.errors(), key=lambda each: len(each["loc"]))
        # Pydantic names a union's branches in the path, as in `tuple[Count, ...]`.
        keys = [str(key) for key in fault["loc"] if re.fullmatch(r"[\w. ]+", str(key))]
        path = ".".join(filter(None, [where, *keys]))
        if fault["type"] == "value_error":
            problem = fault["msg"].removeprefix("Value error, ")
        elif fault["type"] == "missing":
            problem = "missing. Add it."
        else:
            expected = fault["msg"].replace("Input should be", "expected").partition(", unable")[0]
            expected = re.sub("a valid dictionary.*", "keys and values", expected)
            found = "nothing" if fault["input"] is None else f"{fault['input']!r:.60}"
            problem = f"{expected}, but found {found}."
        raise FeatureStoreError(f"{path}: {problem}" if path else problem) from None


def check_name(name: str, section: str) -> None:
    """Names go into paths, such as a run's folder, so none can lead out of its parent."""
    if not NAME.fullmatch(name):
        raise FeatureStoreError(
            f'{section}: "{name:.60}" cannot be a name. Use up to 100 letters, digits and '
            "_ . - = +, and start with a letter or digit."
        )
