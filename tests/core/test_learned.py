"""The learned kernel: its gradients, what it learns, and the rows that it takes."""

import copy
import pickle

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

import rkmflow
from rkmflow import InputError, Kernel, MvRKM, RKMRegressor
from rkmflow.kernels.builtin import Linear
from rkmflow.learning import fit, sample
from rkmflow.learning.batches import batches_of_steps
from rkmflow.learning.columns import RankColumns, SoftColumns, WordColumns
from rkmflow.learning.evidence import GaussianEvidence
from rkmflow.learning.kernel import Learned
from rkmflow.learning.left_out import LeftOutError
from rkmflow.learning.likelihood import Bernoulli
from rkmflow.learning.propagation import PropagatedEvidence
from rkmflow.learning.term_sum import TermSum
from rkmflow.learning.trainable import FixedKernel
from rkmflow.learning.views import LearnedView
from rkmflow.rows.schema import Column, Kind, Schema
from rkmflow.runtime.engine import Engine


def table(n=300, seed=0):
    """Skewed columns of wild scales. The label is an interaction of the first two."""
    hidden = np.random.default_rng(seed).normal(size=(n, 8))
    return np.exp(hidden) * 10.0 ** np.arange(-3, 5), hidden[:, 0] * hidden[:, 1] > 0


def words(n=200, seed=0):
    random = np.random.default_rng(seed)
    topic = np.arange(n) % 2
    rates = np.tile(3 / np.arange(5, 705), (n, 1)) * random.uniform(1, 6, (n, 1))
    rates[:, 20:60] *= 1 + 2 * (topic[:, None] == np.arange(40) % 2)
    return random.poisson(rates).astype(float), topic


def learned_view(X, schema=None):
    return LearnedView(Learned(), X, schema or Schema.of_array(X), np.zeros((X.shape[0], 1)), X.shape[0])


def mixed_table(random):
    """Three numbers, an indicator and two categories."""
    codes = random.integers(0, [2, 3, 6], (40, 3))
    columns = [Column("x", width=3), Column("flag", Kind.INDICATOR)]
    columns += [Column(name, Kind.CATEGORY, tuple("abcdef")[:count]) for name, count in [("c", 3), ("d", 6)]]
    return np.hstack([random.normal(size=(40, 3)).round(1), codes]), Schema(tuple(columns))


