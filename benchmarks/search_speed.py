"""The default search against an earlier release's, and the learning's own cost.

python benchmarks/search_speed.py --release PATH/TO/PYTHON
"""

import numpy as np

from harness import command_line, measure, ratio, timed

CASES = {
    "2,000 rows, MvRKM": ({"model": "MvRKM", "rows": 2000, "classes": 2}, 1),
    "2,000 rows, TMvRKM": ({"model": "TMvRKM", "rows": 2000, "classes": 2}, 1),
    "50 classes of 8 rows, TMvRKM": ({"model": "TMvRKM", "rows": 280, "classes": 50}, 5),
}
"""Each case, and how many times quicker than the release it should be. 280 rows are 70% of 400."""


def default_search(model: str, rows: int, classes: int) -> dict[str, float]:
    """The search and the final fit, with the start of Numba, on two views of ten columns."""
    import rkmflow

    random, y = np.random.default_rng(0), np.arange(rows) % classes
    views = [random.normal(size=(classes, 10))[y] * 0.5 + random.normal(size=(rows, 10)) for _ in range(2)]
    search = rkmflow.RKMSearchCV(getattr(rkmflow, model)())
    return {"search_seconds": timed(lambda: search.fit(views, y))[1], "validation": search.best_score_}


def main() -> None:
    release = command_line(__doc__).parse_args().release
    for title, (options, target) in CASES.items():
        print(title)
        ours = measure("now", "search_speed.default_search", **options)
        if release:
            theirs = measure("release", "search_speed.default_search", python=release, **options)
            ratio("times quicker", theirs["search_seconds"] / ours["search_seconds"], target)


if __name__ == "__main__":
    main()
