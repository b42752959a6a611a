"""The restricted kernel machines: RKM, CI-RKM, MvRKM and TMvRKM."""

from rkmflow import Classifier, hookimpl
from rkmflow_rkm.rkm import CIRKM, RKM, MvRKM
from rkmflow_rkm.twin import TMvRKM

__all__ = ["CIRKM", "RKM", "MvRKM", "TMvRKM"]


@hookimpl
def rkmflow_models() -> dict[str, type[Classifier]]:
    return {"rkm": RKM, "cirkm": CIRKM, "mvrkm": MvRKM, "tmvrkm": TMvRKM}
