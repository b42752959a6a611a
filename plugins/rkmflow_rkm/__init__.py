"""The restricted kernel machines: RKM, CI-RKM, MvRKM and TMvRKM."""

from rkmflow import Model, hookimpl
from rkmflow_rkm.regressor import RKMRegressor
from rkmflow_rkm.rkm import CIRKM, RKM, MvRKM
from rkmflow_rkm.twin import TMvRKM

__all__ = ["CIRKM", "RKM", "MvRKM", "RKMRegressor", "TMvRKM"]


@hookimpl
def rkmflow_models() -> dict[str, type[Model]]:
    return {"rkm": RKM, "cirkm": CIRKM, "mvrkm": MvRKM, "tmvrkm": TMvRKM, "regressor": RKMRegressor}
