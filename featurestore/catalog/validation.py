"""Validates one part of a catalog, and words a fault as one line."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from featurestore.errors import FeatureStoreError

Model = TypeVar("Model", bound=BaseModel)
NAME = re.compile(r"[^\W_]([\w.=+ -]{0,98}[\w=+-])?")


def validated(model: type[Model], given: Any, where: str = "") -> Model:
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
