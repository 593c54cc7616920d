"""Expands features whose settings hold lists into one feature for each combination."""

import math
from itertools import product
from typing import Any

from featurestore.catalog.validation import validated
from featurestore.errors import FeatureStoreError, suggest
from featurestore.transforms import KINDS, Feature

MOST_FEATURES = 1000


def expand(definitions: dict[str, dict[str, Any]]) -> dict[str, dict[str, Feature]]:
    """The members of each definition, named like `grid.window=0.01.bins=100`."""
    varied = {
        name: {key: values for key, values in given.items() if isinstance(values, list)}
        for name, given in definitions.items()
    }
    if sum(math.prod(map(len, lists.values())) for lists in varied.values()) > MOST_FEATURES:
        raise FeatureStoreError(
            f"features: the grids expand past the limit of {MOST_FEATURES:,} features. "
            "Shorten their lists."
        )
    grids: dict[str, dict[str, Feature]] = {}
    for name, lists in varied.items():
        if empty := [key for key, values in lists.items() if not values]:
            raise FeatureStoreError(f"features.{name}.{empty[0]}: the list is empty. Fill it.")
        grids[name] = {}
        for values in product(*lists.values()):
            chosen = dict(zip(lists, values, strict=True))
            member = name + "".join(f".{key}={value}" for key, value in chosen.items())
            grids[name][member] = feature_from(definitions[name] | chosen, f"features.{member}")
    return grids


def feature_from(given: dict[str, Any], where: str) -> Feature:
    kind = given.get("kind")
    if str(kind) not in KINDS:
        problem = f'unknown kind "{kind}"' if kind else "no kind is given"
        raise FeatureStoreError(f"{where}: {problem}. {suggest(str(kind or ''), KINDS)}")
    return validated(KINDS[str(kind)], given, where)
