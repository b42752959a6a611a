"""The models that the TMvRKM and CI-RKM papers compare with, and scikit-learn's SVC."""

from rkmflow import Classifier, hookimpl
from rkmflow_baselines.margin import MVLDM, SVM2K
from rkmflow_baselines.networks import ELM, IFRVFL, RVFL
from rkmflow_baselines.neuro_fuzzy import NFRVFL
from rkmflow_baselines.svc import SVC
from rkmflow_baselines.twins import MvTPMSVM, MvTSVM

__all__ = ["ELM", "IFRVFL", "MVLDM", "NFRVFL", "RVFL", "SVC", "SVM2K", "MvTPMSVM", "MvTSVM"]


@hookimpl
def rkmflow_models() -> dict[str, type[Classifier]]:
    models = (SVM2K, MvTSVM, MVLDM, MvTPMSVM, RVFL, ELM, IFRVFL, NFRVFL, SVC)
    return {model.__name__.lower(): model for model in models}
