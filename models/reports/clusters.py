"""A t-SNE picture of embeddings, by label and by cohort."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

if TYPE_CHECKING:
    import xarray as xr

MOST_POINTS = 800
MARKERS = "o^sDvP*X"


def cluster_figure(embeddings: "xr.Dataset") -> Figure | None:
    """None if there are too few distinct embeddings to map."""
    from sklearn.manifold import TSNE

    count = embeddings.sizes["segment"]
    shown = embeddings.isel(segment=np.random.default_rng(0).permutation(count)[:MOST_POINTS])
    values = shown["embedding"].to_numpy()
    if len(np.unique(values, axis=0)) < 5:
        return None
    perplexity = min(30, (len(values) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(values)
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("label", "cohort"), strict=True):
        groups = shown[column].to_numpy()
        names = sorted(set(groups))
        dots = [
            axes.scatter(*points[groups == name].T, s=14, marker=marker, alpha=0.7, linewidths=0)
            for name, marker in zip(names, cycle(MARKERS))
        ]
        axes.set(title=f"By {column}", xticks=[], yticks=[])
        if len(names) <= 12:
            axes.legend(dots, [name or "unlabelled" for name in names], markerscale=1.6)
    return figure
