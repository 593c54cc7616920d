"""A model's embeddings, as a dataset that xarray opens."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import xarray as xr

COORDINATES = ("dataset", "recording", "subject", "cohort", "label", "split")


def labelled_embeddings(values: np.ndarray, rows: pd.DataFrame) -> "xr.Dataset":
    """`embedding` (segment, dimension), with each segment's recording, subject and so on."""
    import xarray as xr

    coords = {
        name: ("segment", rows[name].to_numpy(object, na_value=""))
        for name in COORDINATES
        if name in rows
    }
    coords["start"] = ("segment", rows["start"].to_numpy(float))
    dataset = xr.Dataset({"embedding": (("segment", "dimension"), values)}, coords)
    dataset["start"].attrs["units"] = "s"
    return dataset


def save_embeddings(dataset: "xr.Dataset", path: Path) -> None:
    # Format 2 has the consolidated metadata that xarray looks for, so it opens without a warning.
    dataset.to_zarr(path, mode="w", zarr_format=2)
