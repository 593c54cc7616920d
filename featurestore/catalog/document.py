"""Parses a catalog's YAML, keeping every value as the text that was typed."""

from itertools import count
from pathlib import Path
from typing import Any

import yaml

from featurestore.errors import FeatureStoreError

LARGEST = 256_000
MOST_VALUES = 100_000


def read_document(path: Path) -> Any:
    """Nested dicts, lists, text and None. YAML's own types would turn 0575 into 381."""
    if not path.is_file():
        raise FeatureStoreError(
            f"there is no catalog {path}. Write one with `featurestore init AUDIO_DIR`, "
            "or name yours with --catalog."
        )
    if path.stat().st_size > LARGEST:
        raise FeatureStoreError(f"{path.name} is over 256 kB, the limit for a catalog. Split it.")
    seen = count(1)

    def refuse(mark: Any, problem: str) -> FeatureStoreError:
        return FeatureStoreError(f"{path.name} line {mark.line + 1}: {problem}")

    def plain(node: yaml.Node) -> Any:
        if next(seen) > MOST_VALUES:
            raise refuse(
                node.start_mark, f"aliases expand past the limit of {MOST_VALUES:,} values."
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise refuse(key.start_mark, "a key must be a plain name.")
            if key.value in own:
                raise refuse(key.start_mark, f'"{key.value}" is given twice. Remove or rename one.')
            if not key.tag.endswith(":merge"):
                own[key.value] = plain(value)
                continue
            for base in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(base, yaml.MappingNode):
                    raise refuse(key.start_mark, "<< merges only mappings.")
                merged |= plain(base)
        return merged | own

    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
        return plain(root) if root else None
    except yaml.MarkedYAMLError as error:
        hint = "Indent with spaces, and put patterns and Windows paths in single quotes."
        raise refuse(error.problem_mark, f"{error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise FeatureStoreError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise FeatureStoreError(f"{path.name} is nested too deeply, or refers to itself.") from None
