"""How often a run's 95% intervals hold the true score of the model that it saves.

    python benchmarks/interval_coverage.py [--trials N] [--search auto]

Each trial draws a new dataset and makes a whole run. The truth is the saved model's score on 8,000 new rows.
"""

import argparse

import numpy as np

import rkmflow
from rkmflow.experiments.scores.kinds import predict_all
from rkmflow.experiments.scores.metrics import scores

CASES = {
    "200 rows, two classes": (200, 1, "classes"),
    "50 groups of 5 rows, two classes": (50, 5, "classes"),
    "50 groups of 5 rows, a number": (50, 5, "numbers"),
}
SHOWN = {"classes": ["accuracy", "auc", "log_loss"], "numbers": ["r2", "rmse", "mae"]}


def draw(random, n_groups, size, target):
    """The rows of a group are near each other, and share the noise in their label."""
    groups = np.repeat(np.arange(n_groups), size)
    X = 0.95 * random.normal(size=(n_groups, 6))[groups] + 0.3 * random.normal(size=(len(groups), 6))
    value = X[:, 0] + np.abs(X[:, 1]) - 0.8 + 0.7 * random.normal(size=n_groups)[groups]
    return rkmflow.Dataset([X], value > 0 if target == "classes" else value, groups=groups)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--search", default="auto")
    options = parser.parse_args()
    for title, (n_groups, size, target) in CASES.items():
        for evaluate in ("holdout", "cv"):
            random, held = np.random.default_rng(0), {name: [] for name in SHOWN[target]}
            new = draw(random, 8000, 1, target)
            for _ in range(options.trials):
                data = draw(random, n_groups, size, target)
                run = rkmflow.train(data, evaluate=evaluate, search=options.search, importance=False)
                said = predict_all(run.model.model, run.model.preprocessor.transform(new))
                for name, true in scores(said, new.labels, held).items():
                    low, high = run.results["intervals"][name]
                    held[name].append(low <= true <= high)
            shares = ", ".join(f"{name} {np.mean(hits):.0%}" for name, hits in held.items())
            print(f"{title}, evaluate={evaluate}: {shares}", flush=True)


if __name__ == "__main__":
    main()
