"""rkmflow's side of each benchmark."""

import contextlib
import time
from pathlib import Path

import numpy as np

import rkmflow
import workloads
from harness import timed


def _cluster(workers):
    if not workers:
        return contextlib.nullcontext()
    from rkmflow.cli.clusters import open_cluster

    return open_cluster(
        {"cluster": {"name": "local", "workers": workers, "threads": 1}, "scratch": None, "memory": "auto"}
    )


def _solves(model):
    return {"iterations": model.n_iter_, "residual": max(report.residual for report in model.reports_)}


def fit(data, workers=0, repeats=3, **params):
    """MvRKM on all rows. The accuracy is on those same rows, to show that the peers fit the same model."""
    views, y = workloads.load(data)
    with _cluster(workers):
        model, seconds = timed(lambda: rkmflow.MvRKM(**params).fit(views, y), repeats)
    accuracy = model.score([view[::10] for view in views], y[::10])
    return {"seconds": seconds, "train_accuracy": accuracy} | _solves(model)


def fit_and_predict(data, model, repeats=3, **params):
    train, y, test, truth = workloads.split(*workloads.load(data))
    model = getattr(rkmflow, model)(**params)
    predicted, seconds = timed(lambda: model.fit(train, y).predict(test), repeats)
    return {"seconds": seconds, "accuracy": np.mean(predicted == truth)} | _solves(model)


def product(n, widths, repeats=5, kernel="rbf"):
    """One float64 product, with no tile kept."""
    views, y = workloads.synthetic(n, widths)
    views = [np.abs(view) for view in views] if kernel == "chi2" else views
    model = rkmflow.MvRKM(kernel=kernel, sigma=float(np.sqrt(widths[0])) if kernel == "rbf" else "scale")
    data = model.read_training(views, y)
    model.fit_kernel(data)
    operator = model.problem(data).kernel
    operator @ (y - 0.5)  # the first product also loads the compiled loop
    start = time.process_time()
    _, seconds = timed(lambda: operator @ (y - 0.5), repeats)
    return {"seconds": seconds, "mean_cpu_seconds": (time.process_time() - start) / repeats}


def large_fit(n, **params):
    views, y = workloads.synthetic(n)
    test, truth = workloads.synthetic(n, seed=1)
    model, seconds = timed(lambda: rkmflow.MvRKM(**params).fit(views, y))
    accuracy, predicting = timed(lambda: model.score(test, truth))
    return {"seconds": seconds, "predict_seconds": predicting, "accuracy": accuracy} | _solves(model)


def nystrom(folder, **params):
    X, y = np.load(Path(folder, "view0.npy"), mmap_mode="r"), np.load(Path(folder, "y.npy"))
    model, seconds = timed(lambda: rkmflow.MvRKM(solver="nystrom", **params).fit(X, y))
    return {"seconds": seconds, "accuracy": model.score(*workloads.synthetic(50_000, [20]))} | _solves(model)


def paper_search():
    views, y, folds = workloads.aus()
    search = rkmflow.RKMSearchCV(rkmflow.TMvRKM(), "paper", cv=folds)
    _, seconds = timed(lambda: search.fit(views, y), 3)
    return {"seconds": seconds, "best_score": search.best_score_}


def search_cost(data, model):
    views, y = workloads.load(data)
    search, searching = timed(
        lambda: rkmflow.RKMSearchCV(getattr(rkmflow, model)(), refit=False).fit(views, y)
    )
    _, fitting = timed(lambda: getattr(rkmflow, model)(**search.best_params_).fit(views, y))
    return {"seconds": searching, "fit_seconds": fitting}
