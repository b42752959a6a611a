"""device=cuda on this machine's card: its tests, then its times beside KeOps and a float32 Cholesky factor.

    pip install -e '.[cuda,test]' pykeops
    python benchmarks/gpu.py

The kernel is learned once, on generated rows of 18 columns, and every contender is given it. Times leave out
compilation. With TRITON_INTERPRET=1 and a few thousand --rows, the script runs without a card.
"""

import argparse
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch

import workloads
from harness import HERE, ratio, show, timed
from rkmflow import LogisticRKM, RKMRegressor
from rkmflow.operator.cuda import card
from rkmflow.operator.cuda.kernel import whole_panels
from rkmflow.operator.factory import exact_operator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace

LEARNED_ROWS = 12_000
CHECKED_ROWS = 500


def generated(n, seed=0):
    [X], y = workloads.synthetic(n, [18], seed)
    return X, 2.0 * y - 1


def keops_product(kernel, X):
    """The same sum of a Matern and a Laplacian term, in float32."""
    from pykeops.torch import LazyTensor

    total = 0
    for (_, weight, term), rows in zip(kernel.terms, kernel.prepare([X]), strict=True):
        squared = term.metric == "sqeuclidean"
        rows = card.tensor(rows * (term.rate**0.5 if squared else term.rate), torch.float32)
        gaps = LazyTensor(rows[:, None]) - LazyTensor(rows[None])
        r = gaps.norm2() if squared else gaps.abs().sum(-1)
        total = total + float(weight) * ((1 + r) * (-r).exp() if squared else (-r).exp())
    return lambda vectors: card.array(total @ card.tensor(vectors, torch.float32))


def products(kernel, X):
    operator = exact_operator(RowStore.of([X]), kernel, Workspace.open().on("cuda"))
    vector = np.random.default_rng(0).normal(size=(len(X), 1))
    exact, seconds = timed(lambda: operator @ vector, 1 if len(X) > 500_000 else 3)
    show("product in float64", {"seconds": seconds})
    contenders = {"rkmflow": operator.in_float32().multiply}
    if find_spec("pykeops") and not card.INTERPRETED:
        contenders["KeOps"] = keops_product(kernel, X)
    times = {}
    for name, multiply in contenders.items():
        found, times[name] = timed(lambda: multiply(vector), 1 if len(X) > 500_000 else 5)  # noqa: B023
        error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
        show(f"product in float32, {name}", {"seconds": times[name], "error": error})
    if "KeOps" in times:
        ratio("times as fast as KeOps", times["KeOps"] / times["rkmflow"], 1.5)


def cholesky_fit(kernel, X, y):
    """PyTorch's factor of the whole matrix, in place. It is given our own quick tiles."""
    on_card, rows = exact_operator(RowStore.of([X]), kernel, Workspace.open().on("cuda")).placed
    matrix = card.empty(len(X), len(X), dtype=torch.float32)
    for some in whole_panels(len(X), 2048):
        matrix[some] = on_card.tile(rows[some], rows, torch.float32)
    matrix.diagonal().add_(1)
    torch.linalg.cholesky(matrix.T, out=matrix.T)
    half = torch.linalg.solve_triangular(matrix.T, card.tensor(y[:, None], torch.float32), upper=False)
    return card.array(torch.linalg.solve_triangular(matrix, half, upper=True))


def residual_on_processor(model, X, y):
    """Of the fitted system, on some of its rows, in float64."""
    kernel, alpha = model.kernel_, model.supports_[0].coefficients[:, 0]
    rows = kernel.prepare([X])
    values = kernel.multiply([own[:CHECKED_ROWS] for own in rows], rows, alpha[:, None])[0][:, 0]
    return np.std(values + (alpha - y)[:CHECKED_ROWS]) / np.std(y)


def fits(kernel, X, y):
    def fit():
        model = RKMRegressor(kernel="learned", device="cuda", intervals=False)
        return model.fit_data(replace(model.read_training(X, y), settled_kernel=kernel))

    model, seconds = timed(fit, 1 if len(X) > 500_000 else 3)
    [report] = model.reports_
    figures = {
        "seconds": seconds,
        "rank": report.rank,
        "steps": report.iterations,
        "residual": report.residual,
    }
    show("exact fit", figures | {"residual on the processor": residual_on_processor(model, X, y)})
    queries = generated(len(X) // 10, seed=1)[0]
    show(f"predicting {len(queries):,} rows", {"seconds": timed(lambda: model.predict(queries))[1]})
    if 4 * len(X) ** 2 < 0.6 * card.free_bytes():
        peer = timed(lambda: cholesky_fit(kernel, X, y))[1]
        show("float32 Cholesky", {"seconds": peer})
        ratio("times as fast as the Cholesky factor", peer / seconds, 5)


def whole_fit(X, y):
    """With the learning, which stays on the processor, and Newton's steps."""
    model, seconds = timed(lambda: LogisticRKM(kernel="learned", device="cuda", tol=1e-3).fit(X, y))
    show("LogisticRKM, with its learning", {"seconds": seconds, "steps": model.n_iter_})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    if not options.no_tests:
        subprocess.run([sys.executable, "-m", "pytest", "-q", HERE.parent / "tests/cuda"], check=True)
    print("Triton's interpreter" if card.INTERPRETED else torch.cuda.get_device_name())
    sample = generated(min(LEARNED_ROWS, *options.rows))
    learned = RKMRegressor(kernel="learned", device="cuda").fit(*sample).kernel_
    for n in options.rows:
        print(f"{n:,} rows")
        X, y = generated(n)
        products(learned, X)
        fits(learned, X, y)
        if n == min(options.rows):
            whole_fit(X, y)