@pytest.mark.parametrize("loss", ["squared", "logistic", "left out"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
def test_gradients_match_finite_differences(loss, pooled, grouped):
    random = np.random.default_rng(0)
    X, schema = mixed_table(random)
    wide = sparse.random_array((40, 600), density=0.03, rng=1, format="csr")
    terms = [
        *learned_view(X, schema).terms,
        *learned_view(wide).terms,
        FixedKernel(Linear(), X + 5, np.float64),
    ]
    pools = (np.arange(len(terms)) > 1) * pooled * 1
    kernel = TermSum(terms, pools, np.array([0.3, 0.7] if pooled else [1.0]))
    targets, weights = random.normal(size=(40, 2)), random.uniform(0.2, 1, 40)
    groups = np.arange(40) // 3 if grouped else None
    if loss == "squared":
        objective = GaussianEvidence(kernel, targets, weights, groups)
    elif loss == "left out":
        objective = LeftOutError(kernel, targets, weights, np.arange(40) % (3 if grouped else 40))
    else:
        objective = PropagatedEvidence(kernel, Bernoulli(np.sign(targets)), weights, groups, 3.0)
    batches, engine = np.split(np.arange(40), [15]), Engine(1)
    for parameter in objective.evaluate(batches, engine)[1]:
        parameter.value += random.normal(0, 0.3, parameter.value.shape)

    def evaluated():
        """On a copy of the sites, which an evaluation updates."""
        twin = copy.copy(objective)
        twin.sites = copy.deepcopy(getattr(objective, "sites", None))
        return twin.evaluate(batches, engine)

    gradients = evaluated()[1]
    assert len(gradients) == 11 + len(terms) + 1 + (grouped and loss != "left out")
    for parameter, gradient in gradients.items():
        direction, start = random.normal(size=parameter.value.shape), parameter.value
        losses = []
        for step in (1e-5, -1e-5):
            parameter.value = start + step * direction
            losses.append(evaluated()[0])
        parameter.value = start
        assert np.sum(gradient * direction) == pytest.approx(
            (losses[0] - losses[1]) / 2e-5, rel=1e-4, abs=1e-8
        )


def test_categories_give_the_kernel_of_their_scaled_indicators():
    random = np.random.default_rng(0)
    X, schema = mixed_table(random)
    view = learned_view(X, schema)
    for term in view.terms[:2]:
        term.log_level_factors.value += random.normal(0, 0.5, 9)
    indicators = np.hstack([np.eye(3)[X[:, 4].astype(int)], np.eye(6)[X[:, 5].astype(int)]])
    smooth, rank = (term.kernel() for term in view.terms[:2])
    points = np.hstack([smooth.prepare(X)[:, :4], indicators * smooth.level_costs**0.5])
    r = np.sqrt(3) * cdist(points, points)
    assert_allclose(smooth.tile(smooth.prepare(X), smooth.prepare(X)), (1 + r) * np.exp(-r), atol=1e-9)
    points = np.hstack([rank.prepare(X)[:, :4], indicators * rank.level_costs])
    expected = np.exp(-cdist(points, points, "cityblock"))
    assert_allclose(view.terms[1].values(np.arange(40)).matrix, expected, atol=1e-9)


def test_the_finished_kernel_is_the_one_that_was_learned_and_follows_its_formula():
    X, random = table(60)[0][:, :3], np.random.default_rng(1)
    view = learned_view(X)
    smooth, rank = view.terms
    for parameter in (smooth.log_scales, smooth.mixing.free, smooth.mixing.whitening, rank.log_scales):
        parameter.value += random.normal(0, 0.3, parameter.value.shape)
    rank.log_slopes.value += random.normal(0, 0.5, (3, 32))
    kernel, weight = view.finish(np.array([0.1, 0.3]))
    while_learning = 0.25 * smooth.values(np.arange(60)).matrix + 0.75 * rank.values(np.arange(60)).matrix

    lower, median, upper = np.percentile(X, [25, 50, 75], axis=0)
    soft = np.arcsinh((X - median) / (2 * (upper - lower) / 1.35))
    soft /= soft.std(axis=0)
    covariance = np.corrcoef(soft.T) + 1e-3 * np.eye(3)
    whitener = fractional_matrix_power(covariance, -float(smooth.mixing.whitening.value) / 2)
    whitener *= np.sqrt(np.trace(covariance) / np.trace(whitener @ covariance @ whitener))
    points = soft * smooth.kernel().scales @ whitener @ (np.eye(3) + smooth.mixing.free.value)
    edges = np.linspace(1, 60, 33)
    heights = np.cumsum(np.c_[np.zeros(3), np.exp(rank.log_slopes.value)], axis=1) * (edges[1] - edges[0])
    ranks = np.column_stack([np.interp(rankdata(x), edges, own) for x, own in zip(X.T, heights, strict=True)])
    ranks *= rank.kernel().scales / np.arange(60).std()
    r = np.sqrt(3) * cdist(points, points)
    expected = 0.25 * (1 + r) * np.exp(-r) + 0.75 * np.exp(-cdist(ranks, ranks, "cityblock"))
    assert weight == pytest.approx(0.4)
    assert_allclose(kernel.tile(X, X), expected, atol=1e-9)
    assert_allclose(while_learning, expected, atol=1e-9)


@pytest.mark.parametrize("name", ["RKM", "CIRKM", "MvRKM"])
def test_it_finds_an_interaction_among_raw_columns(name):
    model = getattr(rkmflow, name)(kernel="learned").fit(*table())
    assert model.score(*table(seed=1)) > 0.9
    assert set(np.argsort(model.kernel_.kernels[0].column_scales)[-2:]) == {0, 1}


def test_units_and_offsets_do_not_matter():
    (X, y), (queries, _) = table(150), table(50, seed=1)
    plain = MvRKM(kernel="learned").fit(X, y).decision_function(queries)
    moved = MvRKM(kernel="learned").fit(1e6 * X + 1e9, y).decision_function(1e6 * queries + 1e9)
    assert_allclose(moved, plain, atol=0.02)


@pytest.mark.parametrize("mostly_zero", [False, True])
def test_three_wild_cells_cost_under_a_point(mostly_zero):
    random = np.random.default_rng(0)
    X = random.normal(size=(2400, 5))
    if mostly_zero:
        X[:, 0] = np.maximum(X[:, 0] - 0.8, 0)
    y, spoiled = 3 * X[:, 0] + X[:, 1] > 0.5, X[:400].copy()
    spoiled[:3, 0] = 999999
    clean, wild = (
        MvRKM(kernel="learned").fit(rows, y[:400]).score(X[400:], y[400:]) for rows in (X[:400], spoiled)
    )
    assert clean > 0.95 and wild > clean - 0.01


def test_a_difference_of_columns_is_learned(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 6))
    y = np.sin(1.5 * (X[:, 0] - X[:, 1] + X[:, 2] - X[:, 3]))
    mixed = RKMRegressor(kernel="learned", intervals=False).fit(X[:300], y[:300]).score(X[300:], y[300:])
    monkeypatch.setattr("rkmflow.learning.views.MOST_MIXED", 0)
    apart = RKMRegressor(kernel="learned", intervals=False).fit(X[:300], y[:300]).score(X[300:], y[300:])
    assert mixed > apart + 0.2


def test_a_few_useful_columns_among_thousands():
    X = np.random.default_rng(0).normal(size=(500, 3000))
    y = X[:, [10, 700, 1500]].sum(axis=1) > 0
    assert MvRKM(kernel="learned").fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.85


def one_hot_table(n=200, seed=0):
    X, y = table(n, seed)
    codes = np.random.default_rng(seed).integers(600, size=n)
    return np.hstack([X[:, :2], np.eye(600)[codes]]), y


def narrow_counts(n=200, seed=0):
    X = np.random.default_rng(seed).poisson(0.7, (n, 6)).astype(float)
    return X, X[:, 0] > X[:, 1]


@pytest.mark.parametrize(
    ("make", "kind"), [(words, WordColumns), (one_hot_table, SoftColumns), (narrow_counts, SoftColumns)]
)
def test_sparse_and_dense_rows_give_one_model_which_is_saved(make, kind, tmp_path):
    (X, y), (queries, truth) = make(), make(seed=1)
    from_dense = MvRKM(kernel="learned").fit(X, y)
    MvRKM(kernel="learned").fit(sparse.csr_array(X), y).save(tmp_path / "model.rkm")
    from_sparse = rkmflow.load(tmp_path / "model.rkm")
    assert type(from_sparse.kernel_.kernels[0].learned_terms[0].column_map) is kind
    assert all(map(sparse.issparse, from_sparse.kernel_.prepare([sparse.csr_array(queries)])))
    assert_allclose(from_sparse.decision_function(queries), from_dense.decision_function(queries), atol=0.02)
    assert from_dense.score(queries, truth) > 0.85


def test_ranks_of_many_values_are_close_and_stop_at_the_ends():
    X = np.random.default_rng(0).lognormal(size=(2000, 1))
    ranked = RankColumns.fit(X, np.arange(1), np.array([False]), keeps_zero=False)
    exact = rankdata(X, axis=0)
    assert_allclose(ranked.apply(X), (exact - exact.mean()) / exact.std(), atol=0.015)
    assert ranked.apply(np.array([[1e9]])) == ranked.apply(X).max()


def test_a_noise_view_gets_little_weight_unless_the_weights_are_given():
    X, y = table()
    views = [X[:, :2], X[:, 2:]]
    assert MvRKM(kernel="learned").fit(views, y).view_weights_[1] < 0.05
    assert_allclose(MvRKM(kernel="learned", view_weights=[1, 3]).fit(views, y).view_weights_, [0.25, 0.75])


class Sigmoid(Kernel):
    def tile(self, left, right):
        return np.tanh(left @ right.T)


def test_given_kernels_are_weighed_whatever_their_scale_and_even_if_indefinite():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 300, 3))
    y, kernels = signal.sum(axis=1) > 0, [1e-4 * signal @ signal.T, 1e4 * (noise + 9) @ (noise + 9).T]
    model = MvRKM(kernel="precomputed", view_weights="learned").fit([K[:200, :200] for K in kernels], y[:200])
    assert model.score([K[200:, :200] for K in kernels], y[200:]) > 0.93
    model = MvRKM(kernel=Sigmoid(), view_weights="learned").fit(signal[:200], y[:200])
    assert model.score(signal[200:], y[200:]) > 0.9


