"""A conformance suite for plugin authors. With pytest:

    @pytest.mark.parametrize("check", checks(MyModel, MyWeighting, MyKernel), ids=str)
    def test_conformance(check):
        check()

Without it, ``verify(MyModel)`` runs every check and reports all that fail.
"""

import copy
import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import rkmflow
from rkmflow import (
    BorderedClassifier,
    BorderedSystem,
    Classifier,
    InputError,
    Kernel,
    Ladder,
    Problem,
    Weighting,
)
from rkmflow.operator.base import DenseOperator

__all__ = ["Check", "checks", "verify"]


def _sample(n: int = 90, classes: int = 2) -> tuple[list[np.ndarray], np.ndarray]:
    """Two views of classes that any classifier can tell apart. No value is negative."""
    random = np.random.default_rng(0)
    y = random.permutation(np.arange(n) % (classes + 1) % classes)
    return [np.abs(2 * np.eye(classes, d)[y] + random.normal(0.5, 0.5, (n, d))) for d in (4, 3)], y


def _fitted(model: Any, views: Any, y: np.ndarray, weights: Any = None, **params: Any) -> Any:
    return clone(model).set_params(**params).fit(views, y, weights)


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _close(actual: Any, expected: Any, message: str, share: float = 1e-7) -> None:
    assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max(), err_msg=message)


class _Probe(BorderedClassifier):
    """The simplest model, in which to try a kernel or a scheme."""

    def systems(self, problem: Problem) -> Iterator[BorderedSystem]:
        yield BorderedSystem(problem.signs(), self.rho)


@contextmanager
def _registered(*objects: Any) -> Iterator[None]:
    """Model files name their plugins, so anything that is not yet installed is registered for a while."""
    hooks: dict[str, Any] = {}
    for kind, base in {"model": Classifier, "weighting": Weighting, "kernel": Kernel}.items():
        known = [entry.target for entries in rkmflow.plugins().entries(kind).values() for entry in entries]
        new = {
            f"tested_{type(x).__name__}": type(x)
            for x in objects
            if isinstance(x, base) and type(x) not in known
        }
        hooks[f"rkmflow_{kind}s"] = rkmflow.hookimpl(lambda new=new: new)
    rkmflow.plugins().register(plugin := SimpleNamespace(**hooks), __name__)
    try:
        yield
    finally:
        rkmflow.plugins().unregister(plugin)


def learns(model: Any) -> None:
    for classes in (2, 3):
        views, y = _sample(classes=classes)
        labels = np.array(["pear", "apple", "fig"])[y]
        fitted = _fitted(model, [view[:60] for view in views], labels[:60])
        values = fitted.decision_function(queries := [view[60:] for view in views])
        shape = (30,) if classes == 2 else (30, classes)
        _require(values.shape == shape, f"decision values have shape {values.shape}, not {shape}")
        accuracy = fitted.score(queries, labels[60:])
        _require(accuracy > 0.75, f"accuracy is {accuracy:.2f} on {classes} well separated classes")


def leaves_inputs_alone(model: Any) -> None:
    views, y = _sample()
    fitted = _fitted(model, views, y)
    fitted.predict(views)
    assert_array_equal(np.hstack(views), np.hstack(_sample()[0]), "the model changed its input")
    _require(repr(fitted.get_params()) == repr(model.get_params()), "fit changed a parameter")
    stray = [name for name in vars(fitted).keys() - vars(model).keys() if not name.endswith("_")]
    _require(not stray, f"the names of fitted attributes must end in an underscore: {stray}")


def is_repeatable(model: Any) -> None:
    views, y = _sample()
    refitted = _fitted(model, *_sample(60, 3)).fit(views, y)
    expected = _fitted(model, views, y).decision_function(views)
    _close(refitted.decision_function(views), expected, "two fits differ; draw random numbers from data.seed")
    alone = refitted.decision_function([view[7:8] for view in views])
    _close(np.append(expected[:7], alone), expected[:8], "a row's decision depends on the other queries")


def takes_every_input(model: Any) -> None:
    import dask.array as da

    views, y = _sample()
    expected = _fitted(model, views, y).decision_function(views)
    for name, convert in {
        "Dask": lambda x: da.from_array(x, chunks=(25, 2)),
        "sparse": sparse.csr_array,
    }.items():
        given = list(map(convert, views))
        _close(_fitted(model, given, y).decision_function(given), expected, f"{name} input differs", 1e-2)


