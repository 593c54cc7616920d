"""A store's root, which states its format."""

import json

from featurestore.errors import FeatureStoreError
from featurestore.folders import Folder

FORMAT = 2
ROOT_FILE = "featurestore.json"


def check_format(store: Folder) -> int:
    """The store's format, or 0 if there is no store. Raises if this release cannot read it."""
    try:
        found = int(json.loads(store.read(ROOT_FILE))["format"])
    except FileNotFoundError:
        return 0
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
    return max(found, 1)


def create(store: Folder) -> None:
    """Call before writing. It raises an older store's format, so that older releases keep out."""
    if check_format(store) < FORMAT:
        store.replace(ROOT_FILE, json.dumps({"format": FORMAT}).encode())
