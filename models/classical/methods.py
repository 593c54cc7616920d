"""The methods: how scikit-learn fits each, and how its fitted arrays give answers.

A saved model is those arrays alone, so it holds no code and outlives scikit-learn's releases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

Arrays = dict[str, np.ndarray]
TREES = 200


@dataclass(frozen=True)
class Method:
    """`fit(x, labels, setting, seed)` weights the classes equally, whatever their sizes.

    For regression, `labels` are numbers with a mean of 0 and a deviation of 1, and
    `probabilities` gives one column of estimates.
    """

    fit: Callable[[np.ndarray, np.ndarray, Any, int], Arrays]
    probabilities: Callable[[Arrays, np.ndarray], np.ndarray]
    setting: str
    """The name of the one setting that is chosen on validation subjects."""
    choices: Sequence[float]
    """The best UAR or MAE wins, and of equal ones the lowest log loss or the first."""
    most_segments: int
    """Keeps time and memory in bounds."""


def _fit_svm(x: np.ndarray, labels: np.ndarray, c: float, seed: int) -> Arrays:
    """One machine for each class against the rest. Two classes need only one."""
    classes = np.unique(labels)
    duals, intercepts = np.zeros((len(x), len(classes))), np.zeros(len(classes))
    for label in classes[1:] if len(classes) == 2 else classes:
        machine = SVC(C=c, gamma="auto", class_weight="balanced").fit(x, labels == label)
        duals[machine.support_, label] = machine.dual_coef_[0]
        intercepts[label] = machine.intercept_[0]
    if len(classes) == 2:
        duals[:, 0], intercepts[0] = -duals[:, 1], -intercepts[1]
    support = duals.any(axis=1)
    return {"points": x[support], "duals": duals[support], "intercepts": intercepts}


def _svm(model: Arrays, x: np.ndarray) -> np.ndarray:
    return softmax(_margins(model, x), axis=1)


def _fit_svr(x: np.ndarray, numbers: np.ndarray, c: float, seed: int) -> Arrays:
    machine = SVR(C=c, gamma="auto").fit(x, numbers)
    points, duals = machine.support_vectors_, machine.dual_coef_.T
    return {"points": points, "duals": duals, "intercepts": machine.intercept_}


def _margins(model: Arrays, x: np.ndarray) -> np.ndarray:
    # Numbers that are all alike leave no support vector.
    near = rbf_kernel(x, model["points"]) if len(model["points"]) else np.empty((len(x), 0))
    return near @ model["duals"] + model["intercepts"]


def _fit_logistic(x: np.ndarray, labels: np.ndarray, c: float, seed: int) -> Arrays:
    fitted = LogisticRegression(alpha=1 / c, class_weight="balanced", max_iter=2000).fit(x, labels)
    weights = np.column_stack([fitted.coef_, fitted.intercept_])
    return {"weights": np.pad(weights, ((1, 0), (0, 0))) if len(weights) == 1 else weights}


def _logistic(model: Arrays, x: np.ndarray) -> np.ndarray:
    return softmax(_linear(model, x), axis=1)


def _fit_ridge(x: np.ndarray, numbers: np.ndarray, alpha: float, seed: int) -> Arrays:
    fitted = Ridge(alpha).fit(x, numbers)
    return {"weights": np.append(fitted.coef_, fitted.intercept_)[None]}


def _linear(model: Arrays, x: np.ndarray) -> np.ndarray:
    return x @ model["weights"][:, :-1].T + model["weights"][:, -1]


def _fit_bayes(x: np.ndarray, labels: np.ndarray, smoothing: float, seed: int) -> Arrays:
    # scikit-learn's own smoothing is relative to the largest variance, which may be zero.
    fitted = GaussianNB(var_smoothing=0).fit(x, labels)
    return {"means": fitted.theta_, "variances": fitted.var_ + smoothing}


def _bayes(model: Arrays, x: np.ndarray) -> np.ndarray:
    distances = (x[:, None] - model["means"]) ** 2 / model["variances"]
    return softmax(-0.5 * (distances + np.log(model["variances"])).sum(axis=2), axis=1)


def _fit_neighbours(x: np.ndarray, labels: np.ndarray, k: int, seed: int) -> Arrays:
    sizes = np.bincount(labels)
    votes = np.eye(len(sizes))[labels] / sizes
    return {"points": x, "votes": votes, "k": np.array([min(k, sizes.min())])}


def _neighbours(model: Arrays, x: np.ndarray) -> np.ndarray:
    votes = _neighbours_mean(model, x)
    return votes / votes.sum(axis=1, keepdims=True)


def _fit_neighbours_mean(x: np.ndarray, numbers: np.ndarray, k: int, seed: int) -> Arrays:
    return {"points": x, "votes": numbers[:, None], "k": np.array([min(k, len(x))])}


def _neighbours_mean(model: Arrays, x: np.ndarray) -> np.ndarray:
    # Unlike the brute-force search, a tree breaks ties alike whatever else is in the query.
    search = NearestNeighbors(n_neighbors=int(model["k"][0]), algorithm="ball_tree")
    nearest = search.fit(model["points"]).kneighbors(x, return_distance=False)
    return model["votes"][nearest].mean(axis=1)


def _fit_tree(x: np.ndarray, labels: np.ndarray, depth: int, seed: int) -> Arrays:
    tree = DecisionTreeClassifier(max_depth=depth, class_weight="balanced", random_state=seed)
    return _nodes([tree.fit(x, labels).tree_])


def _fit_forest(x: np.ndarray, labels: np.ndarray, leaf: int, seed: int) -> Arrays:
    forest = RandomForestClassifier(
        TREES, min_samples_leaf=leaf, class_weight="balanced", random_state=seed
    )
    return _nodes([tree.tree_ for tree in forest.fit(x, labels).estimators_])


def _fit_regression_tree(x: np.ndarray, numbers: np.ndarray, depth: int, seed: int) -> Arrays:
    return _nodes([DecisionTreeRegressor(max_depth=depth, random_state=seed).fit(x, numbers).tree_])


def _fit_regression_forest(x: np.ndarray, numbers: np.ndarray, leaf: int, seed: int) -> Arrays:
    # As the classifier does. Trying every column at each split takes ten times as long.
    forest = RandomForestRegressor(
        TREES, min_samples_leaf=leaf, max_features="sqrt", random_state=seed
    )
    return _nodes([tree.tree_ for tree in forest.fit(x, numbers).estimators_])


def _nodes(trees: Sequence[Any]) -> Arrays:
    """All trees' nodes in one list. A leaf's column is negative."""
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    return {
        "roots": roots,
        "children": np.concatenate([c + root for c, root in zip(children, roots, strict=True)]),
        "columns": np.concatenate([tree.feature for tree in trees]),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "shares": np.concatenate([tree.value[:, 0] for tree in trees]),
    }


def _trees(model: Arrays, x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float32)  # The precision in which scikit-learn places its thresholds.
    nodes = np.tile(model["roots"], (len(x), 1))
    while (inner := model["columns"][nodes] >= 0).any():
        at = nodes[inner]
        right = x[inner.nonzero()[0], model["columns"][at]] > model["thresholds"][at]
        nodes[inner] = model["children"][at, right.astype(int)]
    return model["shares"][nodes].mean(axis=1)


METHODS = {
    "svm": Method(_fit_svm, _svm, "C", (0.1, 1.0, 10.0), 10_000),
    "logistic_regression": Method(_fit_logistic, _logistic, "C", (0.001, 0.03, 1.0), 200_000),
    "naive_bayes": Method(_fit_bayes, _bayes, "added variance", (1.0, 0.1, 0.001), 200_000),
    "random_forest": Method(_fit_forest, _trees, "segments in a leaf", (20, 3), 30_000),
    "knn": Method(_fit_neighbours, _neighbours, "k", (101, 25, 5), 20_000),
    "decision_tree": Method(_fit_tree, _trees, "depth", (3, 6, 12), 200_000),
}
REGRESSIONS = {
    "svm": replace(METHODS["svm"], fit=_fit_svr, probabilities=_margins),
    "ridge": Method(_fit_ridge, _linear, "alpha", (30_000, 1000, 30, 1), 200_000),
    "random_forest": replace(METHODS["random_forest"], fit=_fit_regression_forest),
    "knn": replace(METHODS["knn"], fit=_fit_neighbours_mean, probabilities=_neighbours_mean),
    "decision_tree": replace(METHODS["decision_tree"], fit=_fit_regression_tree),
}
BY_TASK = {"classification": METHODS, "regression": REGRESSIONS}
