"""The peers' side of each benchmark, each set up as well as we know how."""

from itertools import product as grid

import numpy as np
from threadpoolctl import threadpool_limits

import workloads
from harness import timed


def _gammas(views, sigma):
    return [1 / view.var(axis=0).sum() if sigma == "scale" else 0.5 / sigma**2 for view in views]


def _summed_kernel(views, sigma, dtype=np.float64):
    from sklearn.metrics.pairwise import rbf_kernel

    total = None
    for view, gamma in zip(views, _gammas(views, sigma), strict=True):
        term = rbf_kernel(view.astype(dtype, copy=False), gamma=gamma)
        total = term if total is None else np.add(total, term, out=total)
    return total


def _targets(y):
    return np.where(y[:, None] == ([1] if y.max() == 1 else np.arange(y.max() + 1)), 1.0, -1.0)


def _quality(K, alpha, y):
    values, targets = K @ alpha, _targets(y)
    predicted = values[:, 0] > 0 if values.shape[1] == 1 else values.argmax(axis=1)
    residuals = np.linalg.norm(targets - values - alpha, axis=0) / np.linalg.norm(targets, axis=0)
    return {"train_accuracy": np.mean(predicted[::10] == y[::10]), "residual": residuals.max()}


def kernel_ridge(data, sigma, repeats=1, blas_threads=None):
    from sklearn.kernel_ridge import KernelRidge

    views, y = workloads.load(data)

    def work():
        K = _summed_kernel(views, sigma)
        with threadpool_limits(blas_threads):
            return K, KernelRidge(alpha=1, kernel="precomputed").fit(K, _targets(y))

    (K, model), seconds = timed(work, repeats)
    return {"seconds": seconds} | _quality(K, model.dual_coef_, y)


def himalaya(data, sigma):
    """In float32 at tol 1e-4, its quick setting."""
    from himalaya.kernel_ridge import KernelRidge

    views, y = workloads.load(data)
    model = KernelRidge(
        1, "precomputed", solver="conjugate_gradient", solver_params={"tol": 1e-4, "max_iter": 1000}
    )
    _, seconds = timed(
        lambda: model.fit(_summed_kernel(views, sigma, np.float32), _targets(y).astype(np.float32))
    )
    return {"seconds": seconds} | _quality(_summed_kernel(views, sigma), model.dual_coef_.astype(float), y)


def svc(data, repeats=3):
    """On the joined views, with a cache that holds the whole kernel."""
    from sklearn.svm import SVC

    train, y, test, truth = workloads.split(*workloads.load(data))
    predicted, seconds = timed(
        lambda: SVC(cache_size=4000).fit(np.hstack(train), y).predict(np.hstack(test)), repeats
    )
    return {"seconds": seconds, "accuracy": np.mean(predicted == truth)}


def keops(n, width):
    """In float64, after its compilation."""
    from pykeops.numpy import LazyTensor

    [X], y = workloads.synthetic(n, [width])
    X, v = X / np.sqrt(2 * width), (y - 0.5)[:, None]

    def work(rows):
        return (-LazyTensor(X[:rows, None]).sqdist(LazyTensor(X[None, :rows]))).exp() @ v[:rows]

    work(100)
    return {"seconds": timed(lambda: work(n))[1]}


def nystroem(folder, rows, n_centres):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline

    X, y = (np.array(np.load(f"{folder}/{name}.npy", mmap_mode="r")[:rows]) for name in ("view0", "y"))
    features = Nystroem(gamma=_gammas([X], "scale")[0], n_components=n_centres, random_state=0)
    model, seconds = timed(lambda: make_pipeline(features, RidgeClassifier(copy_X=False)).fit(X, y))
    [test], truth = workloads.synthetic(50_000, [20])
    return {"seconds": seconds, "accuracy": model.score(test, truth)}


def dense_paper_search():
    """TMvRKM refitted with plain NumPy at each of the papers' 1,331 points, on five folds."""
    from sklearn.metrics.pairwise import rbf_kernel

    views, y, folds = workloads.aus()

    def plane(K, k, own, eta, lam):
        ones = np.ones((own.sum(), 1))
        matrix = np.block(
            [[K[own][:, own] / eta + lam * np.eye(len(ones)), ones], [ones.T, np.zeros((1, 1))]]
        )
        solution = np.linalg.solve(matrix, np.append(2 + K[own][:, ~own].sum(axis=1) / eta, (~own).sum()))
        return (k[:, own] @ solution[:-1] - k[:, ~own].sum(axis=1)) / eta + solution[-1]

    def score(train, test, eta, lam, sigma):
        K, k = (
            sum(rbf_kernel(x[rows], x[train], gamma=0.5 / sigma**2) for x in views) for rows in (train, test)
        )
        positive = y[train] == y.max()
        decision = plane(K, k, positive, eta, lam) - plane(K, k, ~positive, eta, lam)
        return np.mean((decision > 0) == (y[test] == y.max()))

    powers = np.arange(-5.0, 6)
    points = list(grid(10**powers, 10**powers, 2**powers))
    best, seconds = timed(lambda: max(np.mean([score(*fold, *point) for fold in folds]) for point in points))
    return {"seconds": seconds, "best_score": best}


def machine():
    """One core's float64 throughput."""
    with threadpool_limits(1):
        A, x = np.random.default_rng(0).normal(size=(2000, 2000)), -np.linspace(0, 9, 20_000)
        out = np.empty_like(x)
        product = timed(lambda: A @ A, 5)[1]
        exponential = timed(lambda: [np.exp(x, out=out) for _ in range(1000)], 5)[1]
    return {"GFLOP_per_s": 16 / product, "G_exp_per_s": 0.02 / exponential}
