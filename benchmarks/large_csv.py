"""Peak memory of the command line on a 2 GB CSV file, with solver=nystrom memory=500MB.

python benchmarks/large_csv.py [--gigabytes 2]
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import workloads
from harness import command_line, measure, process, ratio, show

BUDGET_MB, ALLOWANCE_MB = 500, 400
WIDTH, STEP = 100, 20_000


def write_csv(path, nbytes):
    """Numbers with a few gaps, a text column and a label."""
    import pyarrow as pa
    from pyarrow import csv

    rows = 0
    with open(path, "wb") as file:
        while file.tell() < nbytes:
            [X], y = workloads.synthetic(STEP, [WIDTH], seed=rows + 1)
            random = np.random.default_rng(rows)
            columns = {f"x{j}": pa.array(X[:, j], mask=random.random(STEP) < 0.001) for j in range(WIDTH)}
            columns |= {
                "site": random.choice(["north", "south", "west"], STEP),
                "label": np.where(y, "yes", "no"),
            }
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not rows))
            rows += STEP
    return {"rows": rows}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--gigabytes", type=float, default=2.0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(None, "large_csv.write_csv", path=f"{folder}/large.csv", nbytes=args.gigabytes * 1e9)[
            "rows"
        ]
        settings = [
            "data=file",
            "data.path=large.csv",
            "solver=nystrom",
            f"memory={BUDGET_MB}MB",
            "hydra.run.dir=run",
        ]
        figures, _ = process("-m", "rkmflow", *settings, cwd=folder)
        results = json.loads(Path(folder, "run", "results.json").read_text())
    show(f"{rows:,} rows", figures | {"accuracy": results["accuracy"]})
    show("seconds", results["seconds"])
    ratio("peak MB beyond the budget", figures["peak_MB"] - BUDGET_MB, f"at most {ALLOWANCE_MB}")
