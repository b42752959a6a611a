"""scikit-learn's linear models, random forest and gradient boosting, to measure other models against."""

from rkmflow import Model, hookimpl
from rkmflow_references.boosting import Boosting, BoostingRegressor
from rkmflow_references.cox import RidgeCox
from rkmflow_references.forest import Forest, ForestRegressor
from rkmflow_references.linear import LinearRegressor, Logistic

__all__ = [
    "Boosting",
    "BoostingRegressor",
    "Forest",
    "ForestRegressor",
    "LinearRegressor",
    "Logistic",
    "RidgeCox",
]

FALLBACK = True
"""These names are common ones, so another plugin may take them."""


@hookimpl
def rkmflow_models() -> dict[str, type[Model]]:
    return {
        "logistic": Logistic,
        "linear": LinearRegressor,
        "ridge_cox": RidgeCox,
        "forest": Forest,
        "forest_regressor": ForestRegressor,
        "boosting": Boosting,
        "boosting_regressor": BoostingRegressor,
    }
