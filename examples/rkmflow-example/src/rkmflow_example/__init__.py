"""A model, a weighting scheme and a kernel for rkmflow."""

from rkmflow import Classifier, Kernel, Weighting, hookimpl
from rkmflow_example.kernel import Cauchy
from rkmflow_example.model import PairwiseRKM
from rkmflow_example.weighting import Agreement

__all__ = ["Agreement", "Cauchy", "PairwiseRKM"]


@hookimpl
def rkmflow_models() -> dict[str, type[Classifier]]:
    return {"pairwise": PairwiseRKM}


@hookimpl
def rkmflow_weightings() -> dict[str, type[Weighting]]:
    return {"agreement": Agreement}


@hookimpl
def rkmflow_kernels() -> dict[str, type[Kernel]]:
    return {"cauchy": Cauchy}
