import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import dense_reference as ref
import rkmflow
from rkmflow import RKM, RVFL, SVC, SVM2K, InputError, MvRKM, Robust, TMvRKM
from rkmflow_weighting.robust import chance_of_right_label, held_out_values


def fuzzy_scores(K, y):
    """One row at a time, from the definition."""
    n, scores = len(y), []
    e = np.array(
        [np.sqrt(K[i, i] - 2 * K[i, y == y[i]].mean() + K[y == y[i]][:, y == y[i]].mean()) for i in range(n)]
    )
    for i in range(n):
        mu = 1 - e[i] / (e[y == y[i]].max() + 1e-4)
        near = [j for j in range(n) if j == i or np.sqrt(K[i, i] + K[j, j] - 2 * K[i, j]) < e.max()]
        nu = (1 - mu) * np.mean(y[near] != y[i])
        scores.append(mu if nu == 0 else 0 if mu <= nu else (1 - nu) / (2 - mu - nu))
    return scores


def test_known_fuzzy_scores():
    weights = RKM(kernel="linear", weighting="intuitionistic_fuzzy").fit(ref.A, ref.Y).weights_
    assert_allclose(weights, [0.5862, 0.7333, 0.9365, 0, 0, 0.9365, 0.7333, 0.5862], atol=1e-4)


@pytest.mark.parametrize(("classes", "n"), [(2, 60), (3, 350)])
def test_fuzzy_scores_match_their_definition(classes, n):
    views, y = ref.blobs(n, classes=classes)
    weights = MvRKM(sigma=3, weighting="intuitionistic_fuzzy").fit(views, y).weights_
    assert_allclose(weights, fuzzy_scores(ref.summed(views, views, 3), y), atol=1e-9)


def test_a_class_with_no_fuzzy_score_keeps_its_memberships():
    X, y = np.random.default_rng(0).normal(size=(100, 1)), np.arange(100) < 8
    X[:8, 0] = [-1.1, -1, -1, -1, 1, 1, 1, 1.1]
    assert not np.any(fuzzy_scores(ref.summed([X], [X], 3), y)[:8])
    fuzzy, informed = (
        RKM(sigma=3, weighting=w).fit(X, y).weights_ for w in ("intuitionistic_fuzzy", "class_informed")
    )
    assert_allclose(fuzzy[:8], informed[:8], atol=1e-12)


@pytest.mark.parametrize("model", [TMvRKM, SVM2K, RVFL, SVC])
def test_balanced_weights_are_the_balanced_class_weights_and_apply_once(model):
    views, y = ref.blobs(classes=3)
    expected = model(class_weight="balanced").fit(views, y).decision_function(views)
    for class_weight in (None, "balanced"):
        fitted = model(weighting="class_balanced", class_weight=class_weight).fit(views, y)
        assert_allclose(np.bincount(y, fitted.weights_), len(y) / 3)
        assert_allclose(fitted.decision_function(views), expected, atol=1e-2)


def test_held_out_values_are_those_of_a_fit_without_the_row():
    [X], y = ref.blobs(20, widths=(3,))
    model = RKM(sigma=2, lam=0.3)
    model.fit_kernel(data := model.read_training(X, y))
    values = held_out_values(model.problem(data), [1e-9, 0.3, 1e9], folds=20)
    rests = [np.arange(20) != i for i in range(20)]
    assert_allclose(values[:, 0], [model.fit(X[r], y[r]).decision_function(X[~r])[0] for r in rests])


@pytest.mark.parametrize("classes", [2, 4])
def test_the_chance_of_a_right_label_is_the_true_posterior(classes):
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(6000, classes))
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    truth = (p.cumsum(axis=1) < random.random((6000, 1))).sum(axis=1)
    labels = (truth + (random.random(6000) < 0.2) * random.integers(1, classes, 6000)) % classes
    own = p[np.arange(6000), labels]
    found = chance_of_right_label(np.diff(logits) if classes == 2 else logits, labels, np.ones(6000))
    assert np.abs(found - 0.8 * own / (0.8 * own + 0.2 * (1 - own) / (classes - 1))).mean() < 0.02


@pytest.mark.parametrize("solver", ["direct", "cg", "nystrom"])
@pytest.mark.parametrize("classes", [2, 3])
def test_robust_weights_find_wrong_labels_and_spare_clean_ones(classes, solver):
    views, y = ref.blobs(200, classes=classes, spread=2)
    model = MvRKM(weighting="robust", solver=solver, n_centres=60)
    assert np.quantile(model.fit(views, y).weights_, 0.05) > 0.9
    flipped = np.arange(200) % 5 == 0
    assert roc_auc_score(flipped, -model.fit(views, (y + flipped) % classes).weights_) > 0.97


@pytest.mark.parametrize("scheme", ["class_informed", "intuitionistic_fuzzy", "class_balanced", "robust"])
@pytest.mark.parametrize(("X", "y"), [([[0.0], [1]], [0, 1]), ([[1.0]] * 6, [0, 0, 0, 1, 1, 2])])
def test_degenerate_data_gets_usable_weights(scheme, X, y):
    assert np.bincount(y, RKM(weighting=scheme).fit(np.array(X), y).weights_).all()


def test_a_bad_parameter_is_named():
    with pytest.raises(InputError, match="folds=1"):
        RKM(weighting=Robust(folds=1)).fit(*ref.blobs())


def test_the_rough_pilot_of_many_rows_gives_nearly_the_same_weights(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    y = (X[:, 0] > 0) ^ (random.random(600) < 0.1)
    exact = rkmflow.RKM(weighting="robust", solver="cg").fit(X, y).weights_
    monkeypatch.setattr("rkmflow_weighting.robust.MANY_ROWS", 100)
    rough = rkmflow.RKM(weighting="robust", solver="cg").fit(X, y).weights_
    assert np.abs(rough - exact).mean() < 0.03 and (rough < 0.5).mean() > 0.05
