"""The JSON Schema from which editors complete a catalog."""

import ast
import inspect
import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from featurestore.catalog.catalog import Outline
from featurestore.catalog.dataset import Dataset
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError
from featurestore.outputs import Output
from featurestore.settings import Settings
from featurestore.transforms import KINDS

SCHEMA_FILE = "data_catalog.schema.json"
SCHEMA = Output("featurestore's schema", rb'(?s)\{.*"title": "featurestore catalog"')


class _Described(GenerateJsonSchema):
    """Adds each field's docstring. Pydantic would parse them at the start of every command."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        for owner in reversed(model.__mro__[: model.__mro__.index(Settings)]):
            source: Any = ast.parse(inspect.getsource(owner))
            for pair in pairwise(source.body[0].body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if (
                        field := model.model_fields.get(name)
                    ):
                        own = described["properties"].get(field.alias or name, {})
                        own["description"] = inspect.cleandoc(text)
        return described


def write_schema(catalog: Path | str) -> None:
    """Save the schema beside a catalog, whose first line points editors to it.

    It only helps an editor, so another file of its name is left as it is, and stops nothing.
    """
    with (
        suppress(FeatureStoreError),
        SCHEMA.writing(Path(catalog).with_name(SCHEMA_FILE)) as staged,
    ):
        staged.write_bytes(json.dumps(json_schema(), indent=1).encode() + b"\n")


def json_schema() -> dict[str, Any]:
    models: list[type[Settings]] = [Dataset, Experiment, *KINDS.values()]
    references, shared = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_Described
    )
    for kind in KINDS.values():
        definition = shared["$defs"][kind.__name__]
        definition["required"] = sorted({"kind", *definition.get("required", ())})
        for key, one in definition["properties"].items():
            if key != "kind":
                grid = {"anyOf": [one, {"type": "array", "items": one}]}
                definition["properties"][key] = grid | {"description": one.get("description", "")}

    schema: dict[str, Any] = (
        Outline.model_json_schema(schema_generator=_Described)
        | shared
        | {"title": "featurestore catalog"}
    )
    sections = {"datasets": models[:1], "experiments": models[1:2], "features": models[2:]}
    for section, allowed in sections.items():
        schema["properties"][section] = {
            "description": schema["properties"][section]["description"],
            "type": "object",
            "additionalProperties": {"anyOf": [references[each, "validation"] for each in allowed]},
        }
    own = {"required": ["kind"], "properties": {"kind": {"type": "string", "pattern": ":"}}}
    schema["properties"]["features"]["additionalProperties"]["anyOf"].append(own)
    return _numbers_as_text(schema)


def _numbers_as_text(node: Any) -> Any:
    """An editor reads `positive: 1` as a number, which the catalog takes as the text "1"."""
    if isinstance(node, list):
        return [_numbers_as_text(item) for item in node]
    if not isinstance(node, dict):
        return node
    widened = {key: _numbers_as_text(value) for key, value in node.items()}
    if node.get("type") == "string" and not {"enum", "const"} & node.keys():
        widened["type"] = ["string", "number", "boolean"]
    return widened
