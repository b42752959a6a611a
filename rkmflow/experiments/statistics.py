"""Tests that compare models over several datasets, as set out by Demsar (JMLR 7, 2006).

``scores`` has one row per dataset and one column per model, and higher is better.
"""

from dataclasses import dataclass
from itertools import combinations
from math import factorial, inf, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

_DIGITS = 10
"""Means of equal accuracies can differ in the last bit, and must still tie."""


@dataclass(frozen=True)
class Friedman:
    """Friedman's statistic and its less conservative form by Iman and Davenport."""

    chi2: float
    chi2_p: float
    f: float
    f_p: float


@dataclass(frozen=True)
class Pair:
    """Two columns. Wins are the first's, and ``p`` is from Wilcoxon's two-sided signed-rank test."""

    first: int
    second: int
    wins: int
    ties: int
    losses: int
    mean_difference: float
    p: float
    holm_p: float


def average_ranks(scores: ArrayLike) -> np.ndarray:
    """Each model's mean rank. The best is 1, and models that tie share the mean of their places."""
    return stats.rankdata(-np.round(np.asarray(scores, float), _DIGITS), axis=1).mean(axis=0)


def friedman(ranks: ArrayLike, n_datasets: int) -> Friedman:
    """Friedman's test, from average ranks. As in the papers ties are not corrected, which is conservative."""
    ranks = np.asarray(ranks, float)
    n = n_datasets
    k = len(ranks)
    chi2 = max(float(12 * n / (k * (k + 1)) * (ranks @ ranks - k * (k + 1) ** 2 / 4)), 0.0)
    if (room := n * (k - 1) - chi2) > 1e-9:
        f = (n - 1) * chi2 / room
        f_p = float(stats.f.sf(f, k - 1, (k - 1) * (n - 1)))
    else:  # every dataset gives the same order: F is infinite, but the chance of that is not zero
        f = inf
        f_p = 1 / factorial(k) ** (n - 1)
    return Friedman(chi2, float(stats.chi2.sf(chi2, k - 1)), f, f_p)


def critical_difference(n_models: int, n_datasets: int, alpha: float = 0.05) -> float:
    """Nemenyi's test: two average ranks differ significantly when they are further apart than this."""
    q = stats.studentized_range.ppf(1 - alpha, n_models, inf) / sqrt(2)
    return float(q * sqrt(n_models * (n_models + 1) / (6 * n_datasets)))


def cliques(ranks: ArrayLike, difference: float) -> list[tuple[float, float]]:
    """The first and last rank of each largest group of models that Nemenyi's test cannot tell apart."""
    ordered = np.sort(np.asarray(ranks, float))
    ends = np.searchsorted(ordered, ordered + difference, side="right") - 1
    return [
        (float(ordered[start]), float(ordered[end]))
        for start, end in enumerate(ends)
        if end > start and (start == 0 or end > ends[start - 1])
    ]


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment, which bounds the chance of any false finding among the tests."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def pairwise(scores: ArrayLike, higher_is_better: bool = True) -> list[Pair]:
    """Every pair of models. Datasets on which a pair ties are left out of its Wilcoxon test."""
    scores = np.asarray(scores, float)
    pairs = list(combinations(range(scores.shape[1]), 2))
    gaps = [np.round(scores[:, a] - scores[:, b], _DIGITS) for a, b in pairs]
    p = [float(stats.wilcoxon(gap[gap != 0]).pvalue) if gap.any() else 1.0 for gap in gaps]
    found = []
    for pair, gap, raw, adjusted in zip(pairs, gaps, p, holm(p).tolist(), strict=True):
        lead = gap if higher_is_better else -gap
        wins = int(sum(lead > 0))
        ties = int(sum(lead == 0))
        losses = int(sum(lead < 0))
        found.append(Pair(*pair, wins, ties, losses, float(gap.mean()), raw, adjusted))
    return found
