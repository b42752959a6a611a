"""Kernel PCA's speed and spectral clustering's agreement with labels, beside scikit-learn.

python benchmarks/unsupervised.py kpca [--rows 20000]
python benchmarks/unsupervised.py ksc      # needs RKMFLOW_DATA, with benchmark/multiview in it
"""

import os
import warnings
from pathlib import Path

import numpy as np

import workloads
from harness import command_line, measure, ratio, show, timed

COMPONENTS = 10


def our_kpca(rows, width):
    from rkmflow import MvKPCA

    [X], _ = workloads.synthetic(rows, [width])
    model, seconds = timed(lambda: MvKPCA(n_components=COMPONENTS, memory="500MB").fit(X), 3)
    residual = model.reports_[0].residual
    return {
        "seconds": seconds,
        "products": model.n_iter_,
        "residual": residual,
        "last": model.eigenvalues_[-1],
    }


def peer_kpca(rows, width, solver, dtype):
    from sklearn.decomposition import KernelPCA

    [X], _ = workloads.synthetic(rows, [width])
    model = KernelPCA(COMPONENTS, kernel="rbf", gamma=1 / X.var(axis=0).sum(), eigen_solver=solver)
    _, seconds = timed(lambda: model.fit(X.astype(dtype)))
    return {"seconds": seconds, "last": float(model.eigenvalues_[-1])}


def kpca(arguments):
    size = {"rows": arguments.rows, "width": 20}
    ours = measure("rkmflow, memory=500MB", "unsupervised.our_kpca", **size)
    peers = [
        measure(f"KernelPCA, {solver}, {dtype}", "unsupervised.peer_kpca", solver=solver, dtype=dtype, **size)
        for solver in ("arpack", "randomized")
        for dtype in ("float32", "float64")
    ]
    ratio("times faster than the quickest", min(peer["seconds"] for peer in peers) / ours["seconds"], 5)


def _agreements(path):
    from sklearn.cluster import KMeans, SpectralClustering
    from sklearn.metrics import normalized_mutual_info_score
    from sklearn.preprocessing import scale

    from rkmflow import MvKSC

    with np.load(path) as arrays:
        names = sorted((name for name in arrays if name.startswith("X")), key=lambda name: int(name[1:]))
        views, y = [scale(arrays[name].astype(float)) for name in names], arrays["y"]
    joined, count = np.hstack(views), len(np.unique(y))
    spectral = {"n_clusters": count, "random_state": 0}
    contenders = {
        "k-means": (KMeans(count, n_init=10, random_state=0), joined),
        "spectral_neighbours": (SpectralClustering(affinity="nearest_neighbors", **spectral), joined),
        "spectral_rbf": (SpectralClustering(gamma=1 / joined.var(axis=0).sum(), **spectral), joined),
        "rkmflow": (MvKSC(n_clusters=count), views),
    }
    with warnings.catch_warnings(action="ignore"):
        found = {name: model.fit_predict(X) for name, (model, X) in contenders.items()}
    figures = {name: 100 * normalized_mutual_info_score(y, labels) for name, labels in found.items()}
    return figures | {"best_peer": max(figures[name] for name in figures if name != "rkmflow")}


def ksc(arguments):
    rows = []
    for path in sorted(Path(os.environ["RKMFLOW_DATA"], "benchmark", "multiview").glob("*.npz")):
        rows.append(_agreements(path))
        show(path.stem, rows[-1])
    means = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    show("mean NMI, %", means)
    ratio("points above the best peer of each set", means["rkmflow"] - means["best_peer"], "at least 0")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("name", choices=["kpca", "ksc"])
    parser.add_argument("--rows", type=int, default=20_000)
    arguments = parser.parse_args()
    {"kpca": kpca, "ksc": ksc}[arguments.name](arguments)
