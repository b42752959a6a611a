"""Do the weighting schemes help RKM with the learned kernel when training labels are wrong?

    RKMFLOW_DATA=... python benchmarks/label_noise.py

Every scheme gets the same splits and flips, and a kernel that is learned on the noisy training labels.
The test labels stay clean. The robust scheme was developed on none of these sets.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from rkmflow import RKM, plugins

SETS = [
    "breast_cancer", "breast_cancer_wisc_diag", "breast_cancer_wisc_prog", "bupa", "cleve", "cylinder_bands",
    "haberman_survival", "hepatitis", "monks_3", "new-thyroid1", "parkinsons", "planning", "spectf",
    "statlog_heart", "vertebral_column_2clases",
]  # fmt: skip
SCHEMES = ["none", "class_informed", "intuitionistic_fuzzy", "robust"]


def one_split(X: np.ndarray, y: np.ndarray, noise: float, seed: int) -> list[dict]:
    X, queries, y, truth = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    flipped = np.random.default_rng(seed).permutation(len(y)) < round(noise * len(y))
    results = []
    for scheme in SCHEMES:
        model = RKM(kernel="learned", weighting=scheme, random_state=seed).fit(X, y ^ flipped)
        results.append(
            {
                "scheme": scheme,
                "accuracy": 100 * model.score(queries, truth),
                "auc": roc_auc_score(flipped, -model.weights_) if noise else np.nan,
            }
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sets", nargs="+", default=SETS, help="two-class sets in $RKMFLOW_DATA/uci")
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    datasets = {name: plugins().get("dataset", "uci")(name) for name in options.sets}
    for noise in (0.0, 0.2):
        runs = pd.DataFrame(
            result | {"set": name}
            for name, data in datasets.items()
            for seed in range(options.splits)
            for result in one_split(np.asarray(data.views[0]), data.labels == max(data.labels), noise, seed)
        )
        table = runs.pivot_table("accuracy", "set", "scheme")[SCHEMES]
        print(f"\nTest accuracy (%) with {noise:.0%} of training labels flipped\n{table.round(1)}\n")
        for scheme in SCHEMES:
            line, gains = f"{scheme:21} {table[scheme].mean():.2f}", (table[scheme] - table["none"]).round(9)
            if gains.any():
                line += f"  gain {gains.mean():+.2f} (standard error {gains.sem():.2f})"
                line += f", better on {(gains > 0).sum()} of {len(gains)}"
                line += f", Wilcoxon p={wilcoxon(gains).pvalue:.3f}"
                line += f", AUC for finding flips {runs[runs.scheme == scheme].auc.mean():.3f}" * bool(noise)
            print(line, flush=True)


if __name__ == "__main__":
    main()
