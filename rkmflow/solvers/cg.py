"""Preconditioned block conjugate gradients, judged by each column's true residual."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from rkmflow.rows.blocks import spans
from rkmflow.runtime.engine import one_blas_thread
from rkmflow.runtime.progress import progress
from rkmflow.solvers.system import BorderedSystem, Solution, SolveReport

ALLOWANCE = 30
"""The decision values' error may be this many times ``tol``, relative to their spread."""
WIDER_ALLOWANCE = 200
"""The same where the last digits would double the time: wide views in float32, and large Nystrom fits."""
LOOSEST_LEEWAY = 1e-4
"""A ``tol`` is never eased beyond this, as it is only the last digits that are not worth their time."""
ROUGH = 2e-4
"""From this ``tol`` on, the rounding of float32 is seldom of any account."""
PATIENCE = 12
"""Steps that a preconditioner gets before its rate is judged."""
FLOAT32_GAIN = 1e4
"""The most that one round of single-precision products is asked to reduce the error by."""
HIGHEST_FLOOR = 1e-2
"""A relative residual above this is never excused as rounding."""
BLOCK_COLUMNS = 64
"""The most columns that share their search directions."""
EXPENSIVE_CHECK = 1e8
"""Nanoseconds of a float64 product from which it is worth sparing."""


@dataclass
class Iterate:
    """How far a solve has come."""

    x: np.ndarray
    residual: np.ndarray | None = None
    error: np.ndarray = field(default_factory=lambda: np.array([np.inf]))
    measured: bool = False
    """Whether the residual and error come from a whole float64 product, not from the recurrence."""
    converged: bool = False
    at_floor: bool = False
    """Whether rounding has stopped it short of its goal."""
    history: list[float] = field(default_factory=list)


class LinearSystem:
    """A bordered system in the positive definite form that CG needs.

    Sizes are root mean squares over the rows, in the units of the fitted functions' values.
    """

    name: str
    rank = 0
    own_bytes = 0.0
    """About the size of its preconditioner."""
    rhs: np.ndarray
    scale: np.ndarray
    """Per column, the size of the targets."""
    in_float32 = False
    """Whether ``apply`` is to use single precision while it is asked to."""
    float32_gain = FLOAT32_GAIN
    allowance = ALLOWANCE
    leeway = 1.0
    """By how much the first goal may exceed a tight ``tol``."""

    def first_goal(self, tol: float) -> np.ndarray:
        """Per column, the error at which a solve to this tolerance first stops."""
        return max(tol, min(self.leeway * tol, LOOSEST_LEEWAY)) * self.scale

    def is_rough(self, goal: np.ndarray) -> bool:
        return bool((goal > ROUGH * self.scale).all())

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        raise NotImplementedError

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual, less any part that does not count, and the preconditioned residual."""
        raise NotImplementedError

    def norm(self, residual: np.ndarray) -> np.ndarray:
        """Per column, about the error in the function's values."""
        raise NotImplementedError

    def floor(self, x: np.ndarray) -> np.ndarray:
        """The largest norm that rounding alone could cause."""
        raise NotImplementedError

    def solution(self, iterate: Iterate, report: SolveReport) -> Solution:
        raise NotImplementedError

    def fitted(self, iterate: Iterate) -> np.ndarray:
        """The solution's values at the system's own rows."""
        raise NotImplementedError

    def start(self) -> np.ndarray:
        return np.zeros(self.rhs.shape)

    def restate(self, system: BorderedSystem, weights: np.ndarray, last: Iterate, tol: float) -> Iterate:
        """Become the system with these targets and weights on the same kernel, and give its warm start."""
        raise NotImplementedError

    def residual(self, x: np.ndarray) -> np.ndarray:
        """In float64. It may first make a small correction to x."""
        return self.rhs - self.apply(x, False) if x.any() else self.rhs.copy()

    def passes_spot_check(self, iterate: Iterate, goal: np.ndarray) -> bool:
        """Whether something cheaper than a residual shows that the work is done."""
        return False

    def leave_float32(self) -> None:
        self.in_float32 = False

    def lower_floor(self) -> bool:
        """Turn to more expensive products that round less, if there are any."""
        return False

    def strengthen(self, spent: int, remaining: float) -> bool:
        """Take a better preconditioner if that would pay, given the steps taken and those foreseen."""
        return False


