"""When ``auto`` learns the kernel, and what is then left to tune."""

from collections.abc import Collection
from copy import copy

import numpy as np

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.inputs.data import TrainingData
from rkmflow.estimator.kernel import KernelModel
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Ladder, Space
from rkmflow.kernels.base import Kernel
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.learning.kernel import Learned
from rkmflow.operator.base import DenseOperator
from rkmflow.parameters import is_list
from rkmflow.solvers.system import BorderedSystem

REGULARISATION = ("eta", "lam")
AROUND_THE_LEARNED = Ladder(10, -3, 3, step=0.5)


def _kernels(model: KernelModel) -> list[Kernel]:
    return model.view_kernels(len(model.kernel) if is_list(model.kernel) else 1)  # type: ignore[arg-type]


def switches(model: Model, held: Collection[str]) -> dict[str, str]:
    """The parameters by which ``auto`` makes a model learn. A kernel that was chosen is kept."""
    if not isinstance(model, BorderedModel):
        return {}
    if model.kernel == KernelModel.kernel and not {"kernel", "kernel_params", "sigma"} & set(held):
        return {"kernel": "learned"}
    if "view_weights" not in held and any(isinstance(kernel, Precomputed) for kernel in _kernels(model)):
        return {"view_weights": "learned"}
    return {}


def learns(model: Model) -> bool:
    """Whether fitting the model learns its regularisation."""
    return isinstance(model, BorderedModel) and model.learns_kernel()


def left_over(model: Model, space: Space) -> Space:
    """A model's space without the widths that it learns. Its rho is a factor on the learned one."""
    assert isinstance(model, KernelModel)
    left = {name: AROUND_THE_LEARNED if name in REGULARISATION else axis for name, axis in space.items()}
    if not any(kernel.has_width and not isinstance(kernel, Learned) for kernel in _kernels(model)):
        left.pop("sigma_factor", None)
    return left


def without_learned_rho(model: Model, data: TrainingData, space: Space) -> Space:
    """The learning's rho is that of one system over all rows. A model of that form needs no other."""
    few = data.subset(data.sample(20))
    probe = copy(model)
    assert isinstance(probe, BorderedModel)
    probe.note_target(few.target)
    try:
        first, *others = probe.systems(probe.problem(few, DenseOperator(np.eye(len(few)))))
    except (InputError, AttributeError, NotImplementedError):  # it states its systems only within a real fit
        return space
    if others or not isinstance(first, BorderedSystem) or first.rows is not None:
        return space
    return {name: axis for name, axis in space.items() if name not in REGULARISATION}
