import threading
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from rkmflow import RKM, InputError, PluginError
from rkmflow.data.dataset import Dataset
from rkmflow.data.splitting import split
from rkmflow.experiments.comparison.contenders import Contender, parse_contenders
from rkmflow.experiments.comparison.noise import flip_labels
from rkmflow.experiments.comparison.plan import ComparisonPlan, DatasetSource, Method
from rkmflow.experiments.comparison.runner import run_comparison
from rkmflow.experiments.comparison.sensitivity import over_grid, surfaces
from rkmflow.experiments.comparison.store import CellStore
from rkmflow.experiments.comparison.tables import tables
from rkmflow.rows.folds import make_folds
from rkmflow.workflow.comparison.sources import parse_sources
from rkmflow.workflow.folder import RunFolder

GRID = {"sigma": [0.5, 2.0, 8.0], "eta": [0.03, 3.0]}


def compare(plan, path):
    with RunFolder(path, "compare") as folder:
        return run_comparison(plan, CellStore(folder.file, folder.earlier_files()))


def spies(*tags):
    return [Contender("spy", tag, {"tag": tag}, "none") for tag in tags]


def plain_search(dataset, seed):
    train, test = split(dataset, 0.3, seed)
    scaler = StandardScaler().fit(train.views[0])
    search = GridSearchCV(RKM(), GRID, cv=make_folds(train.labels, 5, seed))
    return search.fit(scaler.transform(train.views[0]), train.labels), scaler, train, test


def test_a_cell_equals_a_plain_nested_search(tmp_path, blobs, sources):
    comparison = compare(
        ComparisonPlan([Contender("rkm", "rkm", search=GRID)], sources(1), splits=2, seed=3), tmp_path
    )
    accuracies = []
    for (cell, outcome), seed in zip(comparison.outcomes, (3, 4), strict=True):
        search, scaler, train, test = plain_search(blobs(), seed)
        model = RKM(**outcome.params).fit(scaler.transform(train.views[0]), train.labels)
        accuracies.append(model.score(scaler.transform(test.views[0]), test.labels))
        assert cell.seed == seed and outcome.best_fold_mean == pytest.approx(search.best_score_)
        assert outcome.scores["accuracy"] == pytest.approx(accuracies[-1])
    entry = tables(comparison)[0].entries["set0"]["rkm"]
    assert (entry.mean, entry.spread) == pytest.approx((np.mean(accuracies), np.std(accuracies, ddof=1)))


def test_sensitivity_equals_plain_cross_validation(tmp_path, blobs, sources):
    plan = over_grid(ComparisonPlan([Contender("rkm", "rkm")], sources(1), splits=2), GRID)
    compare(plan, tmp_path)
    [surface] = surfaces(compare(plan, tmp_path))  # from the stored cells
    plain = [plain_search(blobs(), seed)[0].cv_results_["mean_test_score"] for seed in (0, 1)]
    assert surface.scores == pytest.approx(np.mean(plain, axis=0).reshape(2, 3).T)


def test_sensitivity_takes_the_papers_values_and_refuses_what_it_cannot_vary(sources):
    axes = {"eta": None, "sigma": None}
    grid = over_grid(ComparisonPlan([Contender("rkm", "rkm")], sources(1)), axes).contenders[0].search
    assert grid["sigma"] == [2.0**i for i in range(-5, 6)] and len(grid["eta"]) == 11
    with pytest.raises(InputError, match=r"sensitivity=\{'sigma'"):
        over_grid(ComparisonPlan([Contender("rkm", "rkm", {"sigma": 2})], sources(1)), axes)
    with pytest.raises(InputError, match="Did you mean 'eta'"):
        over_grid(ComparisonPlan([Contender("rkm", "rkm")], sources(1)), {"etta": None, "sigma": None})


