"""The solvers where users run them: at searched parameters, within 500 MB, on a million rows and on AwA.

    python benchmarks/hard_systems.py [tuned] [nystrom] [awa] [--release PYTHON]

`tuned` and `awa` need RKMFLOW_DATA, and `nystrom` gives its ratio only with --release.
"""

import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import threadpool_limits

import rkmflow
from harness import command_line, measure, ratio, timed

TABLES = ("letter", "california", "electricity", "adult")
COMPARED_ROWS = 1000


def _table(name, rows):
    """Standardised, with categories as indicators."""
    arrays = np.load(Path(os.environ["RKMFLOW_DATA"], "benchmark", "tabular", f"{name}.npz"))
    X, categorical = arrays["X"][:rows].astype(float), list(arrays.get("categorical", []))
    numbers = np.delete(X, categorical, axis=1)
    indicators = [X[:, [column]] == np.unique(X[:, column]) for column in categorical]
    return np.hstack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), *indicators]), arrays["y"][
        :rows
    ]


def search(table, rows, kernel, folder):
    """The kernel and rho that both contenders then take as given."""
    X, y = _table(table, rows)
    found = rkmflow.RKMSearchCV(rkmflow.MvRKM(), "auto" if kernel == "learned" else "grid", refit=False)
    model = rkmflow.MvRKM(**found.fit(X, y).best_params_)
    model.fit_kernel(model.read_training(X, y))
    Path(folder, "kernel").write_bytes(pickle.dumps((model.kernel_, model.rho)))
    return {"rho_over_diagonal": model.rho / sum(model.kernel_.weights)}


def _given(table, rows, folder):
    X, y = _table(table, rows)
    kernel, rho = pickle.loads(Path(folder, "kernel").read_bytes())
    for in_float32 in (False, True):  # neither contender is timed loading the compiled loop
        kernel.matrix(kernel.prepare([X[:1000]]), in_float32=in_float32)
    return X, y, kernel, rho


def cholesky(table, rows, folder, dtype="f4"):
    """The whole kernel, from our own tiles on every core, and a threaded factorisation."""
    X, y, kernel, rho = _given(table, rows, folder)
    targets = np.where(y[:, None] == ([1] if y.max() == 1 else np.unique(y)), 1, -1)

    def work():
        prepared, K = kernel.prepare([X]), np.empty((len(y), len(y)), dtype)

        def fill(start):
            strip = slice(start, start + 1000)
            kernel.matrix([term[strip] for term in prepared], prepared, dtype == "f4", out=K[strip])

        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(fill, range(0, len(y), 1000)))
        K.flat[:: len(y) + 1] += rho
        with threadpool_limits(1 if dtype == "f8" else None):  # threaded float64 crashes with AVX-512
            factor = cho_factor(K.T, lower=True, overwrite_a=True, check_finite=False)
        solved = cho_solve(
            factor, np.column_stack([np.ones(len(y)), targets]).astype(dtype), check_finite=False
        )
        return solved[:, 1:] - solved[:, :1] * solved[:, 1:].sum(axis=0) / solved[:, 0].sum()

    alpha, seconds = timed(work)
    np.save(Path(folder, "fitted.npy"), (targets - rho * alpha)[:COMPARED_ROWS])
    return {"seconds": seconds}


def fit(table, rows, folder, memory):
    X, y, kernel, rho = _given(table, rows, folder)

    class Given(rkmflow.MvRKM):
        def summed_kernel(self, data):
            return kernel

    model, seconds = timed(lambda: Given(lam=rho, memory=memory).fit(X, y))
    theirs = np.load(Path(folder, "fitted.npy"))
    ours = model.decision_function(X[:COMPARED_ROWS]).reshape(theirs.shape)
    figures = {"seconds": seconds, "iterations": model.n_iter_, "residual": model.reports_[0].residual}
    return figures | {"largest_difference": float(np.abs(ours - theirs).max())}


def tuned(options):
    """MvRKM at searched parameters, against building the kernel and a threaded float32 Cholesky"""
    speeds = {"auto": [], "500MB": []}
    for table in options.tables:
        for kernel in ("rbf", "learned"):
            with tempfile.TemporaryDirectory() as folder:
                given = {"table": table, "rows": options.rows, "folder": folder}
                measure(f"{table}, {kernel}: search", "hard_systems.search", kernel=kernel, **given)
                try:
                    peer = measure("  Cholesky", "hard_systems.cholesky", **given)
                except RuntimeError:
                    print("    the float32 factorisation failed, so this row stays out of the means")
                    measure("  Cholesky in float64", "hard_systems.cholesky", dtype="f8", **given)
                    peer = None
                for memory, found in speeds.items():
                    ours = measure(f"  rkmflow, memory={memory}", "hard_systems.fit", memory=memory, **given)
                    found += [peer["seconds"] / ours["seconds"]] if peer else []
    ratio("times faster, at the least", min(speeds["auto"]), 1)
    ratio("times faster, geometric mean", geometric_mean(speeds["auto"]), 2)
    ratio("times faster within 500MB, geometric mean", geometric_mean(speeds["500MB"]), 1)


def nystrom(options):
    """solver=nystrom, 20 columns, 2,000 centres, from disk"""
    with tempfile.TemporaryDirectory() as folder:
        measure(None, "workloads.write_synthetic", folder=folder, n=50 * options.rows, widths=[20])
        ours = measure(f"{50 * options.rows:,} rows", "ours.nystrom", folder=folder, memory="1GB")
        if options.release:
            old = measure("the release", "ours.nystrom", python=options.release, folder=folder, memory="1GB")
            ratio("times faster than the release", old["seconds"] / ours["seconds"], 2)


def awa(options):
    """MvRKM fit, AwA, 6,180 images in five views"""
    ours = measure("rkmflow", "ours.fit", data="awa")
    peer = measure("KernelRidge", "peers.kernel_ridge", data="awa", sigma="scale", repeats=3)
    ratio("times faster than KernelRidge", peer["seconds"] / ours["seconds"], 2)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (tuned, nystrom, awa)}
    parser = command_line(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(sections))
    parser.add_argument("--rows", type=int, default=20_000, help="for tuned; nystrom takes 50 times as many")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(sections):
        parser.error(f"there is no benchmark called {min(unknown)}")
    for name in arguments.names or sections:
        print(f"{name}: {sections[name].__doc__}", flush=True)
        sections[name](arguments)
