"""A time-frequency feature store for vocalisation research."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featurestore.errors import FeatureStoreError
    from featurestore.store import FeatureStore
    from featurestore.transforms.direct import cwt, stft

__version__ = "0.1.0"
__all__ = ["FeatureStore", "FeatureStoreError", "cwt", "stft"]

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "FeatureStore": "store",
    "FeatureStoreError": "errors",
    "cwt": "transforms.direct",
    "stft": "transforms.direct",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
