import numpy as np
import pytest
from scipy import stats

from rkmflow.experiments import statistics
from rkmflow.experiments.comparison.papers import published


def table(name):
    values = published(name).accuracies
    datasets, models = (list(dict.fromkeys(key[i] for key in values)) for i in (1, 2))
    return models, np.array([[values[0, d, m] for m in models] for d in datasets])


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("tmvrkm_uci", [4.22, 5.70, 3.74, 3.06, 2.48, 1.80]),
        ("tmvrkm_awa", [2.35, 4.78, 3.72, 3.67, 4.46, 2.02]),
    ],
)
def test_tmvrkm_tables_give_their_printed_ranks_and_means(name, ranks):
    models, scores = table(name)
    assert scores.shape == (27, 6)
    assert statistics.average_ranks(scores) == pytest.approx(ranks, abs=0.005)
    printed = [published(name).printed_means[0, model] for model in models]
    assert scores.mean(axis=0) == pytest.approx(printed, abs=1e-4)


def test_cirkm_rows_do_not_give_their_printed_means():
    models, scores = table("cirkm_uci")
    assert len(scores) == 26 and (models[0], models[-1]) == ("RKM", "CI-RKM")
    assert scores.mean(axis=0)[[0, -1]] == pytest.approx([0.8546, 0.8534], abs=5e-5)
    assert statistics.average_ranks(scores)[[0, -1]] == pytest.approx([1.87, 2.37], abs=0.005)
    assert published("cirkm_uci").printed_means[0, "CI-RKM"] == pytest.approx(0.8594)


def test_the_papers_friedman_statistics_and_critical_difference():
    test = statistics.friedman([4.22, 5.70, 3.74, 3.06, 2.48, 1.80], 27)
    assert (test.chi2, test.f) == pytest.approx((73.59, 31.16), abs=0.005)
    # The paper rounds the studentised range to 2.850.
    assert statistics.critical_difference(6, 26) == pytest.approx(1.4788, abs=2e-4)
    assert statistics.critical_difference(6, 27) == pytest.approx(1.4511, abs=2e-4)


@pytest.mark.parametrize("seed", range(5))
def test_friedman_agrees_with_scipy(seed):
    scores = np.random.default_rng(seed).random((8 + seed, 3 + seed))
    ours = statistics.friedman(statistics.average_ranks(scores), len(scores))
    assert (ours.chi2, ours.chi2_p) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))


def test_iman_davenport_is_the_analysis_of_variance_of_the_ranks():
    scores = np.random.default_rng(0).random((9, 4))
    ranks = stats.rankdata(-scores, axis=1)
    between, within = 9 * ((ranks.mean(axis=0) - 2.5) ** 2).sum(), ((ranks - ranks.mean(axis=0)) ** 2).sum()
    f = (between / 3) / (within / 24)
    ours = statistics.friedman(ranks.mean(axis=0), 9)
    assert (ours.f, ours.f_p) == pytest.approx((f, stats.f.sf(f, 3, 24)))


def test_two_datasets_that_agree_prove_nothing():
    assert statistics.friedman([1, 2, 3], 2).f_p == pytest.approx(1 / 6)


def test_equal_scores_tie_whatever_their_last_bit():
    scores = [[0.1 + 0.2, 0.3], [0.5, 0.5]]
    assert statistics.average_ranks(scores).tolist() == [1.5, 1.5]
    [pair] = statistics.pairwise(scores)
    assert (pair.wins, pair.ties, pair.losses, pair.p) == (0, 2, 0, 1.0)
    assert statistics.friedman([1.5, 1.5], 2).f_p == 1


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert statistics.holm([0.7, 0.8]).tolist() == [1, 1]


def test_pairs_count_wins_and_correct_their_p_values():
    gaps = np.array([0, 1, 2, 3, 4, 5, 6, 7]) / 100
    pairs = statistics.pairwise(np.column_stack([0.5 + gaps, 0.5 + 0 * gaps, 0.5 + 2 * gaps]))
    assert [(p.first, p.second, p.wins, p.ties, p.losses) for p in pairs] == [
        (0, 1, 7, 1, 0),
        (0, 2, 0, 1, 7),
        (1, 2, 0, 1, 7),
    ]
    assert (pairs[0].p, pairs[0].holm_p) == pytest.approx((2 / 2**7, 6 / 2**7))


def test_cliques_are_the_largest_groups():
    assert statistics.cliques([3.0, 1.0, 1.5, 2.2, 5.0], 1.3) == [(1.0, 2.2), (2.2, 3.0)]
