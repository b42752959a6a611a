"""The built-ins pass the authors' suite, and the suite catches the mistakes it is there for."""

import numpy as np
import pytest
from sklearn.base import ClusterMixin, TransformerMixin

from rkmflow import (
    Auto,
    BorderedClassifier,
    BorderedSystem,
    Classifier,
    InputError,
    Kernel,
    Model,
    MvRKM,
    Precomputed,
    Regressor,
    RKMRegressor,
    Weighting,
    plugins,
)
from rkmflow.testing import checks, verify

BUILT_IN = [
    entry.target
    for kind in ("model", "weighting", "kernel")
    for entries in plugins().entries(kind).values()
    for entry in entries
    if entry.origin.startswith("rkmflow (")
]


def small(plugin):
    """Ensembles conform, or do not, at any size."""
    parameters = plugin().get_params()
    if plugin.__name__ == "PoissonRKM":  # the regressor's checks cover intervals, which take many fits
        return plugin(intervals=False)
    if "models" in parameters:  # the blend is on trial, and not the learning of its default members
        machine = MvRKM() if plugin.target_kind == "classes" else RKMRegressor()
        return plugin([machine, "logistic"])
    if "n_estimators" in parameters:
        return plugin(n_estimators=10)
    return plugin(max_iter=10, learning_rate=0.3) if plugin.__name__.startswith("Boosting") else plugin


def test_every_built_in_is_covered():
    assert len(BUILT_IN) == 30 + 4 + 8


# These have tests of their own: a precomputed kernel takes no columns, and only a run can fit Auto.
FITTED_ALONE = [plugin for plugin in BUILT_IN if plugin not in (Precomputed, Auto)]


@pytest.mark.parametrize("check", checks(*map(small, FITTED_ALONE)), ids=str)
def test_built_in(check):
    check()


class Centroids(Classifier):
    """Conforms, except that it ignores weights."""

    multiview = False

    def learn(self, data):
        X = data.take()[0]
        self.centres_ = np.array([X[data.labels == c].mean(axis=0) for c in range(data.n_classes)])

    def decide(self, views):
        return views[0] @ self.centres_.T - (self.centres_**2).sum(axis=1) / 2


class Backwards(Centroids):
    def decide(self, views):
        return -super().decide(views)


class Unseeded(Centroids):
    def learn(self, data):
        super().learn(data)
        self.centres_ += np.random.default_rng().normal(0, 0.01, self.centres_.shape)


class HoldsAFunction(Centroids):
    def learn(self, data):
        super().learn(data)
        self.link_ = np.tanh


class WrongGrid(Centroids):
    def search_space(self, mode, fixed):
        return {"gamma": [1, 2]}


class Bent(BorderedClassifier):
    """Its margins are not affine, and eta matters apart from rho."""

    def systems(self, problem):
        yield BorderedSystem(problem.signs(), self.rho)

    def margins(self, values, n_views):
        return np.tanh(values[0]) - self.eta / 10

    def rho_decides(self):
        return True


class Mean(Regressor):
    def learn(self, data):
        self.mean_ = data.target.values.mean(axis=0)

    def decide(self, views):
        return np.tile(self.mean_, (views[0].shape[0], 1))


class Projection(TransformerMixin, Model):
    """Keeps a column of pure noise."""

    def learn(self, data):
        self.column_ = data.widths[0] - 1

    def decide(self, views):
        return views[0][:, [self.column_]]

    def transform(self, X):
        return np.concatenate(list(self.value_blocks(X)))


class Alternating(ClusterMixin, Projection):
    def predict(self, X):
        return np.arange(len(X[0])) % 2


class NeedsTheMatrix(Weighting):
    def weights(self, problem):
        return problem.kernel.dense().mean(axis=1)


class Overwrites(Weighting):
    def weights(self, problem):
        problem.weights[0] = 7
        return np.ones(len(problem))


class Indefinite(Kernel):
    def tile(self, left, right):
        return np.cos(np.abs(left[:, None] - right).sum(axis=2))


class Widthless(Kernel):
    def tile(self, left, right):
        return left @ right.T


@pytest.mark.parametrize(
    ("plugin", "name", "message"),
    [
        (Centroids, "honours_weights", "weights are ignored"),
        (Backwards, "learns", "accuracy is"),
        (Mean, "learns", "r2 is"),
        (Projection, "learns", "silhouette"),
        (Alternating, "learns", "Rand index"),
        (Unseeded, "is_repeatable", "two fits differ"),
        (HoldsAFunction, "survives_saving", "link_"),
        (WrongGrid, "can_be_searched", "gamma"),
        (Bent, "margins_are_affine", "not affine"),
        (Bent, "can_be_searched", "plain fits differ"),
        (NeedsTheMatrix, "works_in_blocks", "memory budget"),
        (Overwrites, "weights_are_valid", "changed the problem"),
        (Indefinite, "is_positive_semidefinite", "eigenvalue"),
        (Widthless, "tiles_fit_together", "has_width should be False"),
    ],
)
def test_a_mistake_is_caught(plugin, name, message):
    [check] = [check for check in checks(plugin) if str(check).endswith(name)]
    with pytest.raises((AssertionError, ValueError), match=message):
        check()


def test_verify_names_every_failure_and_skips_on_request():
    with pytest.raises(AssertionError, match=r"(?s)Backwards-learns.*Backwards-honours_weights"):
        verify(Backwards)
    verify(Centroids, skip=["honours_weights"])
    assert not plugins().find("model", lambda target: target is Centroids)
    with pytest.raises(InputError, match="honours_weights"):
        checks(Centroids, skip=["weights"])
    with pytest.raises(InputError, match="is not an rkmflow"):
        checks(dict)


def test_weights_that_matter_only_within_a_class_are_honoured():
    class WeightedCentroids(Centroids):
        def learn(self, data):
            members = np.eye(data.n_classes)[data.labels] * data.weights[:, None]
            self.centres_ = members.T @ data.take()[0] / members.sum(axis=0)[:, None]

    [check] = (check for check in checks(WeightedCentroids) if str(check).endswith("honours_weights"))
    check()
