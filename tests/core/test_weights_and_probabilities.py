import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import dense_reference as ref
from rkmflow import RKM, InputError, MvRKM, RKMSearchCV, TMvRKM


@pytest.mark.parametrize("seed", range(4))
def test_learned_weights_switch_off_noise(seed):
    views, y = ref.blobs(300, widths=(10, 6), classes=2 + seed % 2, seed=seed, spread=0.6)
    noise = [np.random.default_rng(seed + d).normal(size=(300, d)) for d in (5, 50, 500)]
    weights = TMvRKM(view_weights="auto").fit([*views, *noise, np.ones((300, 1))], y).view_weights_
    assert min(weights[:2]) > 0.5 and max(weights[2:]) < 0.1


def test_learned_weights_stay_equal_without_evidence():
    views, _ = ref.blobs(100)
    assert MvRKM(view_weights="auto").fit(views, np.arange(100) % 2).view_weights_ == [1, 1]


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0}])
def test_class_weight_is_a_sample_weight(class_weight):
    views, y = ref.blobs(classes=3)
    expected = MvRKM(sigma=2).fit(views, y, compute_sample_weight(class_weight, y)).decision_function(views)
    assert_allclose(
        MvRKM(sigma=2, class_weight=class_weight).fit(views, y).decision_function(views), expected
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
def test_probabilities_are_calibrated_even_when_the_model_overfits(model, classes):
    views, y = ref.blobs(2500, classes=classes, spread=0.6)
    fitted = model(probability=True, lam=0.02).fit([view[:500] for view in views], y[:500])
    p, y = fitted.predict_proba([view[500:] for view in views]), y[500:]
    assert_allclose(p.sum(axis=1), 1)
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == y), abs=0.05)
    assert log_loss(y, p) < 0.95 * np.log(classes)


def test_probabilities_are_optional_and_survive_a_one_row_class():
    views, y = ref.blobs()
    assert not hasattr(MvRKM().fit(views, y), "predict_proba")
    y[0] = 5
    p = MvRKM(probability=True).fit(views, y).predict_proba(views)
    assert p.shape == (120, 3) and log_loss(y, p) < 0.4


def test_calibration_keeps_a_searchs_groups_apart():
    # Near copies of 60 rows with random labels: easy within a group, and hopeless on a new one.
    random, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    X = random.normal(size=(60, 8))[groups] + 0.01 * random.normal(size=(300, 8))
    y, new = random.integers(0, 2, 60)[groups], random.normal(size=(200, 8))
    search = RKMSearchCV(RKM(probability=True), {"lam": [0.01]})
    assert search.fit(X, y).predict_proba(new).max(axis=1).mean() > 0.8
    assert search.fit(X, y, np.arange(300) > 0, groups=groups).predict_proba(new).max(axis=1).mean() < 0.62
    with pytest.raises(InputError, match="each class in more than one group"):
        search.set_params(cv=[(np.arange(200), np.arange(200, 300))]).fit(X, y, groups=y)
