"""The time of the default comparison, and of robust weighting, on generated rows.

It uses only names that release 0.2.0 has, so running it under both gives the ratio.
"""

import argparse
import time
from collections.abc import Callable

from sklearn.datasets import make_classification

import rkmflow


def report(name: str, work: Callable[[], object]) -> None:
    wall, processor = time.perf_counter(), time.process_time()
    work()
    print(f"{name}: {time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--splits", type=int, default=1)
    options = parser.parse_args()
    X, y = make_classification(3 * options.rows, n_informative=8, flip_y=0.05, random_state=0)
    table = rkmflow.Dataset([X[: options.rows]], y[: options.rows])
    rkmflow.RKM(kernel="learned", solver="cg").fit(X[:2000], y[:2000])  # compiles the loops

    report("default comparison", lambda: print(rkmflow.compare("auto", [table], splits=options.splits)))
    report(f"robust weighting on {len(y):,} rows", lambda: rkmflow.RKM(weighting="robust").fit(X, y))


if __name__ == "__main__":
    main()
