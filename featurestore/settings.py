"""The base class of everything that a catalog can set."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from featurestore.errors import suggest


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
