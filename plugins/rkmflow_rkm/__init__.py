"""The restricted kernel machines: for classes, numbers, counts, survival and labels, and without a target."""

from rkmflow import Auto, Blend, BlendRegressor, Model, hookimpl
from rkmflow_rkm.cox import CoxRKM
from rkmflow_rkm.kpca import MvKPCA
from rkmflow_rkm.ksc import MvKSC
from rkmflow_rkm.logistic import LogisticRKM
from rkmflow_rkm.multilabel import MultiLabelRKM
from rkmflow_rkm.poisson import PoissonRKM
from rkmflow_rkm.regressor import RKMRegressor
from rkmflow_rkm.rkm import CIRKM, RKM, MvRKM
from rkmflow_rkm.twin import TMvRKM

__all__ = [
    "CIRKM",
    "RKM",
    "CoxRKM",
    "LogisticRKM",
    "MultiLabelRKM",
    "MvKPCA",
    "MvKSC",
    "MvRKM",
    "PoissonRKM",
    "RKMRegressor",
    "TMvRKM",
]


@hookimpl
def rkmflow_models() -> dict[str, type[Model]]:
    return {
        "auto": Auto,
        "blend": Blend,
        "blend_regressor": BlendRegressor,
        "rkm": RKM,
        "cirkm": CIRKM,
        "mvrkm": MvRKM,
        "tmvrkm": TMvRKM,
        "logistic_rkm": LogisticRKM,
        "regressor": RKMRegressor,
        "poisson_rkm": PoissonRKM,
        "cox_rkm": CoxRKM,
        "multilabel_rkm": MultiLabelRKM,
        "kpca": MvKPCA,
        "ksc": MvKSC,
    }