def test_models_share_splits_and_flips_and_test_labels_stay_clean(tmp_path, spy):
    y = np.arange(100) < 30
    data = Dataset([np.column_stack([np.arange(100.0), y])], y.astype(int), scaling="none")
    comparison = compare(
        ComparisonPlan(spies("a", "b"), [DatasetSource("d", lambda _: data)], splits=2, noise=[0.2]), tmp_path
    )
    seen = {(model.tag, model.random_state): (X, labels) for model, X, labels in spy.fits}
    for seed in (0, 1):
        (X, labels), (other_X, other_labels) = seen["a", seed], seen["b", seed]
        assert np.array_equal(X, other_X) and np.array_equal(labels, other_labels)
        assert len(X) == 70 and (labels != X[:, 1]).sum() == 14
    assert not np.array_equal(seen["a", 0][0], seen["a", 1][0])
    assert {outcome.scores["accuracy"] for _, outcome in comparison.outcomes} == {0.7}


def test_flips_change_the_class_and_are_nested():
    labels = np.repeat(["a", "b", "c"], 100)
    few, many = flip_labels(labels, 0.05, 1) != labels, flip_labels(labels, 0.2, 1) != labels
    assert (few.sum(), many.sum()) == (15, 60) and many[few].all()


def test_an_interrupted_run_keeps_its_cells_and_resumes(tmp_path, spy, sources):
    def interrupt(model, X, y):
        if len(spy.fits) == 4:
            raise KeyboardInterrupt

    plan, spy.before_fit = ComparisonPlan(spies("a"), sources(2)), interrupt
    with dask.config.set(num_workers=1), pytest.raises(KeyboardInterrupt):
        compare(plan, tmp_path)
    spy.before_fit = lambda *_: None
    comparison = compare(plan, tmp_path)
    assert (comparison.reused, len(comparison.outcomes), len(spy.fits)) == (4, 6, 6)


def test_stored_cells_do_not_outlive_their_data_or_settings(tmp_path, spy, sources, blobs, caplog):
    plan = ComparisonPlan(spies("a"), sources(2), splits=1)
    compare(plan, tmp_path)
    changed = replace(plan, sources=[plan.sources[0], DatasetSource("set1", lambda _: blobs(9))])
    assert compare(changed, tmp_path).reused == 1 and "set1 has changed" in caplog.text
    for other in ({"method": Method(0.4)}, {"contenders": spies("b")}, {"seed": 1}, {"noise": [0.1]}):
        assert compare(replace(plan, **other), tmp_path).reused == 0
    assert compare(plan, tmp_path).reused == 2
    for file in (tmp_path / "cells").iterdir():
        file.write_text('{"scores": ')
    again = compare(plan, tmp_path)
    assert (again.reused, len(again.outcomes)) == (0, 2)


def test_failures_are_reported_left_out_of_ranks_and_tried_again(tmp_path, spy, sources, blobs):
    def fail(model, X, y):
        if model.tag == "never" or (model.tag == "b" and len(y) > 50 and model.random_state == 1):
            raise ZeroDivisionError("oops")

    plan = ComparisonPlan(
        spies("a", "b", "never"), [*sources(2), DatasetSource("big", lambda _: blobs(5, 100))], splits=2
    )
    spy.before_fit = fail
    comparison = compare(plan, tmp_path)
    assert [failure.message for _, failure in comparison.failures] == ["ZeroDivisionError: oops"] * 7
    [table] = tables(comparison)
    assert (table.common, list(table.ranks), list(table.entries["big"])) == (
        ["set0", "set1"],
        ["a", "b"],
        ["a"],
    )
    spy.before_fit = lambda *_: None
    again = compare(plan, tmp_path)
    assert (again.reused, again.failures) == (11, [])


def test_cells_run_side_by_side_within_the_budget(tmp_path, spy, sources):
    both = threading.Barrier(2, timeout=20)
    spy.before_fit = lambda *_: both.wait()
    with dask.config.set(num_workers=2):
        comparison = compare(ComparisonPlan(spies("a"), sources(1), splits=2, memory="200MB"), tmp_path)
    assert not comparison.failures and [model.memory for model, *_ in spy.fits] == [100_000_000] * 2


def test_dask_views_and_own_test_rows(tmp_path, blobs):
    dense, lazy, own = blobs(), blobs(), blobs(1)
    lazy.views, own.test = [da.from_array(dense.views[0] + 1, chunks=(25, 3))], blobs(2)
    given = [
        DatasetSource("dense", lambda _: dense),
        DatasetSource("lazy", lambda _: lazy),
        DatasetSource("own", lambda _: own),
    ]
    comparison = compare(ComparisonPlan([Contender("mvrkm", "m", search="none")], given, splits=2), tmp_path)
    entries = tables(comparison)[0].entries
    assert entries["lazy"]["m"].mean == entries["dense"]["m"].mean
    assert entries["own"]["m"].spread is None and "own test rows" in comparison.datasets["own"].note


