"""Solving again with other weights and targets, as Newton's method does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rkmflow import BorderedSystem
from rkmflow.kernels.builtin import RBF
from rkmflow.kernels.summed import SummedKernel
from rkmflow.operator.blocked import KernelOperator
from rkmflow.operator.nystrom import NystromOperator
from rkmflow.rows.store import RowStore
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.solve import Attempt, Solver

N = 500


def dense_fit(K, system, weights):
    ones = np.ones((N, 1))
    bordered = np.block([[K + np.diag(system.rho / weights), ones], [ones.T, np.zeros((1, 1))]])
    solution = np.linalg.solve(bordered, np.vstack([system.targets, system.totals]))
    return K @ solution[:-1] + solution[-1]


def operator_for(method, random):
    given = RowStore.of([random.normal(size=(N, 4))]), SummedKernel([RBF()], [1.0], [4], [False])
    if method == "nystrom":
        return NystromOperator.sampled(*given, Workspace.open(), 60, seed=0)
    return KernelOperator(*given, Workspace.open())


@pytest.mark.parametrize("method", ["direct", "cg", "nystrom", "nystrom in float32"])
def test_each_later_solve_matches_the_dense_one(method, monkeypatch):
    if method == "nystrom in float32":
        method = "nystrom"
        monkeypatch.setattr("rkmflow.operator.features.BlockedFeatures.cache", lambda *_, **__: None)
    random = np.random.default_rng(0)
    operator, weights = operator_for(method, random), np.ones(N)
    K = operator.dense()
    system = BorderedSystem(random.normal(size=(N, 2)), 0.1)
    attempt = Attempt(Solver(method, tol=1e-2), operator, system, weights)
    steps = [(2.0, 0.1, 0, False), (0.05, 0.1, 0, False), (0.05, 0.3, 1, False), (1.0, 0.3, 1, True)]
    for change, rho, total, released in steps:
        first_solution = attempt.solution
        coefficients = first_solution.coefficients.copy()
        if released:
            attempt.release()
        weights = weights * random.lognormal(sigma=change, size=N)
        system = BorderedSystem(system.targets + change * random.normal(size=(N, 2)), rho, total)
        attempt.solve_again(system, weights, tol=1e-9)
        assert attempt.solution.report.converged
        assert_allclose(attempt.fitted(), dense_fit(K, system, weights), atol=1e-6)
        assert np.array_equal(first_solution.coefficients, coefficients)


@pytest.mark.parametrize("method", ["cg", "nystrom"])
def test_a_small_change_takes_fewer_steps_than_a_fresh_solve(method):
    random = np.random.default_rng(1)
    system = BorderedSystem(random.normal(size=N), 0.1)
    attempt = Attempt(Solver(method), operator_for(method, random), system, np.ones(N))
    fresh = attempt.solution.report.iterations
    attempt.solve_again(system, random.lognormal(sigma=1e-4, size=N))
    assert 0 < attempt.solution.report.iterations < 0.6 * fresh


@pytest.mark.parametrize("in_float32", [False, True])
def test_rows_that_are_laid_out_once_give_the_same_digits(in_float32, monkeypatch):
    random = np.random.default_rng(2)
    rows, kernel = RowStore.of([random.normal(size=(4800, 4))]), SummedKernel([RBF()], [1.0], [4], [False])
    operator = KernelOperator(rows, kernel, Workspace.open())
    operator = operator.in_float32() if in_float32 else operator
    vectors = [random.normal(size=(4800, width)) for width in (1, 3, 1)]
    expected = [operator @ own for own in vectors]
    operator.cache(5)
    assert not operator.cached and np.array_equal(operator @ vectors[0], expected[0])
    monkeypatch.setattr(SummedKernel, "laid_out", None)
    assert all(
        np.array_equal(operator @ own, product) for own, product in zip(vectors, expected, strict=True)
    )
    operator.release()
    assert operator.budget.claimed < 200_000