def honours_weights(model: Any) -> None:
    views, y = _sample()
    y[::5] = 1 - y[::5]
    plain = _fitted(model, [view[20:] for view in views], y[20:]).decision_function(views)
    masked = _fitted(model, views, y, np.arange(len(y)) >= 20).decision_function(views)
    _close(masked, plain, "a weight of zero does not drop the row")
    # Uneven within each class too: a model such as a class's weighted mean sees only that.
    uneven = np.where(y, 1, 0.01) * (1 + np.arange(len(y)) % 3)
    try:
        weighted = _fitted(model, views, y, (np.arange(len(y)) >= 20) * uneven)
    except InputError:
        return  # to refuse weights is allowed; to ignore them is not
    _require(
        not np.allclose(weighted.decision_function(views), plain), "weights are ignored; use data.weights"
    )


def survives_saving(model: Any) -> None:
    views, y = _sample(classes=3)
    fitted = _fitted(model, views, y)
    with _registered(model, *model.get_params().values()), tempfile.TemporaryDirectory() as folder:
        fitted.save(path := Path(folder, "model.rkm"))
        loaded = rkmflow.load(path)
    _close(loaded.decision_function(views), fitted.decision_function(views), "the loaded model differs")


def can_travel(model: Any) -> None:
    from distributed.protocol.pickle import dumps

    views, y = _sample()
    fitted = _fitted(model, views, y)
    _close(
        pickle.loads(dumps(fitted)).decision_function(views),
        fitted.decision_function(views),
        "a copy differs",
    )


def can_be_searched(model: Any) -> None:
    """The search, with its fast path and its reuse of work, scores the grid's corners as plain fits do."""
    from sklearn.model_selection import GridSearchCV, KFold

    views, y = _sample()
    y[::5] = 1 - y[::5]
    for mode in ("paper", "auto"):
        space = {
            k: v.values() if isinstance(v, Ladder) else v for k, v in model.search_space(mode, ()).items()
        }
        for name, values in space.items():
            _require(name in model.get_params(), f"search_space names {name!r}, which is not a parameter")
            for value in values:
                clone(model).set_params(**{name: value}).check_parameters()
    grid = {name: [values[0], values[-1]] for name, values in list(space.items())[-2:]}
    if isinstance(model, BorderedClassifier):
        grid = {"eta": [0.1, 10.0], "lam": [0.1, 10.0]}
    if grid:
        ours, theirs = (
            search(model, grid, cv=KFold(2), refit=False).fit(rkmflow.Views(views), y).cv_results_
            for search in (rkmflow.RKMSearchCV, GridSearchCV)
        )
        for params, score in zip(ours["params"], ours["mean_test_score"], strict=True):
            expected = theirs["mean_test_score"][theirs["params"].index(params)]
            assert_allclose(
                score, expected, atol=1e-9, err_msg=f"the search and plain fits differ at {params}"
            )


def solvers_agree(model: Any) -> None:
    views, y = _sample(classes=3)
    direct, cg = (_fitted(model, views, y, solver=name, tol=1e-9) for name in ("direct", "cg"))
    _close(cg.decision_function(views), direct.decision_function(views), "CG and Cholesky differ", 1e-4)


def margins_are_affine(model: Any) -> None:
    fitted = _fitted(model, *_sample(classes=3))
    random = np.random.default_rng(0)
    a, b = ([random.normal(size=(5, width)) for width in fitted.part_widths_] for _ in range(2))
    middle = fitted.margins([(x + z) / 2 for x, z in zip(a, b, strict=True)], 2)
    _close(
        middle,
        (fitted.margins(a, 2) + fitted.margins(b, 2)) / 2,
        "margins is not affine; use vote for the rest",
    )


def works_in_blocks(model: Any) -> None:
    """The kernel matrix of these rows is larger than the budget."""
    views, y = _sample(1600)
    small, large = (_fitted(model, views, y, memory=memory) for memory in ("16MB", "1GB"))
    _close(
        small.decision_function(views), large.decision_function(views), "the budget changes the result", 1e-3
    )


