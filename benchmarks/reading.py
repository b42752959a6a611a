"""Seconds to read ordinary tables, imports included, beside pandas.read_csv and an earlier release.

python benchmarks/reading.py [--release PYTHON] [--scale 1]
"""

import tempfile
import time
from pathlib import Path

from harness import command_line, measure, ratio

# Rows, numeric columns and text columns.
SHAPES = {
    "small": (500, 12, 1),
    "numeric": (100_000, 30, 0),
    "mixed": (50_000, 14, 6),
    "wide": (100, 10_000, 0),
}


def write(path, rows, numeric, text):
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, numeric)).round(5)).add_prefix("x")
    words = {f"word{j}": random.choice(["north", "south", "far west", "?"], rows) for j in range(text)}
    table.assign(**words, label=random.choice(["yes", "no"], rows)).to_csv(path, index=False)


def read(path, reader):
    start = time.perf_counter()
    if reader == "pandas":
        from pandas import read_csv as function
    else:
        from rkmflow.data.readers import read_dataset as function
    function(path)
    return {"reading": time.perf_counter() - start}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the number of rows")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, (rows, numeric, text) in SHAPES.items():
            rows, path = max(20, int(rows * args.scale)), str(Path(folder, f"{name}.csv"))
            write(path, rows, numeric, text)
            print(f"{name}: {rows:,} rows, {numeric + text:,} columns")
            ours = measure("rkmflow", "reading.read", path=path, reader="rkmflow")["reading"]
            peer = measure("pandas.read_csv", "reading.read", path=path, reader="pandas")["reading"]
            ratio("our time over that of pandas", ours / peer)
            if args.release:
                old = measure("release", "reading.read", args.release, path=path, reader="rkmflow")["reading"]
                ratio("speed against the release", old / ours, "at least 1")
