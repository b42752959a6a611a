"""The checks of a model. Each raises if the model does not conform."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_clusterer

from rkmflow.errors import InputError
from rkmflow.estimator.bordered import BorderedModel
from rkmflow.estimator.inputs.views import Views
from rkmflow.estimator.model import Model
from rkmflow.estimator.space import Ladder
from rkmflow.estimator.target import Target
from rkmflow.modelfile import load
from rkmflow.search.estimator import RKMSearchCV
from rkmflow.testing.samples import (
    classes_restored,
    fit_copy,
    registered,
    require,
    require_close,
    sample,
    values_of,
)

LEAST_SCORES = {"accuracy": 0.75, "r2": 0.5, "mean_auc": 0.75, "concordance": 0.65}


def learns(model: Model) -> None:
    for classes in (2, 3):
        views, y = sample(model, classes=classes)
        labels = np.array(["pear", "apple", "fig"])[y] if model.target_kind == "classes" else y
        fitted = fit_copy(model, [view[:60] for view in views], labels[:60])
        values = values_of(fitted, queries := [view[60:] for view in views])
        if model.target_kind == "none":
            _require_structure(fitted, queries, y[60:])
            continue
        target = Target.named(model.target_kind).read(labels)
        shape = (30,) if target.n_columns == 1 else (30, target.n_columns)
        require(values.shape == shape, f"the model's values have shape {values.shape}, not {shape}")
        score = fitted.score(queries, labels[60:])
        message = f"{target.scorer} is {score:.2f} on {classes} well separated clusters"
        require(score > LEAST_SCORES[target.scorer], message)


def _require_structure(fitted: Any, queries: list[np.ndarray], clusters: np.ndarray) -> None:
    """Without labels, new rows of one cluster must still end up together."""
    from sklearn.metrics import adjusted_rand_score, silhouette_score

    if is_clusterer(fitted):
        agreement = adjusted_rand_score(clusters, fitted.predict(queries))
        require(agreement > 0.4, f"the adjusted Rand index is {agreement:.2f} on well separated clusters")
    else:
        scores = fitted.transform(queries)
        require(scores.ndim == 2 and len(scores) == len(clusters), f"transform gives shape {scores.shape}")
        separation = silhouette_score(scores, clusters)
        require(
            separation > 0.2, f"the scores of well separated clusters have a silhouette of {separation:.2f}"
        )


def leaves_inputs_alone(model: Model) -> None:
    views, y = sample(model)
    fitted = fit_copy(model, views, y)
    values_of(fitted, views)
    assert_array_equal(np.hstack(views), np.hstack(sample(model)[0]), "the model changed its input")
    require(repr(fitted.get_params()) == repr(model.get_params()), "fit changed a parameter")
    require(
        repr(fitted.fitted_.machine.get_params()) == repr(model.get_params()), "learn changed a parameter"
    )
    known = {*model.get_params(), *vars(model)}
    stray = [name for name in vars(fitted.fitted_.machine).keys() - known if not name.endswith("_")]
    require(not stray, f"the names of fitted attributes must end in an underscore: {stray}")


def is_repeatable(model: Model) -> None:
    views, y = sample(model)
    refitted = fit_copy(model, *sample(model, 60, 3)).fit(views, y)
    expected = values_of(fit_copy(model, views, y), views)
    require_close(values_of(refitted, views), expected, "two fits differ; draw random numbers from data.seed")
    alone = values_of(refitted, [view[7:8] for view in views])
    require_close(
        np.concatenate([expected[:7], alone]), expected[:8], "a row's decision depends on the other queries"
    )


def takes_every_input(model: Model) -> None:
    import dask.array as da

    views, y = sample(model)
    expected = values_of(fit_copy(model, views, y), views)
    for name, convert in {
        "Dask": lambda x: da.from_array(x, chunks=(25, 2)),
        "sparse": sparse.csr_array,
    }.items():
        given = list(map(convert, views))
        require_close(values_of(fit_copy(model, given, y), given), expected, f"{name} input differs", 1e-2)


def honours_weights(model: Model) -> None:
    views, y = sample(model, noisy=True)
    plain = values_of(fit_copy(model, [view[20:] for view in views], y[20:]), views)
    masked = values_of(fit_copy(model, views, y, np.arange(len(y)) >= 20), views)
    require_close(masked, plain, "a weight of zero does not drop the row")
    # Uneven within each class too: a model such as a class's weighted mean sees only that.
    uneven = np.where(sample(Model(), noisy=True)[1], 1, 0.01) * (1 + np.arange(len(y)) % 3)
    try:
        weighted = fit_copy(model, views, y, (np.arange(len(y)) >= 20) * uneven)
    except InputError:
        return  # to refuse weights is allowed; to ignore them is not
    require(not np.allclose(values_of(weighted, views), plain), "weights are ignored; use data.weights")


def survives_saving(model: Model) -> None:
    views, y = sample(model, classes=3)
    fitted = fit_copy(model, views, y)
    with registered(model, *model.get_params().values()), tempfile.TemporaryDirectory() as folder:
        fitted.save(path := Path(folder, "model.rkm"))
        loaded = load(path)
    require_close(values_of(loaded, views), values_of(fitted, views), "the loaded model differs")


def can_travel(model: Model) -> None:
    from distributed.protocol.pickle import dumps

    views, y = sample(model)
    fitted = fit_copy(model, views, y)
    with classes_restored(model, *model.get_params().values()):
        copied_values = values_of(pickle.loads(dumps(fitted)), views)
    require_close(copied_values, values_of(fitted, views), "a copy differs")


def can_be_searched(model: Model) -> None:
    """The search, with its fast path and its reuse of work, scores the grid's corners as plain fits do."""
    from sklearn.model_selection import GridSearchCV, KFold

    views, y = sample(model, noisy=True)
    for mode in ("paper", "auto"):
        space = {
            k: v.values() if isinstance(v, Ladder) else v for k, v in model.search_space(mode, ()).items()
        }
        for name, values in space.items():
            require(name in model.get_params(), f"search_space names {name!r}, which is not a parameter")
            for value in values:
                clone(model).set_params(**{name: value}).check_parameters()
    grid = {name: [values[0], values[-1]] for name, values in list(space.items())[-2:]}
    if isinstance(model, BorderedModel):
        grid = {"eta": [0.1, 10.0], "lam": [0.1, 10.0]}
    if grid:
        ours, theirs = (
            search(model, grid, cv=KFold(2), refit=False).fit(Views(views), y).cv_results_
            for search in (RKMSearchCV, GridSearchCV)
        )
        for params, score in zip(ours["params"], ours["mean_test_score"], strict=True):
            expected = theirs["mean_test_score"][theirs["params"].index(params)]
            assert_allclose(
                score, expected, atol=1e-9, err_msg=f"the search and plain fits differ at {params}"
            )


