"""device="cuda" on models, runs and clusters gives what the processor gives."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from sklearn.base import clone

import rkmflow
from rkmflow import BorderedClassifier, BorderedSystem, LogisticRKM, MvRKM, RKMRegressor, TMvRKM
from rkmflow.operator import offloaded
from rkmflow.operator.cuda import kernel as card_kernel
from rkmflow.runtime import workspace
from rkmflow.solvers import solve

N = 240


@pytest.fixture(autouse=True)
def products(monkeypatch):
    """The shapes that the card multiplies, without its checks on a sample. No work is too small for it."""
    monkeypatch.setattr(solve, "DIRECT_ROWS", 0)
    monkeypatch.setattr(offloaded, "WORTH_SENDING", 0)
    shapes, multiply = [], card_kernel.CardKernel.multiply

    def noted(self, left, right, *given, **options):
        if max(len(left), len(right)) > card_kernel.SAMPLE_ROWS:
            shapes.append((len(left), len(right)))
        return multiply(self, left, right, *given, **options)

    monkeypatch.setattr(card_kernel.CardKernel, "multiply", noted)
    return shapes


def rows(n=N, classes=2, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return [random.normal(size=(n, width)) + y[:, None] for width in (2, 1)], y


class Plugin(BorderedClassifier):
    def systems(self, problem):
        yield BorderedSystem(problem.signs() + problem.kernel @ problem.signs() / len(problem), self.rho)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (MvRKM(kernel=["rbf", "laplacian"], weighting="class_informed"), 3),
        (TMvRKM(), 2),
        (LogisticRKM(), 2),
        (RKMRegressor(solver="direct", intervals=False), 5),
        (MvRKM(solver="nystrom", n_centres=70), 2),
        (Plugin(solver="cg"), 2),
    ],
    ids=["weighted", "twin", "logistic", "direct", "nystrom", "plugin"],
)
def test_a_model_fits_and_predicts_as_on_the_processor(model, classes, products):
    views, y = rows(classes=classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, N)
    queries = rows(200, seed=2)[0]
    method = "predict" if isinstance(model, RKMRegressor) else "decision_function"
    expected = getattr(clone(model).fit(views, y, weights), method)(queries)
    assert not products
    on_card = clone(model).set_params(device="cuda").fit(views, y, weights)
    assert on_card.converged_ and (products or model.solver == "nystrom")
    products.clear()
    assert_allclose(getattr(on_card, method)(queries), expected, atol=1e-4 * expected.std())
    assert products or isinstance(model, TMvRKM)  # whose few rows of each class are predicted as one tile


def test_a_run_with_categories_and_text_opens_where_there_is_no_card(products, monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(60)])
    table = pd.DataFrame({"x": random.normal(size=N), "town": random.choice(list("abcdef"), N)})
    table["note"] = [" ".join(random.choice(words, 8)) for _ in range(N)]
    table["y"] = table.x + (table.town < "c") + table.note.str.count("word1") + 0.1 * random.normal(size=N)
    options = {"label": "y", "text": ["note"], "evaluate": "none", "importance": False}
    expected = rkmflow.train(table, **options).model.predict(table)
    run = rkmflow.train(table, device="cuda", folder=tmp_path, **options)
    terms = [term.kernel for term in run.model.model.kernel_.terms]
    assert any(getattr(term, "categories", 0) for term in terms)
    assert any(isinstance(term, rkmflow.kernels.builtin.Linear) for term in terms)
    assert (N, N) in products
    products.clear()
    monkeypatch.setattr(offloaded, "has_card", lambda: False)
    assert_allclose(rkmflow.load(tmp_path / "model.rkm").predict(table), expected, atol=1e-4)
    assert not products


def test_workers_that_have_a_card_use_it(products, monkeypatch):
    views, y = rows(400)
    expected = MvRKM().fit(views, y).decision_function(views)
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **loopback) as client:
        with_card = min(client.nthreads())
        asked = []

        def has_card():
            asked.append(workspace.current_worker().address)
            return asked[-1] == with_card

        monkeypatch.setattr(offloaded, "has_card", has_card)
        monkeypatch.setattr("rkmflow.operator.blocked.block_rows", lambda *_: 200)
        model = MvRKM(solver="cg", device="cuda", lam=1.0).fit(views, y)
        monkeypatch.setattr(offloaded, "has_card", lambda: False)
    assert len(set(asked)) == 2 and set(products) == {(200, 200)}
    assert_allclose(model.decision_function(views), expected, atol=1e-4)
