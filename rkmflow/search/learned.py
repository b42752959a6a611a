"""When ``auto`` learns the kernel, and what is then left to tune."""

from collections.abc import Collection

from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.kernel import KernelModel
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Ladder, Space
from rkmflow.kernels.precomputed import Precomputed
from rkmflow.learning.kernel import Learned

REGULARISATION = ("eta", "lam")
AROUND_THE_LEARNED = Ladder(10, -3, 3, step=0.5)


def switches(model: Model, held: Collection[str]) -> dict[str, str]:
    """The parameters by which ``auto`` makes a model learn. A kernel that was chosen is kept."""
    if not isinstance(model, BorderedModel):
        return {}
    if model.kernel == KernelModel.kernel and not {"kernel", "kernel_params", "sigma"} & set(held):
        return {"kernel": "learned"}
    if "view_weights" not in held and any(
        isinstance(kernel, Precomputed) for kernel in model._named_kernels()
    ):
        return {"view_weights": "learned"}
    return {}


def learns(model: Model) -> bool:
    """Whether fitting the model learns its regularisation."""
    return isinstance(model, BorderedModel) and model.learns_kernel()


def left_over(model: Model, space: Space) -> Space:
    """A model's space without what it learns. Where rho stays in it, it is a factor on the learned one."""
    assert isinstance(model, BorderedModel)
    left: Space = {}
    for name, axis in space.items():
        if name not in REGULARISATION:
            left[name] = axis
        elif not model.one_system:
            left[name] = AROUND_THE_LEARNED
    if not any(kernel.has_width and not isinstance(kernel, Learned) for kernel in model._named_kernels()):
        left.pop("sigma_factor", None)
    return left