def test_missing_data_is_listed_and_never_replaced(tmp_path, monkeypatch, spy, sources):
    monkeypatch.setenv("RKMFLOW_DATA", str(tmp_path / "empty"))
    absent = parse_sources(["uci:aus"])
    comparison = compare(ComparisonPlan(spies("a"), [*absent, *sources(1)]), tmp_path)
    assert list(comparison.datasets) == ["set0"] and "aus.csv" in comparison.missing["aus"]
    with pytest.raises(InputError, match=r"No dataset could be loaded(.|\n)*aus\.csv"):
        compare(ComparisonPlan(spies("a"), absent), tmp_path)


def test_relative_widths_halving_and_fixed_parameters(tmp_path, sources, blobs):
    columns = [
        Contender("rkm", "free", search="paper", halving=50),
        Contender("rkm", "held", {"lam": 1.0}, "paper"),
    ]
    given = [*sources(1), DatasetSource("big", lambda _: blobs(5, 100))]
    comparison = compare(ComparisonPlan(columns, given, Method(relative_sigma=True), splits=1), tmp_path)
    tuned = [set(outcome.params) for _, outcome in comparison.outcomes]
    assert tuned[:2] == [{"sigma_factor", "eta", "lam"}, {"sigma_factor", "eta"}]
    assert [outcome.halved for _, outcome in comparison.outcomes] == [False, False, True, False]


def test_short_forms_of_models():
    entries = ["svc", {"model": "rkm", "sigma": 2}, {"model": "rkm", "title": "Raw", "search": "none"}]
    columns = parse_contenders(entries, {"lam": 3}, search="paper")
    assert [(c.title, c.params, c.search) for c in columns] == [
        ("svc", {}, "paper"),
        ("rkm (sigma=2)", {"lam": 3, "sigma": 2}, "paper"),
        ("Raw", {"lam": 3}, "none"),
    ]


def test_short_forms_of_datasets():
    entries = ["digits", "uci:aus", "x/a.csv", "y/a.csv", ["u.npy", "v.npy"], {"path": "b.csv", "label": "z"}]
    found = parse_sources(entries, {"label": "y"})
    assert [source.title for source in found] == ["digits", "aus", "x/a.csv", "y/a.csv", "u + v", "b"]
    assert [source.load.args[1].get("label") for source in found] == [None, None, "y", "y", "y", "z"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: parse_contenders(["rkn"]), "Did you mean 'rkm'"),
        (lambda s: parse_contenders(["svc"], {"lam": 1}), "none of the compared models"),
        (
            lambda s: ComparisonPlan(parse_contenders([{"model": "rkm", "sigmaa": 1}]), s),
            "Did you mean 'sigma'",
        ),
        (lambda s: ComparisonPlan(parse_contenders([{"model": "rkm", "eta": -1}]), s), "eta=-1"),
        (lambda s: ComparisonPlan(parse_contenders(["rkm", "rkm"]), s), "Two models"),
        (lambda s: ComparisonPlan([], s), "list of models is empty"),
        (lambda s: ComparisonPlan(parse_contenders("rkm"), s, noise=[10]), "fractions"),
        (lambda s: ComparisonPlan(parse_contenders("rkm"), s, splits=0), "splits=0"),
        (lambda s: ComparisonPlan(parse_contenders("rkm"), s).only(["set9"]), "Did you mean 'set0'"),
        (lambda s: parse_sources(["digts"]), "Did you mean 'digits'"),
        (lambda s: parse_sources([{"path": "a.csv", "lable": "y"}]), "Did you mean 'label'"),
        (lambda s: parse_sources(["a.csv"], {"lable": "y"}), "none of the datasets"),
    ],
)
def test_mistakes_are_refused_before_any_work(sources, make, message):
    with pytest.raises((InputError, PluginError), match=message):
        make(sources(1))
