"""Preconditioned conjugate gradients on many columns at once, judged by each column's true residual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkmflow.progress import progress

PATIENCE = 12
"""Steps that a preconditioner gets before its rate is judged."""
ROUGH_GAIN = 1e-4
"""The reduction asked of one round of single-precision products."""
HIGHEST_FLOOR = 1e-2
"""A residual above this is never excused as rounding."""


class LinearSystem:
    """A positive definite system, as CG sees it."""

    rhs: np.ndarray
    scale: np.ndarray
    """Per column, the size that a residual is compared with."""
    rough = False
    """Whether ``apply`` has a faster, single-precision form that is worth trying."""

    def apply(self, x: np.ndarray, rough: bool) -> np.ndarray:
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
    iterations: int
    size: float
    converged: bool


def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def conjugate_gradients(
    system: LinearSystem,
    start: np.ndarray,
    tol: float,
    max_iter: int,
    on_step: Callable[[np.ndarray], None] = lambda x: None,
) -> Outcome:
    """Rounds of CG, each starting from the true float64 residual and ending with a new one."""
    x, iterations, stalls, rough = start.copy(), 0, 0, system.rough
    previous, stronger, bar = np.inf, False, None
    while True:
        x = system.feasible(x)
        residual = system.rhs - system.apply(x, False) if x.any() else system.rhs.copy()
        size = system.norm(residual) / system.scale
        floor = np.minimum(system.floor(x) / system.scale, HIGHEST_FLOOR)
        unsolved = ~(size <= np.maximum(tol, floor))
        worst = size[unsolved].max(initial=0)
        if not stronger and not worst < previous / (30 if rough else 2):
            stalls += not rough
            rough = False
            stronger = stalls > 0 and system.worth_strengthening(max_iter, np.inf)
        if not unsolved.any() or iterations >= max_iter or (stalls > 2 and not stronger):
            break
        if stronger:
            system.strengthen()
        bar = progress("conjugate gradients") if bar is None else bar
        goal = np.maximum(0.8 * tol, size * (ROUGH_GAIN if rough else 0))
        goal[~unsolved] = np.inf
        steps, stronger = _round(system, x, residual, goal, tol, max_iter - iterations, rough, on_step, bar)
        iterations, previous = iterations + steps, worst
    if bar is not None:
        bar.close()
    return Outcome(x, residual, iterations, float(size.max()), not unsolved.any())


def _round(
    system: LinearSystem,
    x: np.ndarray,
    residual: np.ndarray,
    goal: np.ndarray,
    tol: float,
    limit: int,
    rough: bool,
    on_step: Callable[[np.ndarray], None],
    bar: Any,
) -> tuple[int, bool]:
    """Improve x in place. Returns the steps taken, and whether a stronger preconditioner is due."""
    active = np.flatnonzero(np.isfinite(goal))
    residual, direction = system.precondition(residual[:, active])
    first = (system.norm(residual) / system.scale[active]).max()
    energy = column_dots(residual, direction)
    for step in range(1, limit + 1):
        image = system.apply(direction, rough)
        curvature = column_dots(direction, image)
        sound = (curvature > 0) & (energy > 0)  # anything else means that rounding has taken over
        length = np.divide(energy, curvature, out=np.zeros(len(active)), where=sound)
        x[:, active] += length * direction
        residual -= length * image
        on_step(x)
        size = system.norm(residual) / system.scale[active]
        bar.set_postfix_str(f"residual {size.max():.1e}", refresh=False)
        bar.update()
        floor = np.minimum(system.floor(x) / system.scale, HIGHEST_FLOOR)[active]
        going = sound & (size > np.maximum(goal[active], floor / 100))
        if not going.any():
            break
        if step >= PATIENCE:
            rate = np.log(first / size.max()) / step
            if system.worth_strengthening(step, np.log(size.max() / tol) / rate if rate > 0 else np.inf):
                return step, True
        active = active[going]
        residual, preconditioned = system.precondition(residual[:, going])
        old, energy = energy[going], column_dots(residual, preconditioned)
        direction = preconditioned + energy / old * direction[:, going]
    return step, False