@pytest.mark.parametrize("flipped", [0, 0.15])
def test_groups_do_not_teach_it_to_recognise_them(flipped):
    """The last columns tell the patients apart and say nothing of the label."""
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), 6)
    sick = random.random(400)[groups] < 0.5
    X = np.column_stack([sick + random.normal(0, 0.5, 2400), random.normal(size=(400, 3))[groups]])
    y = sick ^ (random.random(2400) < flipped)
    leaky, honest = (
        MvRKM(kernel="learned").fit(X[:360], y[:360], groups=given).score(X[360:], sick[360:])
        for given in (np.arange(360), groups[:360])
    )
    assert honest > max(0.78, leaky + 0.05)


def test_a_few_large_groups_still_teach_the_columns():
    X, y = table()
    model = MvRKM(kernel="learned").fit(X, y, groups=np.arange(300) % 3)
    assert model.score(*table(seed=1)) > 0.9


def test_rows_of_slight_weight_teach_nothing_and_the_scale_of_weights_is_idle():
    X, y = table(400)
    y[200:] = X[200:, 5] > np.median(X[:, 5])
    weights = np.repeat([1, 1e-4], 200)
    model, scaled = (
        MvRKM(kernel="learned").fit(X, y, sample_weight=factor * weights) for factor in (1, 1024)
    )
    assert set(np.argsort(model.kernel_.kernels[0].column_scales)[-2:]) == {0, 1}
    assert_allclose(scaled.decision_function(X), model.decision_function(X), atol=1e-3)