def solvers_agree(model: Model) -> None:
    views, y = sample(model, classes=3)
    direct, cg = (fit_copy(model, views, y, solver=name, tol=1e-9) for name in ("direct", "cg"))
    require_close(values_of(cg, views), values_of(direct, views), "CG and Cholesky differ", 1e-4)


def margins_are_affine(model: Model) -> None:
    fitted = fit_copy(model, *sample(model, classes=3))
    random = np.random.default_rng(0)
    a, b = ([random.normal(size=(5, width)) for width in fitted.part_widths_] for _ in range(2))
    middle = fitted.margins([(x + z) / 2 for x, z in zip(a, b, strict=True)], 2)
    require_close(
        middle,
        (fitted.margins(a, 2) + fitted.margins(b, 2)) / 2,
        "margins is not affine; use vote for the rest",
    )


def survives_missing_views(model: Model) -> None:
    views, y = sample(model)
    for view, gaps in zip(views, (slice(0, 10), slice(10, 20)), strict=True):
        view[gaps] = np.nan
    fitted = fit_copy(model, views, y)
    left_out = values_of(fitted, [None, views[1][:10]])
    require_close(left_out, values_of(fitted, views)[:10], "None and rows of NaN give other values")


def works_in_blocks(model: Model) -> None:
    """The kernel matrix of these rows is larger than the budget."""
    views, y = sample(model, 1600)
    small, large = (fit_copy(model, views, y, memory=memory) for memory in ("16MB", "1GB"))
    require_close(values_of(small, views), values_of(large, views), "the budget changes the result", 1e-3)
