"""Problems on which a learned kernel once collapsed, and generated ones on which it must keep up."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

import rkmflow
from rkmflow import BudgetError, LogisticRKM, MvRKM, RKMRegressor

TEST_ROWS = 1500


def default_model(table, **options):
    return rkmflow.train(table, label="y", evaluate="none", importance=False, **options).model


def noisy_rare_class(random, n):
    X = np.column_stack([random.lognormal(size=(n, 4)), random.poisson(0.4, (n, 3))])
    return X, random.random(n) < expit(0.8 * np.log(X[:, 0]) + 0.8 * X[:, 4] - 3.3)


@pytest.mark.parametrize("name", ["LogisticRKM", "MvRKM", "TMvRKM", "CIRKM", "RKM"])
def test_a_rare_class_is_not_memorised(name):
    X, y = noisy_rare_class(np.random.default_rng(0), 4500)
    values = (
        getattr(rkmflow, name)(kernel="learned", probability=False).fit(X[:1000], y[:1000])
    ).decision_function(X)
    assert roc_auc_score(y[:1000], values[:1000]) < 0.9
    assert roc_auc_score(y[1000:], values[1000:]) > roc_auc_score(y[1000:], X[1000:, 0])


@pytest.mark.filterwarnings("ignore:.*new shop")
@pytest.mark.parametrize("levels", [10, 300])
def test_a_new_level_is_predicted_at_about_the_mean(levels):
    random = np.random.default_rng(0)
    shop, x = random.integers(levels, size=400), random.normal(size=400)
    y = random.normal(size=levels)[shop] + 0.5 * x + random.normal(0, 0.1, 400)
    model = default_model(pd.DataFrame({"x": x, "shop": [f"shop {k}" for k in shop], "y": y}))
    predicted = model.predict(pd.DataFrame({"x": [0.0], "shop": ["new shop"]}))
    assert abs(predicted[0] - y.mean()) < 0.4 * y.std()


def subjects(random, count, revealing):
    """60 rows for each subject, who has one label: an interaction of two columns. Two more may name them."""
    groups = np.repeat(np.arange(count), 60)
    y, X = groups % 2, random.normal(size=(len(groups), 14))
    X[:, 0] = np.abs(X[:, 0]) * np.where((X[:, 1] > 0) == y, 1, -1)
    X[:, 2:4] += revealing * random.normal(size=(count, 2))[groups]
    return X, y, groups


@pytest.mark.parametrize("revealing", [0, 5])
def test_few_large_groups_still_teach_the_kernel(revealing):
    random = np.random.default_rng(0)
    X, y, groups = subjects(random, 12, revealing)
    model = LogisticRKM(kernel="learned", probability=False).fit(X, y, groups=groups)
    assert model.score(*subjects(random, 20, revealing)[:2]) > 0.9


@pytest.mark.parametrize("shift", [0, 273, -27])
def test_genotypes_beside_a_measurement_are_not_taken_for_text(shift):
    random = np.random.default_rng(0)
    X = np.column_stack([random.binomial(2, 0.08, (700, 800)), random.normal(27 + shift, 4, 700)])
    y = X[:, -1] > 27 + shift
    model = LogisticRKM(kernel="learned", probability=False).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.97


def test_a_symmetric_effect_of_one_column_in_a_wide_view():
    X = np.random.default_rng(0).uniform(-1, 1, (700, 700))
    y = np.abs(X[:, 7]) > 0.5
    model = LogisticRKM(kernel="learned", probability=False).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize("kind", [LogisticRKM, MvRKM])
def test_an_interaction_across_views(kind, tmp_path):
    A, B, C = np.random.default_rng(0).normal(size=(3, 1000, 3))
    y = A[:, 0] * B[:, 0] > 0
    kind(kernel="learned", probability=False).fit([A[:400], B[:400], C[:400]], y[:400]).save(
        tmp_path / "m.rkm"
    )
    model, queries = rkmflow.load(tmp_path / "m.rkm"), [A[400:], B[400:], C[400:]]
    assert model.score(queries, y[400:]) > 0.9
    assert model.view_weights_[2] < 0.05
    shares, bias = model.view_shares(queries)
    np.testing.assert_allclose(shares.sum(axis=1) + bias, model.decision_function(queries), atol=1e-8)


def test_the_budget_that_an_error_recommends_is_enough_to_learn():
    random = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = random.normal(size=(300, 5000))
    X[:, 5] += 3 * y
    with pytest.raises(BudgetError, match="Learning the kernel") as refusal:
        MvRKM(kernel="learned", memory="30MB").fit(X[:140], y[:140])
    memory = re.search(r"memory=(\w+)", str(refusal.value))[1]
    assert MvRKM(kernel="learned", memory=memory).fit(X[:140], y[:140]).score(X[140:], y[140:]) > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_tailed_cost_is_never_clearly_worse_than_its_mean(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(20_500, 3)), random.integers(2, size=(20_500, 3))])
    y = np.exp(0.3 * X[:, 0] + 0.3 * X[:, 3] + random.normal(0, 1.5, 20_500)) * (random.random(20_500) < 0.8)
    model = RKMRegressor(kernel="learned", intervals=False).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > -0.02


@pytest.mark.parametrize("kind", [LogisticRKM, MvRKM])
def test_rows_that_recur_are_recalled_and_new_rows_lose_nothing(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(2300, 4))
    y = X[:, 0] + random.normal(size=2300) > 0
    recurring = np.concatenate([np.arange(300), np.arange(100)])
    with_copies, plain = (
        kind(kernel="learned", probability=False).fit(X[rows], y[rows])
        for rows in (recurring, np.arange(300))
    )
    assert with_copies.score(X[100:300], y[100:300]) > 0.97
    assert with_copies.score(X[300:], y[300:]) > plain.score(X[300:], y[300:]) - 0.015


def test_rows_that_are_equal_by_chance_get_no_term_of_their_own():
    random = np.random.default_rng(0)
    X = random.integers(4, size=(300, 3)).astype(float)
    X[1], groups = X[0], np.maximum(np.arange(300), 1)
    model = LogisticRKM(kernel="learned", probability=False).fit(X, X[:, 0] > X[:, 1], groups=groups)
    assert len(model.kernel_.kernels[0].learned_terms) == 2


def test_fifty_classes_of_six_rows_are_within_reach_of_a_grid():
    random = np.random.default_rng(1)
    y = np.arange(3300) % 50
    X = random.normal(0, 0.6, (50, 20))[y] + random.normal(size=(3300, 20))
    learned, grid = (
        model.fit(X[:300], y[:300]).score(X[300:], y[300:])
        for model in (MvRKM(kernel="learned"), rkmflow.RKMSearchCV(MvRKM(), "grid"))
    )
    assert learned > grid - 0.02


# Generated problems. Each gives a table and a latent value of about unit variance.


def linear(random, n):
    X = random.normal(size=(n, 10))
    return pd.DataFrame(X), X @ random.normal(size=10) / 3


def noise(random, n):
    return pd.DataFrame(random.normal(size=(n, 8))), np.zeros(n)


def many_levels(random, n):
    codes, x = random.zipf(1.3, (n, 2)) % 200, random.normal(size=n)
    table = pd.DataFrame(codes).map("level {}".format).assign(x=x)
    return table, random.normal(size=200)[codes[:, 0]] + x / 2


def steps(random, n):
    X = random.lognormal(size=(n, 8))
    return pd.DataFrame(X), 2.0 * (X[:, 0] > 1.5) * (X[:, 1] < 2) + (X[:, 2] > 0.7) - 1


def wide(random, n):
    X = random.normal(size=(n, 600))
    return pd.DataFrame(X), X[:, :3].sum(axis=1) / 1.7


def heavy_tails(random, n):
    X = random.standard_t(1.5, (n, 6))
    return pd.DataFrame(X), np.tanh(X[:, 0]) + np.tanh(X[:, 1])


PROBLEMS = [(linear, 40), (linear, 300), (noise, 300), (many_levels, 400), (steps, 60), (steps, 300)]
PROBLEMS += [(wide, 150), (heavy_tails, 300)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("label", ["number", "class", "rare class"])
@pytest.mark.parametrize(("make", "n"), PROBLEMS)
def test_the_default_is_never_clearly_worse_than_both_a_linear_model_and_a_forest(make, n, label):
    random = np.random.default_rng([n, len(label)])
    table, latent = make(random, n + TEST_ROWS)
    table = table.add_prefix("column ")
    y = latent + random.logistic(0, 0.4, len(table))
    if label != "number":
        y = y > np.quantile(y[:n], 0.5 if label == "class" else 0.9)
    model = default_model(table[:n].assign(y=y[:n]))
    X = pd.get_dummies(table).to_numpy(float)
    X = StandardScaler().fit(X[:n]).transform(X)

    if label == "number":
        peers = [Ridge(10), RandomForestRegressor(20, min_samples_leaf=3, max_features=0.3, random_state=0)]
        scores = [r2_score(y[n:], peer.fit(X[:n], y[:n]).predict(X[n:])) for peer in peers]
        assert r2_score(y[n:], model.predict(table[n:])) > min(scores) - 0.03
        return
    peers = [LogisticRegression(C=0.3), RandomForestClassifier(30, min_samples_leaf=3, random_state=0)]
    theirs = [peer.fit(X[:n], y[:n]).predict_proba(X[n:])[:, 1].clip(0.01, 0.99) for peer in peers]
    ours = model.predict_proba(table[n:])[:, 1]
    assert roc_auc_score(y[n:], ours) > min(roc_auc_score(y[n:], own) for own in theirs) - 0.04
    assert log_loss(y[n:], ours) < 1.1 * max(log_loss(y[n:], own) for own in theirs)
