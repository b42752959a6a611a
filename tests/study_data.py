"""Generated tables whose truth is known."""

import numpy as np
import pandas as pd


def clinic(count=240, seed=0):
    """The outcome follows a number and a category. There is an id, a column of noise, and blank cells."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"p{row:04}" for row in range(count)],
            "marker": random.lognormal(size=count).round(4),
            "ward": random.choice(["north", "south", "east"], count),
            "height": random.normal(170, 9, count).round(1),
        }
    )
    risk = 1.5 * np.log(table.marker) + 2 * (table.ward == "south") + 0.4 * random.normal(size=count)
    table["outcome"] = np.where(risk > 0.9, "ill", "well")
    table.loc[::17, "height"] = np.nan
    table.loc[5::31, "ward"] = None
    return table


def named(prefix, values):
    return pd.DataFrame(values, columns=[f"{prefix}{j}" for j in range(values.shape[1])])


def three_views(count=400, seed=0):
    """a0 acts alone, a1 and a2 only through their product, and b0 weakly. The third view is noise."""
    random = np.random.default_rng(seed)
    a, b, noise = (random.normal(size=(count, width)) for width in (5, 4, 6))
    value = 1.2 * a[:, 0] + 1.8 * a[:, 1] * a[:, 2] + b[:, 0] + 0.2 * random.normal(size=count)
    return {"strong": named("a", a), "weak": named("b", b), "noise": named("n", noise)}, value
