import numpy as np
import pytest

import rkmflow
from rkmflow.data.dataset import Dataset
from rkmflow.experiments.comparison.plan import DatasetSource


@pytest.fixture
def blobs():
    def make(seed=0, n=60, classes=2):
        y = np.arange(n) % classes
        return Dataset([np.random.default_rng(seed).normal(size=(n, 3)) + 0.8 * y[:, None]], y, f"set{seed}")

    return make


@pytest.fixture
def sources(blobs):
    return lambda count: [
        DatasetSource(f"set{seed}", lambda _, seed=seed: blobs(seed)) for seed in range(count)
    ]


@pytest.fixture
def spy():
    """The model `spy`. It notes what it is fitted on, after calling ``before_fit``."""

    class Spy(rkmflow.Classifier):
        tag: str = ""

        def learn(self, data):
            X, y = data.take()[0], data.classes[data.labels]
            Spy.before_fit(self, X, y)
            Spy.fits.append((self, X, y))

        def decide(self, views):
            return np.tile(-np.arange(len(self.classes_), dtype=float), (views[0].shape[0], 1))

    Spy.fits, Spy.before_fit = [], lambda model, X, y: None

    class Plugin:
        @rkmflow.hookimpl
        def rkmflow_models(self):
            return {"spy": Spy}

    plugin = Plugin()
    rkmflow.plugins().register(plugin, "the tests' spy")
    yield Spy
    rkmflow.plugins().unregister(plugin)
