import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from models.classical.methods import METHODS, REGRESSIONS, TREES

BALANCED = {"class_weight": "balanced", "random_state": 3}
PEERS = {
    "logistic_regression": (0.5, LogisticRegression(alpha=2, class_weight="balanced")),
    "naive_bayes": (0, GaussianNB(var_smoothing=0)),
    "knn": (7, KNeighborsClassifier(7)),
    "decision_tree": (6, DecisionTreeClassifier(max_depth=6, **BALANCED)),
    "random_forest": (3, RandomForestClassifier(TREES, min_samples_leaf=3, **BALANCED)),
}

REGRESSORS = {
    "svm": (2.0, SVR(C=2, gamma="auto")),
    "ridge": (30, Ridge(30)),
    "knn": (7, KNeighborsRegressor(7)),
    "decision_tree": (6, DecisionTreeRegressor(max_depth=6, random_state=3)),
    "random_forest": (
        3,
        RandomForestRegressor(TREES, min_samples_leaf=3, max_features="sqrt", random_state=3),
    ),
}


def blobs(sizes, seed=0, apart=1.0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(apart * labels[:, None], 1, (len(labels), 4)), labels


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", PEERS)
def test_saved_arrays_give_scikit_learns_probabilities(name, classes):
    (x, labels), (new, _) = blobs([40] * classes), blobs([30] * classes, seed=1)
    setting, peer = PEERS[name]
    ours = METHODS[name].probabilities(METHODS[name].fit(x, labels, setting, 3), new)
    np.testing.assert_allclose(ours, peer.fit(x, labels).predict_proba(new), atol=1e-9)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_saved_arrays_give_scikit_learns_estimates(name):
    (x, _), (new, _) = blobs([40, 40]), blobs([30, 30], seed=1)
    (setting, peer), method, numbers = REGRESSORS[name], REGRESSIONS[name], x[:, 0] * x[:, 1]
    ours = method.probabilities(method.fit(x, numbers, setting, 3), new)
    np.testing.assert_allclose(ours, peer.fit(x, numbers).predict(new)[:, None], atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svms_log_odds_are_scikit_learns_margins(classes):
    (x, labels), (new, _) = blobs([50, 20, 30][:classes]), blobs([30] * classes, seed=1)
    ours = np.log(METHODS["svm"].probabilities(METHODS["svm"].fit(x, labels, 2.0, 0), new))
    peer = SVC(C=2, gamma="auto", class_weight="balanced")
    first, second = (peer.fit(x, labels == label).decision_function(new) for label in (0, 1))
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0], second - first, atol=0.01)


@pytest.mark.parametrize("name", METHODS)
def test_a_rare_class_is_recalled_like_a_common_one(name):
    method, (new, truth) = METHODS[name], blobs([200, 200], seed=1, apart=1.2)
    arrays = method.fit(*blobs([600, 60], apart=1.2), method.choices[0], 0)
    predicted = method.probabilities(arrays, new).argmax(1)
    assert min((predicted[truth == label] == label).mean() for label in (0, 1)) > 0.7


@pytest.mark.parametrize("name", METHODS)
def test_rows_that_are_all_alike_still_give_probabilities(name):
    method, x = METHODS[name], np.zeros((8, 3))
    probabilities = method.probabilities(method.fit(x, np.arange(8) % 2, method.choices[0], 0), x)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (probabilities == probabilities[0]).all()
