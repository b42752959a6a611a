"""Preconditioned conjugate gradients on many columns at once, judged by each column's true residual."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rkmflow.runtime.progress import progress
from rkmflow.solvers.system import SolveReport

PATIENCE = 12
"""Steps that a preconditioner gets before its rate is judged."""
FLOAT32_GAIN = 1e-4
"""The reduction asked of one round of single-precision products."""
HIGHEST_FLOOR = 1e-2
"""A residual above this is never excused as rounding."""


class LinearSystem:
    """A positive definite system, as CG sees it."""

    rhs: np.ndarray
    scale: np.ndarray
    """Per column, the size that a residual is compared with."""
    in_float32 = False
    """Whether ``apply`` has a faster, single-precision form that is worth trying."""

    def apply(self, x: np.ndarray, in_float32: bool) -> np.ndarray:
        raise NotImplementedError

    def precondition(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual, less any part that does not count, and the preconditioned residual."""
        raise NotImplementedError

    def norm(self, residual: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def floor(self, x: np.ndarray) -> np.ndarray:
        """The residual norm that rounding alone can cause."""
        raise NotImplementedError

    def feasible(self, x: np.ndarray) -> np.ndarray:
        return x

    def worth_strengthening(self, spent: int, remaining: float) -> bool:
        """Whether a better preconditioner would pay, given the steps taken and those foreseen."""
        return False

    def strengthen(self) -> None:
        raise NotImplementedError


@dataclass
class Outcome:
    x: np.ndarray
    residual: np.ndarray
    size: float
    converged: bool
    history: list[float]

    def report(self, solver: str, rank: int) -> SolveReport:
        return SolveReport(solver, len(self.history), self.size, self.converged, rank, self.history)


def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def _relative_floor(system: LinearSystem, x: np.ndarray) -> np.ndarray:
    return np.minimum(system.floor(x) / system.scale, HIGHEST_FLOOR)


def conjugate_gradients(
    system: LinearSystem,
    start: np.ndarray,
    tol: float,
    max_iter: int,
    on_step: Callable[[np.ndarray], None] = lambda x: None,
) -> Outcome:
    """Rounds of CG, each starting from the true float64 residual and ending with a new one."""
    x, stalls, in_float32, previous, stronger = start.copy(), 0, system.in_float32, np.inf, False
    history: list[float] = []
    while True:
        x = system.feasible(x)
        residual = system.rhs - system.apply(x, False) if x.any() else system.rhs.copy()
        size = system.norm(residual) / system.scale
        unsolved = ~(size <= np.maximum(tol, _relative_floor(system, x)))
        worst = size[unsolved].max(initial=0)
        if not stronger and not worst < previous / (30 if in_float32 else 2):
            # The round fell short of what its own recurrence claimed: rounding is at fault.
            stalls += not in_float32
            in_float32 = False
            stronger = stalls > 0 and system.worth_strengthening(max_iter, np.inf)
        if not unsolved.any() or len(history) >= max_iter or (stalls > 2 and not stronger):
            return Outcome(x, residual, float(size.max()), not unsolved.any(), history)
        if stronger:
            system.strengthen()
        goal = np.where(unsolved, np.maximum(0.8 * tol, size * (FLOAT32_GAIN if in_float32 else 0)), np.inf)
        previous, stronger = worst, False
        with progress("conjugate gradients") as bar:
            for step, estimate in enumerate(_steps(system, x, residual, goal, in_float32), start=1):
                history.append(estimate)
                on_step(x)
                bar.set_postfix_str(f"residual {estimate:.1e}", refresh=False)
                bar.update()
                if step >= PATIENCE and estimate > tol:
                    rate = np.log(worst / estimate) / step
                    remaining = np.log(estimate / tol) / rate if rate > 0 else np.inf
                    stronger = system.worth_strengthening(step, remaining)
                if stronger or len(history) >= max_iter:
                    break


def _steps(
    system: LinearSystem, x: np.ndarray, residual: np.ndarray, goal: np.ndarray, in_float32: bool
) -> Iterator[float]:
    """Improve x in place until each column meets its goal, yielding the worst residual after each step."""
    active = np.flatnonzero(np.isfinite(goal))
    residual, direction = system.precondition(residual[:, active])
    energy = column_dots(residual, direction)
    while True:
        image = system.apply(direction, in_float32)
        curvature = column_dots(direction, image)
        sound = (curvature > 0) & (energy > 0)  # anything else means that rounding has taken over
        length = np.divide(energy, curvature, out=np.zeros(len(active)), where=sound)
        x[:, active] += length * direction
        residual -= length * image
        size = system.norm(residual) / system.scale[active]
        yield float(size.max())
        going = sound & (size > np.maximum(goal, _relative_floor(system, x) / 100)[active])
        if not going.any():
            return
        active = active[going]
        residual, preconditioned = system.precondition(residual[:, going])
        old, energy = energy[going], column_dots(residual, preconditioned)
        direction = preconditioned + energy / old * direction[:, going]
