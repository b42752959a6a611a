"""The restricted kernel machines: classifiers, a regressor, kernel PCA and spectral clustering."""

from rkmflow import Model, hookimpl
from rkmflow_rkm.kpca import MvKPCA
from rkmflow_rkm.ksc import MvKSC
from rkmflow_rkm.logistic import LogisticRKM
from rkmflow_rkm.regressor import RKMRegressor
from rkmflow_rkm.rkm import CIRKM, RKM, MvRKM
from rkmflow_rkm.twin import TMvRKM

__all__ = ["CIRKM", "RKM", "LogisticRKM", "MvKPCA", "MvKSC", "MvRKM", "RKMRegressor", "TMvRKM"]


@hookimpl
def rkmflow_models() -> dict[str, type[Model]]:
    return {
        "rkm": RKM,
        "cirkm": CIRKM,
        "mvrkm": MvRKM,
        "tmvrkm": TMvRKM,
        "logistic_rkm": LogisticRKM,
        "regressor": RKMRegressor,
        "kpca": MvKPCA,
        "ksc": MvKSC,
    }
