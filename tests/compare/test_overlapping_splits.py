"""Intervals and paired tests on the splits of one dataset, against formulas and by simulation."""

import numpy as np
import pytest
from scipy import stats

from rkmflow.experiments.comparison.overlapping_splits import corrected_t_test, mean_interval, paired_test
from rkmflow.experiments.scores.estimates import Estimate, mean
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.rows.folds import hold_out

ACCURACY = METRICS["accuracy"]


def accuracy(right):
    return mean(np.asarray(right, bool))


def test_without_the_rows_it_is_nadeau_and_bengios_test():
    gaps = np.array([0.03, 0.01, 0.05, 0.02, 0.04])
    t = gaps.mean() / np.sqrt((1 / 5 + 0.25) * gaps.var(ddof=1))
    found = corrected_t_test([Estimate(gap, np.zeros(0), 0) for gap in gaps], 0.2)
    assert found.p == pytest.approx(2 * stats.t.sf(t, 4))
    assert (found.high - found.mean) * t / found.mean == pytest.approx(stats.t.ppf(0.975, 4))


def test_one_split_gives_the_paired_t_test_over_its_rows():
    first, second = np.random.default_rng(0).random((2, 200)) < [[0.9], [0.8]]
    found = paired_test([accuracy(first)], [accuracy(second)], 0.3)
    assert found.p == pytest.approx(stats.ttest_rel(first * 1.0, second * 1.0).pvalue)


def test_splits_that_agree_exactly_prove_nothing():
    perfect, one_wrong = [accuracy(np.ones(50))] * 3, [accuracy(np.arange(50) > 0)] * 3
    assert paired_test(perfect, one_wrong, 0.3).p > 0.1 and paired_test(perfect, perfect, 0.3).p == 1
    low, high = mean_interval(ACCURACY, perfect, 0.3)
    assert 0.9 < low < 0.98 and high == 1


def nearest(X, y, held):
    return accuracy(y[~held][np.abs(X[held, None] - X[~held]).argmin(axis=1)] == y[held])


def test_the_test_keeps_its_level_where_the_ordinary_one_does_not_and_intervals_cover():
    """Two equally good models, on two noise columns, so that the truth is a half for both."""
    random, found = np.random.default_rng(0), []
    for trial in range(400):
        columns, y = random.normal(size=(2, 100)), random.permutation(np.arange(100) % 2)
        masks = [hold_out(y, 0.3, 10 * trial + split) for split in range(10)]
        first, second = ([nearest(X, y, held) for held in masks] for X in columns)
        low, high = mean_interval(ACCURACY, first, 0.3)
        ordinary = stats.ttest_rel([a.value for a in first], [b.value for b in second]).pvalue
        found.append((paired_test(first, second, 0.3).p < 0.05, ordinary < 0.05, low <= 0.5 <= high))
    corrected, ordinary, covered = np.mean(found, axis=0)
    assert 0.005 < corrected < 0.07 and ordinary > 0.2 and 0.93 < covered < 0.995


def test_splits_that_each_test_one_group_claim_no_more_than_they_show():
    def one_group_each(*scores):
        return [Estimate(score, np.zeros(1), 1) for score in scores]

    assert mean_interval(ACCURACY, one_group_each(0.8, 0.8), 0.3) is None
    assert paired_test(one_group_each(0.8, 0.8), one_group_each(0.7, 0.7), 0.3) is None
    assert mean_interval(ACCURACY, one_group_each(0.6, 0.8), 0.3) == (0, 1)