def test_the_sample_holds_every_class_and_ignores_threads_and_ample_budgets(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 300)
    monkeypatch.setattr(sample, "BATCH_ROWS", 64)
    seen = []
    monkeypatch.setattr(
        fit, "GaussianEvidence", lambda *given: seen.append(given[1]) or GaussianEvidence(*given)
    )
    X, y = table(900)
    y = np.where(np.arange(900) == 7, 2, y)
    scales = []
    for threads, memory in [(1, "100MB"), (3, "4GB")]:
        with dask.config.set(num_workers=threads):
            scales.append(MvRKM(kernel="learned", memory=memory).fit(X, y).kernel_.kernels[0].column_scales)
    assert_array_equal(*scales)
    assert len(seen[0]) == 300 and (seen[0].max(axis=0) > 0).all()


def test_batches_are_neighbourhoods_with_one_row_of_each_group():
    points, groups = np.random.default_rng(0).random((800, 2)), np.arange(800) // 2
    batches = next(batches_of_steps(lambda: [points], groups, 100, seed=0))
    assert sorted(groups[np.concatenate(batches)]) == list(range(400))
    assert max(points[rows].var(axis=0).sum() for rows in batches) < 0.7 * points.var(axis=0).sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "X",
    [
        np.ones((6, 3)),
        np.eye(2),
        np.eye(6) * 1e-120,
        np.eye(6, 700),
        sparse.csr_array((6, 700)),
        np.eye(6, 1),
    ],
    ids=["constant", "two rows", "tiny", "wide", "empty", "one column"],
)
def test_odd_rows_give_finite_values(X):
    y = np.arange(X.shape[0]) % 2
    assert np.isfinite(MvRKM(kernel="learned").fit(X, y).decision_function(X)).all()


def test_it_says_that_it_needs_a_target():
    with pytest.raises(InputError, match="until a model has learned it"):
        Learned().tile(np.eye(2), np.eye(2))


@pytest.mark.parametrize("name", ["MvRKM", "TMvRKM"])
def test_a_fitted_models_rows_are_prepared_once_and_never_for_another_kernel(name, monkeypatch):
    X, y = table(400)
    model = getattr(rkmflow, name)(kernel="learned").fit([X[:, :4], X[:, 4:]], y)
    asked, size = [X[:5, :4], X[:5, 4:]], len(pickle.dumps(model))
    expected = pickle.loads(pickle.dumps(model)).decision_function(asked)
    shares, bias = model.view_shares(asked)  # each view's kernel alone, on the same rows
    assert_allclose(shares.sum(axis=1) + bias, expected, atol=1e-9)
    assert_array_equal(model.decision_function(asked), expected)

    counts, apply = [], SoftColumns.apply
    monkeypatch.setattr(
        SoftColumns, "apply", lambda self, rows: counts.append(len(rows)) or apply(self, rows)
    )
    assert_array_equal(model.decision_function(asked), expected)
    assert set(counts) == {5} and len(pickle.dumps(model)) == size