def weights_are_valid(model: Any) -> None:
    for classes in (2, 3):
        views, y = _sample(classes=classes)
        y[::9] = (y[::9] + 1) % classes
        probe = clone(model)
        probe.fit_kernel(data := probe.read_training(views, y, 1 + np.arange(len(y)) % 3))
        blocked = probe.problem(data)
        whole = dataclasses.replace(blocked, kernel=DenseOperator(blocked.kernel.dense().copy()))
        arrays = [whole.kernel.dense(), whole.labels, whole.weights, whole.sample_weight]
        before = copy.deepcopy(arrays)
        weights = whole.weighted([model.weighting])  # refuses a wrong shape and negative or missing values
        _require(all(map(np.array_equal, arrays, before)), "the scheme changed the problem's arrays")
        _close(
            blocked.weighted([model.weighting]),
            weights,
            "tiles and the whole matrix give other weights",
            1e-3,
        )


def _adapted(model: Any) -> tuple[Kernel, np.ndarray]:
    views, y = _sample()
    return model.summed_kernel(clone(model).read_training(views[0], y)).kernels[0], views[0]


def is_positive_semidefinite(model: Any) -> None:
    kernel, X = _adapted(model)
    K = kernel.tile(kernel.prepare(X), kernel.prepare(X.copy()))
    _close(K.T, K, "the kernel is not symmetric")
    values = np.linalg.eigvalsh(K)
    _require(values[0] >= -1e-7 * values[-1], f"the kernel matrix has the eigenvalue {values[0]:.3g}")


def tiles_fit_together(model: Any) -> None:
    kernel, X = _adapted(model)
    K = kernel.tile(rows := kernel.prepare(X), rows).copy()
    piece = kernel.tile(kernel.prepare(X[:7]), kernel.prepare(X[20:50]))
    _close(piece, K[:7, 20:50], "a value depends on the other rows of its tile")
    _close(kernel.diagonal(rows), K.diagonal(), "diagonal disagrees with tile")
    kernel.sigma *= 2
    moved = not np.allclose(kernel.tile(kernel.prepare(X), kernel.prepare(X)), K)
    _require(moved == kernel.has_width, f"has_width should be {moved}")


_ANY = [learns, leaves_inputs_alone, is_repeatable, takes_every_input, survives_saving, can_travel]
_MODEL = [*_ANY, honours_weights, can_be_searched]
_BORDERED = [*_MODEL, solvers_agree, margins_are_affine, works_in_blocks]
_WEIGHTING = [weights_are_valid, *_ANY, works_in_blocks]
_KERNEL = [is_positive_semidefinite, tiles_fit_together, *_ANY, works_in_blocks]


@dataclasses.dataclass(frozen=True)
class Check:
    """One check of one plugin. Calling it raises if the plugin does not conform."""

    subject: str
    function: Callable[[Any], None]
    model: Classifier

    def __call__(self) -> None:
        self.function(self.model)

    def __str__(self) -> str:
        return f"{self.subject}-{self.function.__name__}"


def checks(*plugins: Any, skip: Collection[str] = ()) -> list[Check]:
    """The checks for models, weighting schemes and kernels, given as classes or configured objects.

    ``skip`` names checks that do not apply, such as "takes_every_input".
    """
    names = {function.__name__ for function in _BORDERED + _WEIGHTING + _KERNEL}
    if unknown := set(skip) - names:
        raise InputError(f"skip names {sorted(unknown)}, but the checks are {sorted(names)}.")
    found = []
    for plugin in (given() if isinstance(given, type) else given for given in plugins):
        model: Classifier
        if isinstance(plugin, Classifier):
            model, suite = plugin, _BORDERED if isinstance(plugin, BorderedClassifier) else _MODEL
        elif isinstance(plugin, Weighting):
            model, suite = _Probe(weighting=plugin), _WEIGHTING
        elif isinstance(plugin, Kernel):
            model, suite = _Probe(kernel=plugin), _KERNEL
        else:
            raise InputError(f"{plugin!r} is not an rkmflow Classifier, Weighting or Kernel.")
        found += [Check(type(plugin).__name__, f, model) for f in suite if f.__name__ not in skip]
    return found


def verify(*plugins: Any, skip: Collection[str] = ()) -> None:
    """Run :func:`checks`, and raise one AssertionError that names every failure."""
    failures = []
    for check in checks(*plugins, skip=skip):
        try:
            check()
        except Exception as error:
            failures.append(f"{check}: {type(error).__name__}: {str(error).strip()}")
    _require(not failures, "\n\n".join(failures))
