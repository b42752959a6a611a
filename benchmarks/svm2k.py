"""SVM-2K on 1,000 rows: coordinate descent against the QP library (PIQP), as whole fits on one thread."""

import argparse
import time

import numpy as np
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from rkmflow import SVM2K


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    rows = parser.parse_args().rows
    X, y = make_classification(rows + 1000, 30, n_informative=12, flip_y=0.05, random_state=0)
    train, test = (np.hsplit(part, 2) for part in np.split(scale(X), [rows]))
    found = {}
    for solver, repeats in (("descent", 5), ("qp", 1)):
        model, seconds = SVM2K(sigma=4, dual_solver=solver), []
        model.fit([view[:50] for view in train], y[:50])  # imports and compilation are not timed
        with threadpool_limits(1):
            for _ in range(repeats):
                start = time.perf_counter()
                model.fit(train, y[:rows])
                seconds.append(time.perf_counter() - start)
        found[solver] = np.median(seconds), model.predict(test)
        print(
            f"{solver:8} {np.median(seconds):7.3f} s  objective {model.objectives_[0]:.3f}  "
            f"gap {model.gaps_[0]:.1e}  accuracy {model.score(test, y[rows:]):.3f}"
        )
    (fast, ours), (slow, theirs) = found.values()
    print(f"The predictions agree on {np.mean(ours == theirs):.1%} of held-out rows.")
    print(f"Descent is {slow / fast:.0f} times as fast.")


if __name__ == "__main__":
    main()
