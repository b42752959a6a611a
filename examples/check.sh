#!/usr/bin/env bash
# Installs the example package, then runs it and the one-file plugin from the command line, on threads and on
# worker processes. The package goes into a temporary folder, so the environment is left as it was.
set -euo pipefail

examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cp -r "$examples/rkmflow-example" source
python -m pip install --quiet --disable-pip-version-check --no-deps --target site ./source
export PYTHONPATH="$scratch/site${PYTHONPATH:+:$PYTHONPATH}" RKMFLOW_PLUGINS="$examples/forest_plugin.py"

python -m rkmflow task=list > listing.txt
grep "pairwise  from rkmflow-example" listing.txt

for cluster in threads local; do
    python -m rkmflow model=pairwise model.kernel=cauchy weighting=agreement data=breast_cancer solver=cg \
        model.sigma_factor=1 cluster=$cluster hydra.run.dir=pairwise-$cluster
    python -m rkmflow model=forest data=breast_cancer cluster=$cluster hydra.run.dir=forest-$cluster
done

python - <<'PYTHON'
import json
from pathlib import Path

import rkmflow

for name in ("pairwise", "forest"):
    runs = [Path(f"{name}-{cluster}") for cluster in ("threads", "local")]
    for run in runs:
        results = json.loads((run / "results.json").read_text())
        assert results["accuracy"] > 0.9 and results["converged"], f"{run}: accuracy {results['accuracy']}"
        rkmflow.load(run / "model.rkm")
    threads, workers = (rkmflow.read_dataset(run / "predictions.csv", label="prediction").labels for run in runs)
    assert (threads == workers).all(), f"{name} predicts differently on threads and on workers"
print("The example plugins work on threads and on worker processes.")
PYTHON
