"""A time-frequency feature store for vocalisation research."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featurestore.errors import FeatureStoreError
    from featurestore.store import FeatureStore
    from featurestore.transforms.direct import calls, cwt, mel, stft
    from featurestore.transforms.own import Framewise

__version__ = "0.2.0"
__all__ = ["FeatureStore", "FeatureStoreError", "Framewise", "calls", "cwt", "mel", "stft"]

# Imported on first use, as are the modules, so that the command line starts quickly.
_HOMES = {
    "FeatureStore": "store",
    "FeatureStoreError": "errors",
    "calls": "transforms.direct",
    "cwt": "transforms.direct",
    "Framewise": "transforms.own",
    "mel": "transforms.direct",
    "stft": "transforms.direct",
    "source_hash": "parallel",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
