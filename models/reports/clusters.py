"""A t-SNE picture of embeddings, by label and by cohort."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from featurestore.plots.style import figure
from models.reports.page import data_uri

if TYPE_CHECKING:
    import xarray as xr

MOST_POINTS = 800
MARKERS = "o^sDvP*X"


def cluster_figure(embeddings: "xr.Dataset") -> str | None:
    """None if there are too few distinct embeddings to map."""
    from sklearn.manifold import TSNE

    count = embeddings.sizes["segment"]
    shown = embeddings.isel(segment=np.random.default_rng(0).permutation(count)[:MOST_POINTS])
    values = shown["embedding"].to_numpy()
    if len(np.unique(values, axis=0)) < 5:
        return None
    perplexity = min(30, (len(values) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(values)
    with figure(9.2, 4.2) as picture:
        for panel, column in zip(picture.subplots(1, 2), ("label", "cohort"), strict=True):
            groups = shown[column].to_numpy()
            names = sorted(set(groups))
            dots = [
                panel.scatter(
                    *points[groups == name].T, s=14, marker=marker, alpha=0.7, linewidths=0
                )
                for name, marker in zip(names, cycle(MARKERS))
            ]
            panel.set(title=f"By {column}", xticks=[], yticks=[])
            if len(names) <= 12:
                labels = [name or "unlabelled" for name in names]
                panel.legend(dots, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4)
        return data_uri(picture)
