"""The learning's inverses and regressions on a batch, against dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rkmflow.learning.inverse import Inverse
from rkmflow.learning.propagation import Sites, _Regression
from rkmflow.runtime.lapack import add_gram


def covariance(n, random):
    points = random.normal(size=(n, 3))
    return np.exp(-np.abs(points[:, None] - points).sum(axis=2))


@pytest.mark.parametrize("n", [1, 7, 161, 403])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_the_inverse_matches_numpys(n, dtype, atol):
    random = np.random.default_rng(n)
    matrix, ridge, vectors = covariance(n, random), random.uniform(0.1, 2, n), random.normal(size=(n, 2))
    given = matrix.astype(dtype)
    expected = np.linalg.inv(matrix + np.diag(ridge))
    inverse = Inverse(given, ridge)
    assert_allclose(inverse.log_determinant, -np.linalg.slogdet(expected)[1], atol=10 * atol)
    assert_allclose(inverse.diagonal(), expected.diagonal(), atol=atol)
    assert_allclose(inverse.times(vectors), expected @ vectors, atol=atol)
    assert_allclose(inverse.whole(), expected, atol=atol)
    assert np.array_equal(given, matrix.astype(dtype))


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        Inverse(np.array([[0.0, 2.0], [2.0, 0.0]]), np.ones(2))


def test_a_gram_matrix_is_added_to_the_upper_triangle():
    rows, sums = np.arange(6.0).reshape(2, 3), np.ones((3, 3), np.float32)
    add_gram(rows, sums, factor=-2)
    assert_allclose(sums, 1 - 2 * np.triu(rows.T @ rows))


def test_following_other_sites_leads_to_their_regression_without_its_factor():
    random = np.random.default_rng(0)
    prior, precision = covariance(60, random), random.uniform(0.5, 1, (60, 1))
    first = Sites(precision, random.normal(size=(60, 1)))
    other = Sites(precision * random.uniform(0.7, 1.3, (60, 1)), random.normal(size=(60, 1)))
    regression = _Regression(prior, first)
    for _ in range(40):
        regression.follow(other)
    expected = np.linalg.solve(prior + np.diag(1 / other.precision[:, 0]), other.pull / other.precision)
    assert_allclose(regression.alpha, expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_following_far_more_precise_sites_never_leads_away_from_them(seed):
    random = np.random.default_rng(seed)
    prior = 20 + covariance(60, random)
    regression = _Regression(prior, Sites(np.full((60, 1), 1e-3), np.zeros((60, 1))))
    precision = random.uniform(1, 50, (60, 1))
    other = Sites(precision, precision * (3 + random.normal(size=(60, 1))))

    def cost():
        f = prior @ regression.alpha
        return np.vdot(regression.alpha + precision * f - 2 * other.pull, f)

    before = cost()
    regression.follow(other)
    assert cost() < before
