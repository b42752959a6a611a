"""What a comparison runs: its models, its datasets and its method, checked before any work starts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.base import Classifier
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, Rule, integer, is_list, one_of
from rkmflow.registry import choices, plugins

METRICS = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "f1": "macro F1"}
_SEARCH = one_of("auto", "paper", "none") | Rule("a grid", lambda x: isinstance(x, Mapping))
_FRACTION = Rule("a fraction between 0 and 1", lambda x: POSITIVE.accepts(x) and x < 1)
_NOISE = Rule(
    "a list of different fractions from 0 to below 1, such as [0, 0.1]",
    lambda x: is_list(x) and all(NON_NEGATIVE.accepts(p) and p < 1 for p in x) and 0 < len(set(x)) == len(x),
)


@dataclass(frozen=True)
class Column:
    """A model, and how it is tuned.

    Parameters
    ----------
    model : the plugin's name.
    params : parameters to hold fixed.
    search : "auto", "paper", "none" or a grid.
    halving : whether to use successive halving, or the number of training rows above which to use it.
    ranked : False shows the column but keeps it out of the ranks and tests.
    """

    model: str
    title: str
    params: dict[str, Any] = field(default_factory=dict)
    search: Any = "auto"
    halving: bool | int = False
    scaling: Any = "auto"
    ranked: bool = True

    def build(self, seed: int = 0, memory: Any = "auto") -> Classifier:
        model = plugins().get("model", self.model)()
        known = model.get_params()
        for name in self.params:
            if name not in known:
                raise InputError(f"The model {self.model} has no parameter {name!r}. {choices(name, known)}")
        model.set_params(**{"random_state": seed, "memory": memory} | self.params)
        model.check_parameters()
        return model


@dataclass(frozen=True)
class Source:
    """A dataset that is yet to be loaded. ``note`` is shown with its row."""

    title: str
    load: Callable[[], Dataset]
    note: str | None = None


@dataclass(frozen=True)
class Method:
    """What all the cells of a comparison share.

    Parameters
    ----------
    folds, scoring : for the search; None takes its own defaults.
    relative_sigma : take the widths of the "paper" grid as multiples of each view's scale.
    keep_surface : keep the score of every point of the search.
    """

    test_size: float = 0.3
    folds: int | None = None
    scoring: str | None = None
    relative_sigma: bool = False
    keep_surface: bool = False


@dataclass(frozen=True)
class Plan:
    """Split ``i`` has the seed ``seed + i``. The other fields are those of the ``compare`` settings."""

    columns: Sequence[Column]
    sources: Sequence[Source]
    method: Method = Method()
    splits: int = 3
    seed: int = 0
    noise: Sequence[float] = (0.0,)
    metric: str = "accuracy"
    alpha: float = 0.05
    best_fold_mean: bool = False
    published: str | None = None
    title: str = "Comparison"
    memory: Any = "auto"

    def __post_init__(self) -> None:
        integer(1).check("splits", self.splits)
        integer(0).check("seed", self.seed)
        _NOISE.check("compare.noise", self.noise)
        one_of(*METRICS).check("compare.metric", self.metric)
        _FRACTION.check("compare.alpha", self.alpha)
        _FRACTION.check("test_size", self.method.test_size)
        BOOLEAN.check("compare.best_fold_mean", self.best_fold_mean)
        BOOLEAN.check("compare.relative_sigma", self.method.relative_sigma)
        if self.published and self.metric != "accuracy":
            raise InputError(
                "The published tables hold accuracies. Set compare.published=null for another metric."
            )
        for kind, items in (("model", self.columns), ("dataset", self.sources)):
            if not items:
                raise InputError(f"The list of {kind}s is empty. Name at least one.")
            title, count = Counter(item.title for item in items).most_common(1)[0]
            if count > 1:
                raise InputError(f"Two {kind}s are called {title!r}. Drop one, or give each its own `title`.")
        for column in self.columns:
            _SEARCH.check("search", column.search)
            (BOOLEAN | integer(0)).check("halving", column.halving)
            BOOLEAN.check("ranked", column.ranked)
            column.build(self.seed, self.memory)

    def only(self, titles: Any) -> "Plan":
        """The named models and datasets. Where none of a kind is named, all of that kind stay."""
        wanted = {str(title).casefold() for title in as_list(titles)}
        known = {item.title.casefold() for item in (*self.columns, *self.sources)}  # type: ignore[attr-defined]
        for title in wanted - known:
            raise InputError(f"compare.only names {title!r}, which is not compared. {choices(title, known)}")
        return replace(
            self,
            columns=[column for column in self.columns if column.title.casefold() in wanted] or self.columns,
            sources=[source for source in self.sources if source.title.casefold() in wanted] or self.sources,
        )


def as_list(value: Any) -> list[Any]:
    return list(value) if is_list(value) else [] if value is None else [value]


def parse_columns(entries: Any, shared: Mapping[str, Any] | None = None, **tuning: Any) -> list[Column]:
    """Columns from plugin names, or from mappings of ``model``, a Column's fields and model parameters.

    ``shared`` parameters go to every model that has them; ``tuning`` gives defaults for the Column's fields.
    """
    columns, unused = [], set(shared or {})
    for entry in as_list(entries):
        own = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
        if not isinstance(name := own.pop("model", None), str):
            raise InputError(f"{entry!r} names no model. Write a name, or {{model: rkm, sigma: 2}}.")
        title = own.pop("title", None)
        if title is None:
            title = f"{name} ({', '.join(f'{key}={value}' for key, value in own.items())})" if own else name
        fields = {key: own.pop(key) for key in ("search", "halving", "scaling", "ranked") if key in own}
        known = plugins().get("model", name)().get_params()
        unused -= set(known)
        params = {key: value for key, value in (shared or {}).items() if key in known} | own
        columns.append(Column(name, str(title), params, **tuning | fields))
    if columns and unused:
        raise InputError(f"{min(unused)} is set, but none of the compared models has such a parameter.")
    return columns
