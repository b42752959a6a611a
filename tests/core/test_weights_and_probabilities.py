from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    fbeta_score,
    log_loss,
    matthews_corrcoef,
)
from sklearn.utils.class_weight import compute_sample_weight

import dense_reference as ref
from rkmflow import RKM, InputError, MvRKM, RKMSearchCV, TMvRKM, load
from rkmflow.estimator.confidence import held_out
from rkmflow.estimator.confidence.threshold import best_cut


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


def uneven(n, share=0.05, shift=0.5, seed=0):
    random = np.random.default_rng(seed)
    rare = random.random(n) < share
    return random.normal(size=(n, 6)) + shift * rare[:, None], np.where(rare, "churn", "stay")


@pytest.mark.parametrize("seed", range(24))
def test_predictions_decisions_and_probabilities_agree(seed):
    random = np.random.default_rng(seed)
    classes, n = 2 + seed % 3 // 2, random.choice([40, 150])
    y = np.append(
        np.arange(2 * classes) % classes, random.choice(classes, n, p=random.dirichlet([2] * classes))
    )
    X = random.normal(size=(len(y), 4)) + random.choice([0, 0.3, 2]) * y[:, None]
    model = [MvRKM, TMvRKM][seed % 2](
        probability=[True, "auto"][seed // 12], class_weight=random.choice([None, "balanced"])
    ).fit(X, y)
    new = 2 * random.normal(size=(300, 4))
    decisions, p = model.decision_function(new), model.predict_proba(new)
    assert_array_equal(p.argmax(axis=1), model.predict(new))
    if classes == 2:
        assert_array_equal(decisions > 0, model.predict(new))
        assert (np.diff(p[np.argsort(decisions), 1]) >= 0).all()
        shares, bias = model.view_shares(new)
        assert_allclose(shares.sum(axis=1) + bias, decisions, atol=1e-8)


@pytest.mark.parametrize("model", [MvRKM, TMvRKM])
def test_class_weights_act_on_probabilities(model):
    X, y = uneven(3000, share=0.15)
    for weights, expected in [
        ({}, 0.15),
        ({"class_weight": "balanced"}, 0.5),
        ({"weighting": "class_balanced"}, 0.5),
    ]:
        p = model(probability=True, **weights).fit(X[:600], y[:600]).predict_proba(X[600:])[:, 0]
        by_row = compute_sample_weight("balanced" if weights else None, y[600:])
        assert np.average(p, weights=by_row) == pytest.approx(expected, abs=0.05)


def test_automatic_probabilities_change_no_decision_and_never_fail():
    X, y = uneven(300, share=0.2)
    expected = TMvRKM().fit(X, y).decision_function(X)
    assert_array_equal(TMvRKM(probability="auto").fit(X, y).decision_function(X), expected)
    model = TMvRKM(probability="auto", threshold="auto")
    assert not hasattr(model.fit(X, y, groups=y), "predict_proba")
    assert not hasattr(model.fit(X[:2], ["a", "b"]), "predict_proba")


def test_calibration_keeps_copies_apart():
    random = np.random.default_rng(0)
    X, y = np.tile(random.normal(size=(80, 8)), (3, 1)), np.tile(random.integers(0, 2, 80), 3)
    for model in (MvRKM, TMvRKM):
        p = model(probability=True, lam=0.01).fit(X, y).predict_proba(random.normal(size=(200, 8)))
        assert p.max(axis=1).mean() < 0.65


def test_many_rows_are_calibrated_on_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(held_out, "FOLDED_ROWS", 100)
    monkeypatch.setattr(TMvRKM, "most_trial_rows", 300)
    views, y = ref.blobs(3000, spread=0.6)
    model = TMvRKM(probability=True).fit([view[:1200] for view in views], y[:1200])
    p = model.predict_proba([view[1200:] for view in views])
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == y[1200:]), abs=0.04)


def test_a_kernel_learned_on_few_wide_rows_does_not_flatter_its_probabilities():
    random = np.random.default_rng(0)
    y, X = random.integers(0, 2, 1250), random.normal(size=(1250, 300))
    X[:, :10] += 0.5 * y[:, None]
    p = MvRKM(kernel="learned", probability="auto").fit(X[:250], y[:250]).predict_proba(X[250:])
    assert p.max(axis=1).mean() == pytest.approx(np.mean(p.argmax(axis=1) == y[250:]), abs=0.05)


def test_a_useless_boundary_on_uneven_classes_is_replaced(tmp_path):
    X, y = uneven(5000)
    plain = MvRKM(lam=10).fit(X[:1000], y[:1000])
    MvRKM(lam=10, probability="auto", threshold="auto").fit(X[:1000], y[:1000]).save(tmp_path / "model.rkm")
    model = load(tmp_path / "model.rkm")
    assert balanced_accuracy_score(y[1000:], plain.predict(X[1000:])) < 0.55
    assert balanced_accuracy_score(y[1000:], model.predict(X[1000:])) > 0.65
    p = model.predict_proba(X[1000:])[:, 0]
    assert model.positive_ == "churn" and "threshold" in model.threshold_note_
    assert p.mean() == pytest.approx(0.05, abs=0.015)
    assert_array_equal(model.predict(X[1000:]) == "churn", p > model.threshold_)
    assert_array_equal(model.predict(X[1000:]) == "stay", model.decision_function(X[1000:]) > 0)


@pytest.mark.parametrize(("share", "shift"), [(0.05, 0), (0.05, 2), (0.4, 0.1)])
def test_the_boundary_stays_on_noise_on_easy_classes_and_on_even_ones(share, shift):
    model = MvRKM(threshold="auto").fit(*uneven(600, share, shift))
    assert model.threshold_ is None and model.decision_offset_ == 0


@pytest.mark.parametrize("positive", ["churn", "stay"])
def test_a_threshold_is_about_the_positive_class(positive):
    X, y = uneven(600, share=0.4)
    model = MvRKM(threshold=0.2, positive=positive, lam=10).fit(X, y)
    p = model.predict_proba(X)[:, model.classes_ == positive].ravel()
    assert_array_equal(model.predict(X) == positive, p > 0.2)
    costly = model.set_params(threshold={"false_positive": 1, "false_negative": 4}).fit(X, y)
    assert costly.threshold_ == pytest.approx(1 / (1 + 4), abs=0.12)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("accuracy", accuracy_score),
        ("balanced_accuracy", balanced_accuracy_score),
        ("f1", f1_score),
        ("f2", partial(fbeta_score, beta=2)),
        ("mcc", matthews_corrcoef),
    ],
)
def test_the_cut_is_the_best_of_all(name, metric):
    random = np.random.default_rng(0)
    positive, weights = random.random(60) < 0.3, random.uniform(0.5, 2, 60)
    scores = np.round(3 * (random.normal(size=60) + positive))
    merits = [metric(positive, scores > cut, sample_weight=weights) for cut in [-99, *np.unique(scores)]]
    found = metric(positive, scores > best_cut(scores, positive, weights, name), sample_weight=weights)
    assert found == pytest.approx(max(merits))


@pytest.mark.parametrize(
    ("options", "classes", "message"),
    [
        ({"threshold": 1.5}, 2, "between 0 and 1"),
        ({"threshold": {"false_negative": 3}}, 2, "costs"),
        ({"threshold": "f1"}, 3, "for two classes"),
        ({"positive": "sick"}, 2, "not among the classes"),
    ],
)
def test_a_bad_threshold_is_refused(options, classes, message):
    with pytest.raises(InputError, match=message):
        MvRKM(**options).fit(*ref.blobs(classes=classes))
