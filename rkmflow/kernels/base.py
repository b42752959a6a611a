"""What a kernel plugin implements."""

import copy
import inspect
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar, Self

import numpy as np

from rkmflow.errors import InputError
from rkmflow.rows.blocks import Matrix, ViewSummary


@dataclass
class Kernel:
    """A positive semidefinite kernel on one view. Only :meth:`tile` has to be written.

    Each view gets its own copy, with ``sigma`` set by the model. Rows are float64, and CSR where
    the view is sparse. The constructor's arguments are the kernel's parameters, which a model nests
    as ``kernel__name``.

    Attributes
    ----------
    sigma : float
        The width, set by the model.
    has_width : bool
        Whether sigma matters. If not, a search leaves it alone.
    nonnegative : bool
        Whether negative values are refused. A run never centres such a view.
    unscaled : bool
        Whether a run hands over the view's numbers as they are, with no scaling.
    reads_schema : bool
        Whether a run hands over categories as codes and text as hashed words. Other kernels get numbers.
    joins_views : bool
        For a term of a composite kernel: whether it reads all the views side by side. A sum has at most one
        such term. Each view that lists it gives it a part of its weight.
    column_cost : float
        Rough nanoseconds per column and kernel value, for planning. The default is a matrix product's.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> @dataclass
    ... class Affine(Kernel):
    ...     offset: float = 1.0
    ...     has_width = False
    ...
    ...     def tile(self, left, right):
    ...         return left @ right.T + self.offset
    >>> Affine().set_params(offset=2.0).tile(np.eye(2), np.eye(2))
    array([[3., 2.],
           [2., 3.]])
    """

    sigma: float = field(default=1.0, init=False)
    has_width: ClassVar[bool] = True
    nonnegative: ClassVar[bool] = False
    unscaled: ClassVar[bool] = False
    reads_schema: ClassVar[bool] = False
    joins_views: ClassVar[bool] = False
    column_cost: ClassVar[float] = 0.03
    record: ClassVar[tuple[str, ...]] = ("sigma",)

    def scale(self, view: ViewSummary) -> float:
        """The width that ``sigma="scale"`` stands for: 2 sigma^2 = the summed column variances."""
        return float(np.sqrt(view.variance.sum() / 2))

    def adapt(self, view: ViewSummary) -> None:
        """Note whatever :meth:`prepare` needs to know about the training rows."""

    def prepare(self, rows: Matrix) -> Matrix:
        """Work that is done once per block instead of once per tile. Keeps one row per row."""
        return rows

    def prepared_size(self, entries: float, is_sparse: bool) -> tuple[float, bool]:
        """The values stored in a prepared row, and whether it is sparse, from the same two for the view."""
        return entries, is_sparse

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        """A new array of the kernel values between two sets of prepared rows."""
        raise NotImplementedError

    def diagonal(self, rows: Matrix) -> np.ndarray:
        """Each prepared row's kernel value with itself."""
        pieces = (rows[start : start + 64] for start in range(0, rows.shape[0], 64))
        return np.concatenate([np.diagonal(self.tile(piece, piece)) for piece in pieces])

    def terms(self) -> list[tuple[float, "Kernel"]]:
        """This kernel as a weighted sum of kernels, each of which prepares the view's rows for itself."""
        return [(1.0, self)]

    @classmethod
    @cache
    def parameter_names(cls) -> tuple[str, ...]:
        """The names of the constructor's arguments."""
        return tuple(inspect.signature(cls).parameters)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The constructor's arguments by name; with ``deep``, those of kernels among them too."""
        own = {name: getattr(self, name) for name in self.parameter_names() if hasattr(self, name)}
        nested = {
            f"{name}__{inner_name}": inner_value
            for name, value in own.items()
            if deep and isinstance(value, Kernel)
            for inner_name, inner_value in value.get_params().items()
        }
        return own | nested

    def set_params(self, **params: object) -> Self:
        """Change parameters by the names that :meth:`get_params` gives."""
        for name in sorted(params):  # a kernel is replaced before its own parameters are set
            if name not in (known := self.get_params()):
                offer = f"Its parameters are: {', '.join(known)}." if known else "It has no parameters."
                hint = " The width is the model's own sigma." if name == "sigma" else ""
                raise InputError(f"The kernel {type(self).__name__} has no parameter {name!r}. {offer}{hint}")
            owner, _, inner_name = name.partition("__")
            if inner_name:
                getattr(self, owner).set_params(**{inner_name: params[name]})
            else:
                setattr(self, name, params[name])
        return self

    def __sklearn_clone__(self) -> Self:
        # Models adapt their own copies, so a kernel that is a parameter holds nothing fitted.
        return copy.deepcopy(self)


class CompositeKernel(Kernel):
    """A kernel that is a weighted sum of others on the same view. Only :meth:`terms` has to be written.

    Models compute each term on its own, so distance kernels among them keep the compiled loop.

    Examples
    --------
    >>> import numpy as np
    >>> from rkmflow.kernels.builtin import RBF, Linear
    >>> class Mixed(CompositeKernel):
    ...     has_width = False
    ...
    ...     def terms(self):
    ...         return [(0.5, RBF()), (2.0, Linear())]
    >>> Mixed().tile(np.ones((1, 3)), np.ones((1, 3)))
    array([[6.5]])
    """

    def terms(self) -> list[tuple[float, Kernel]]:
        raise NotImplementedError

    def tile(self, left: Matrix, right: Matrix) -> np.ndarray:
        total = np.zeros((left.shape[0], right.shape[0]))
        for weight, term in self.terms():
            total += weight * term.tile(term.prepare(left), term.prepare(right))
        return total
