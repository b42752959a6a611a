import numpy as np
import pytest

import rkmflow
from rkmflow.data.dataset import Dataset
from rkmflow.experiments.comparison_plan import Source


@pytest.fixture
def blobs():
    def make(seed=0, n=60, classes=2):
        y = np.arange(n) % classes
        return Dataset([np.random.default_rng(seed).normal(size=(n, 3)) + 0.8 * y[:, None]], y, f"set{seed}")

    return make


@pytest.fixture
def sources(blobs):
    return lambda count: [Source(f"set{seed}", lambda seed=seed: blobs(seed)) for seed in range(count)]


@pytest.fixture
def spy():
    """The model `spy`. It notes what it is fitted on, after calling ``before_fit``."""

    class Spy(rkmflow.Classifier):
        tag: str = ""

        def fit(self, X, y, sample_weight=None):
            Spy.before_fit(self, X, y)
            Spy.fits.append((self, np.array(X[0]), np.array(y)))
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return np.full(X[0].shape[0], self.classes_[0])

    Spy.fits, Spy.before_fit = [], lambda model, X, y: None

    class Plugin:
        @rkmflow.hookimpl
        def rkmflow_models(self):
            return {"spy": Spy}

    plugin = Plugin()
    rkmflow.plugins().register(plugin, "the tests' spy")
    yield Spy
    rkmflow.plugins().unregister(plugin)