def conjugate_gradients(
    system: LinearSystem,
    iterate: Iterate,
    goal: np.ndarray,
    max_iter: int,
    on_step: Callable[[np.ndarray], None] = lambda x: None,
) -> None:
    """Improve the iterate until each column's error is at most its goal, or can be made no smaller.

    Each round starts from the true float64 residual. An estimate of what rounding could do never ends the
    work: only a round that fails to do what its own recurrence claimed does.
    """
    search = _Search(system, iterate, max_iter, on_step)
    stalls = 0
    previous = np.inf
    target = goal
    strengthened = False
    while True:
        if not (iterate.measured or strengthened):
            with one_blas_thread():
                claims_done = search.spent and (iterate.error <= goal).all()
                if claims_done and system.passes_spot_check(iterate, goal):
                    iterate.converged = True
                    return
                iterate.residual = None
                iterate.residual = system.residual(iterate.x)
                iterate.measured = True
                iterate.error = system.norm(iterate.residual)
        error = iterate.error.copy()
        unsolved = ~(error <= goal)
        floor = np.minimum(system.floor(iterate.x), HIGHEST_FLOOR * system.scale) if unsolved.any() else goal
        iterate.converged = bool((error <= floor)[unsolved].all())
        if not unsolved.any() or len(iterate.history) >= max_iter:
            return
        worst = (error / goal).max()
        missed_by = (error / target)[unsolved].max()
        if missed_by > 2:
            search.forget()
        if system.in_float32:
            if not strengthened and not worst < previous / (30 if missed_by > 3 else 2):
                system.leave_float32()
        elif not strengthened and not worst < previous / 2:
            if system.lower_floor():
                search.forget()
                previous = np.inf
                iterate.measured = False
                continue
            stalls += 1
            iterate.at_floor = iterate.converged
            if iterate.at_floor or not (system.strengthen(max_iter, np.inf) or stalls <= 2):
                return
        target = _round_target(system, error, goal, floor)
        previous = worst
        strengthened = search.round(np.flatnonzero(unsolved), target, goal)


def _round_target(system: LinearSystem, error: np.ndarray, goal: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The error at which a round stops. Below the floor, the recurrence's word is checked more often."""
    target = np.minimum(np.maximum(0.8 * goal, np.minimum(floor, error) / 100), error / 4)
    if system.in_float32 and (gain := (error / goal).max()) > system.float32_gain:
        rounds = np.ceil(np.log(gain) / np.log(system.float32_gain))
        target = np.maximum(target, error / gain ** (1 / rounds))
    return np.maximum(target, np.finfo(np.float64).tiny)


def _inverse_root(gram: np.ndarray, smallest: float) -> np.ndarray:
    """T with T' gram T = I, leaving out the directions that are lost in rounding."""
    usable = (gram.diagonal() > 0) & np.isfinite(gram).all()
    sizes = np.sqrt(np.where(usable, gram.diagonal(), np.inf))[:, None]
    values, vectors = np.linalg.eigh(
        np.where(usable & usable[:, None], gram + gram.T, 0) / 2 / sizes / sizes.T
    )
    kept = values > smallest
    return vectors[:, kept] / sizes / np.sqrt(values[kept])


@dataclass
class _Search:
    system: LinearSystem
    iterate: Iterate
    max_iter: int
    on_step: Callable[[np.ndarray], None]
    last: tuple[np.ndarray, np.ndarray] | None = None
    """The last directions P and their images AP, with P'AP = I. A new round carries on from them."""
    spent: int = 0
    """Steps with the present preconditioner."""

    def forget(self) -> None:
        self.last = None

    def round(self, columns: np.ndarray, target: np.ndarray, goal: np.ndarray) -> bool:
        """Take the columns to their target. True if it stopped early, for a better preconditioner."""
        self.iterate.measured = False
        blocks = spans(len(columns), BLOCK_COLUMNS)
        longest = list[float]()
        for block in blocks:
            history, strengthened = self._block(columns[block], target, goal)
            longest = max(longest, history, key=len)
            if strengthened or len(blocks) > 1:
                self.forget()
            if strengthened:
                break
        self.iterate.history += longest
        self.spent = 0 if strengthened else self.spent + len(longest)
        return strengthened

    def _block(self, columns: np.ndarray, target: np.ndarray, goal: np.ndarray) -> tuple[list[float], bool]:
        system = self.system
        history = list[float]()
        start = (self.iterate.error / goal)[columns].max()
        with progress("conjugate gradients") as bar:
            for error in self._steps(columns):
                history.append(float((error / system.scale[columns]).max()))
                self.on_step(self.iterate.x)
                out_of_steps = len(self.iterate.history) + len(history) >= self.max_iter
                if out_of_steps or (error <= target[columns]).all():
                    break
                left = (error / goal[columns]).max()
                spent = self.spent + len(history)
                rate = np.log(start / left) / len(history)
                remaining = np.log(max(left, 1)) / rate if rate > 0 else np.inf
                bar.total = len(history) + int(remaining) + 1 if remaining < self.max_iter else None
                bar.set_postfix_str(f"residual {history[-1]:.1e}", refresh=False)
                bar.update()
                if spent >= PATIENCE and len(history) > 4 and system.strengthen(spent, remaining):
                    return history, True
        return history, False

    def _steps(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Improve the columns in place, and yield their errors by the recurrence after each step."""
        system = self.system
        iterate = self.iterate
        assert iterate.residual is not None
        own = slice(None) if len(columns) == len(iterate.error) else columns
        while True:
            with one_blas_thread():
                residual, directions = system.precondition(iterate.residual[:, own])
                if self.last:
                    directions = directions - self.last[0] @ (self.last[1].T @ directions)
                # Columns that depend on others, as one class against the rest does, bring no direction.
                directions = directions @ _inverse_root(directions.T @ directions, 1e-11)
                if not directions.size:
                    return
                images = system.apply(directions, system.in_float32)
                root = _inverse_root(directions.T @ images, 1e-14)
                if not root.size:  # rounding has taken over, or the kernel is indefinite
                    return
                directions, images = self.last = directions @ root, images @ root
                lengths = directions.T @ residual
                iterate.x[:, own] += directions @ lengths
                iterate.residual[:, own] -= images @ lengths
                error = iterate.error[own] = system.norm(iterate.residual[:, own])
            yield error
