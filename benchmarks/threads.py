"""One fit with a learned kernel on different numbers of threads: its time, and how much of that is serial.

The serial share is Amdahl's, from the quickest run beside the first.
"""

import argparse

import dask
import numpy as np

import workloads
from harness import ratio, show, timed
from rkmflow import MvRKM

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    [X], y = workloads.synthetic(options.rows, [18])
    MvRKM(kernel="learned").fit(X[:4000], y[:4000])  # compiles
    seconds, first = {}, None
    for threads in options.threads:
        with dask.config.set(num_workers=threads):
            model, seconds[threads] = timed(lambda: MvRKM(kernel="learned").fit(X, y))
        values = model.decision_function(X[:1000] + 0.1)
        first = values if first is None else first
        change = np.abs(values - first).max() / first.std()
        show(f"{threads} threads", {"seconds": seconds[threads], "steps": model.n_iter_, "change": change})
    few, many = options.threads[0], min(seconds, key=seconds.get)
    if many != few:
        parallel = (seconds[few] - seconds[many]) / (1 / few - 1 / many)
        ratio(f"{many} threads over {few}", seconds[few] / seconds[many])
        ratio("serial share of one thread's time", 1 - parallel / (seconds[few] + parallel * (1 - 1 / few)))
