"""Slow, obvious twins of the fast paths, written from the papers' forms of the equations."""

from itertools import combinations

import numpy as np

A = np.array([[0.0, 1, 2, 6, 3, 7, 8, 9]]).T
B = np.array([[1.0, 0, 3, 2, 7, 5, 9, 6]]).T
Y = np.array([1, 1, 1, 1, -1, -1, -1, -1])
QUERY = [np.array([[4.0]]), np.array([[3.0]])]


def blobs(n=120, widths=(4, 3), classes=2, seed=0, spread=1.0):
    """Overlapping, uneven classes in several views."""
    random = np.random.default_rng(seed)
    y = random.choice(classes, n, p=np.arange(2, classes + 2) / np.arange(2, classes + 2).sum())
    return [spread * random.normal(size=(classes, d))[y] + random.normal(size=(n, d)) for d in widths], y


def kernel(name, x, z, sigma, degree=3, coef0=1.0):
    difference = x[:, None] - z[None]
    if name == "rbf":
        return np.exp(-(difference**2).sum(-1) / (2 * sigma**2))
    if name == "laplacian":
        return np.exp(-abs(difference).sum(-1) / sigma)
    if name == "chi2":
        total = x[:, None] + z[None]
        return np.exp(-(difference**2 / np.where(total > 0, total, 1)).sum(-1) / sigma)
    return x @ z.T if name == "linear" else (x @ z.T / (2 * sigma**2) + coef0) ** degree


def summed(left, right, sigma=2.0, name="rbf", weights=None):
    weights = weights or [1] * len(left)
    return sum(c * kernel(name, x, z, sigma) for c, x, z in zip(weights, left, right, strict=True))


def bordered(matrix, rhs, total):
    n = len(matrix)
    whole = np.block([[matrix, np.ones((n, 1))], [np.ones((1, n)), np.zeros((1, 1))]])
    solution = np.linalg.solve(whole, np.append(rhs, total))
    return solution[:-1], solution[-1]


def class_informed(K, y, sample_weight, radius="centre"):
    weights = np.empty(len(y))
    for c in np.unique(y):
        own = y == c
        Kc, p = K[np.ix_(own, own)], sample_weight[own] / sample_weight[own].sum()
        distance = np.sqrt(np.maximum(Kc.diagonal() - 2 * Kc @ p + p @ Kc @ p, 0))
        between = np.sqrt(np.maximum(Kc.diagonal()[:, None] + Kc.diagonal() - 2 * Kc, 0))
        weights[own] = 1 - distance / ((distance if radius == "centre" else between).max() + 1e-4)
    return weights


def mvrkm(K, k, y, w, eta, lam, V):
    classes = np.unique(y)
    columns = []
    for c in classes[1:] if len(classes) == 2 else classes:
        a, b = bordered(K / eta + lam * np.diag(1 / w), V * np.where(y == c, 1.0, -1.0), 0)
        columns.append((k @ a / eta + b) / V)
    return columns[0] if len(classes) == 2 else np.column_stack(columns)


def plane(K, k, own, other, w, eta, lam, V, balanced=False):
    push = w[other] / (w[other].sum() if balanced else 1)
    matrix = K[np.ix_(own, own)] / eta + lam * np.diag(1 / w[own])
    h, b = bordered(matrix, V + K[np.ix_(own, other)] @ push / eta, push.sum())
    return ((k[:, own] @ h - k[:, other] @ push) / eta + b) / V, h


def tmvrkm(K, k, y, w, eta, lam, V, balanced=False):
    classes = np.unique(y)
    votes, sums = np.zeros((2, len(k), len(classes)))
    for low, high in combinations(range(len(classes)), 2):
        a, b = y == classes[low], y == classes[high]
        margin = (
            plane(K, k, b, a, w, eta, lam, V, balanced)[0] - plane(K, k, a, b, w, eta, lam, V, balanced)[0]
        )
        votes[:, high] += margin > 0
        votes[:, low] += margin <= 0
        sums[:, high] += margin
        sums[:, low] -= margin
    return margin if len(classes) == 2 else votes + sums / (3 * abs(sums).max(axis=1, keepdims=True))


def decisions(name, views, y, queries, eta=0.5, lam=0.2, sigma=2.0, w=None, informed=False, approximate=None):
    """What the built-in model called ``name`` should decide, with RBF kernels."""
    if name in ("RKM", "CIRKM"):
        views, queries = [np.hstack(views)], [np.hstack(queries)]
    K, k = summed(views, views, sigma), summed(queries, views, sigma)
    if approximate is not None:
        inverse = np.linalg.inv(K[np.ix_(approximate, approximate)])
        K, k = (matrix[:, approximate] @ inverse @ K[approximate] for matrix in (K, k))
    w = np.ones(len(y)) if w is None else w
    if informed or name == "CIRKM":
        w = w * class_informed(K, y, w)
    return (tmvrkm if name == "TMvRKM" else mvrkm)(K, k, y, w, eta, lam, len(views))
