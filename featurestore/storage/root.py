"""A store's root, which states its format."""

import json

from featurestore.errors import FeatureStoreError
from featurestore.folders import Folder

FORMAT = 1
ROOT_FILE = "featurestore.json"


def check_format(store: Folder) -> bool:
    """Whether the store exists. Raises if this release cannot read it."""
    try:
        found = int(json.loads(store.read(ROOT_FILE))["format"])
    except FileNotFoundError:
        return False
    except NotADirectoryError:
        raise FeatureStoreError(f"store: {store.root} is a file. Name a folder.") from None
    except FeatureStoreError:
        raise
    except (ValueError, KeyError, TypeError):
        raise FeatureStoreError(
            f"{store.address(ROOT_FILE)} is damaged: it must state the store's format, "
            f'as in {{"format": {FORMAT}}}.'
        ) from None
    if found > FORMAT:
        raise FeatureStoreError(
            f"{store.root} has store format {found}, which is newer than this release's "
            f"{FORMAT}. Upgrade featurestore."
        )
    return True


def create(store: Folder) -> None:
    if not check_format(store):
        store.replace(ROOT_FILE, json.dumps({"format": FORMAT}).encode())
