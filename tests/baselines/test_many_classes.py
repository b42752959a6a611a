"""With many classes, every baseline stays within its memory budget or is refused."""

import tracemalloc

import numpy as np
import pytest

from rkmflow import ELM, IFRVFL, MVLDM, NFRVFL, RVFL, SVC, SVM2K, BudgetError, MvTPMSVM, MvTSVM


def clusters(n_classes, per_class):
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(n_classes), per_class)
    X = 3 * random.normal(size=(n_classes, 8))[y] + 0.1 * random.normal(size=(len(y), 8))
    return np.hsplit(X / 3, 2), y


def accuracy_and_peak(model, views, y):
    type(model)().fit(*clusters(3, 4))  # imports and compilation are not measured
    tracemalloc.start()
    try:
        accuracy = model.fit(views, y).score(views, y)
        return accuracy, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "n_classes", "megabytes"), [(SVC, 300, 100), (RVFL, 300, 40), (SVM2K, 30, 16)]
)
def test_fitting_and_predicting_stay_within_the_budget(model, n_classes, megabytes):
    accuracy, peak = accuracy_and_peak(model(memory=f"{megabytes}MB"), *clusters(n_classes, 4))
    assert accuracy > 0.5 and peak < megabytes * 1e6


@pytest.mark.parametrize("model", [SVC, SVM2K, MvTSVM, MvTPMSVM, MVLDM])
def test_too_many_pairs_of_classes_are_refused(model):
    with pytest.raises(BudgetError, match="in 1000 classes"):
        model(memory="100MB").fit(*clusters(1000, 3))


@pytest.mark.parametrize("model", [RVFL, ELM, IFRVFL, NFRVFL])
def test_a_network_counts_its_targets(model):
    with pytest.raises(BudgetError, match="600 classes"):
        model(n_hidden=1000, memory="60MB").fit(*clusters(600, 3))
