"""What a comparison runs: its models, its datasets and its method, checked before any work starts."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rkmflow.advice import either, setting
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.target import ClassTarget, Target
from rkmflow.experiments.comparison.contenders import Contender, as_list
from rkmflow.experiments.scores.kinds import KINDS
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, Rule, integer, is_list, one_of
from rkmflow.registry import choices
from rkmflow.runtime.budget import memory_bytes

_COMPARABLE = [name for name in METRICS if name != "coverage"]  # for which more is not better
_FRACTION = Rule("a fraction between 0 and 1", lambda x: POSITIVE.accepts(x) and x < 1)
_NOISE = Rule(
    "a list of different fractions from 0 to below 1, such as [0, 0.1]",
    lambda x: is_list(x) and all(NON_NEGATIVE.accepts(p) and p < 1 for p in x) and 0 < len(set(x)) == len(x),
)


def metric_named(name: str) -> str:
    """Our name for one of our metrics, given under either name; else the name of a scikit-learn scorer."""
    from sklearn.metrics import get_scorer_names

    if name in ("auto", *_COMPARABLE):
        return name
    if name not in get_scorer_names():
        raise InputError(
            f"{setting('compare.metric', name)} is not a metric. {choices(name, _COMPARABLE)} The name of "
            "any of scikit-learn's scorers will do too."
        )
    return next((own for own in _COMPARABLE if METRICS[own].scorer == name), name)


def higher_is_better(metric: str) -> bool:
    return metric not in METRICS or METRICS[metric].higher_is_better


@dataclass(frozen=True)
class DatasetSource:
    """A dataset that is yet to be loaded. ``note`` is shown with its row."""

    title: str
    load: Callable[[str], Dataset]
    """Takes the kind of target to read, or "auto"."""
    note: str | None = None
    provisional_title: bool = False
    """Whether the dataset's own name takes the title's place once it is loaded."""


@dataclass(frozen=True)
class Method:
    """What all the cells of a comparison share. A stored cell is used again only if none of it differs."""

    test_size: float = 0.3
    folds: int | None = None
    """The search's. None takes its default."""
    scoring: str | None = None
    """What the search aims at. None follows ``metric``."""
    relative_sigma: bool = False
    """Take the widths of the "paper" grid as multiples of each view's scale."""
    keep_surface: bool = False
    """Keep the score of every point of the search."""
    best_fold_mean: bool = False
    """Show the search's best score. A model with nothing to tune is scored on training rows only for this."""
    metric: str = "auto"
    cv_folds: int | None = None
    """Score by cross-validation with this many folds, in place of holding out ``test_size``."""


@dataclass(frozen=True)
class ComparisonPlan:
    """The checked settings of a comparison, with the meanings that :func:`rkmflow.compare` gives them."""

    contenders: Sequence[Contender]
    sources: Sequence[DatasetSource]
    method: Method = Method()
    splits: int = 3
    seed: int = 0
    noise: Sequence[float] = (0.0,)
    keep_together: bool = True
    alpha: float = 0.05
    published: str | None = None
    title: str = "Comparison"
    memory: str | int = "auto"

    def __post_init__(self) -> None:
        section = either("compare.", "")
        integer(1).check("splits", self.splits)
        integer(0).check("seed", self.seed)
        _NOISE.check(f"{section}noise", self.noise)
        _FRACTION.check(f"{section}alpha", self.alpha)
        _FRACTION.check("test_size", self.method.test_size)
        (one_of(None) | integer(2)).check(either("search.folds", "folds"), self.method.folds)
        (one_of(None) | integer(2)).check("cv_folds", self.method.cv_folds)
        BOOLEAN.check("keep_together", self.keep_together)
        BOOLEAN.check(f"{section}best_fold_mean", self.method.best_fold_mean)
        BOOLEAN.check(f"{section}relative_sigma", self.method.relative_sigma)
        memory_bytes(self.memory)
        if self.published and self.metric not in ("auto", "accuracy"):
            raise InputError(
                f"The published tables hold accuracies. Set {setting('compare.published', None)} for another "
                "metric."
            )
        for kind, items in (("model", self.contenders), ("dataset", self.sources)):
            if not items:
                raise InputError(f"The list of {kind}s is empty. Name at least one.")
            title, count = Counter(item.title for item in items).most_common(1)[0]
            if count > 1:
                raise InputError(f"Two {kind}s are called {title!r}. Drop one, or give each its own `title`.")
        for contender in self.contenders:
            contender.check()

    @property
    def metric(self) -> str:
        return self.method.metric

    @property
    def metric_kinds(self) -> list[str]:
        """The kinds of target that the metric can score."""
        named = self.metric in METRICS
        return [kind for kind in KINDS if not named or self.metric in Target.named(kind).metrics]

    @property
    def target(self) -> str:
        """The kind of target that the labels must be read as, or "auto" if several would do."""
        if any(self.noise) or self.published:
            return ClassTarget.kind
        required = [own.target_kinds for own in self.contenders if not own.optional]
        kinds = set(self.metric_kinds).intersection(*required) or set(self.metric_kinds)
        return next((kind for kind in kinds if all(map(Target.named(kind).includes, kinds))), "auto")

    def suited_to(self, target: str) -> Self:
        """The plan with the models and the metric for this kind of label."""
        contenders: list[Contender] = []
        for contender in self.contenders:
            if not (suited := contender.suited_to(target)):
                continue
            others = (other.model for other in (*self.contenders, *contenders) if other is not contender)
            # A default model gives way to its counterpart, if the list has that too.
            if not (contender.optional and suited.model in others):
                contenders.append(suited)
        metric = Target.named(target).metrics[0] if self.metric == "auto" else self.metric
        return replace(self, contenders=contenders, method=replace(self.method, metric=metric))

    def only(self, titles: str | Sequence[str] | None) -> Self:
        """The named models and datasets. Where none of a kind is named, all of that kind stay."""
        wanted = {str(title).casefold() for title in as_list(titles)}
        known = {item.title.casefold() for items in (self.contenders, self.sources) for item in items}
        for title in wanted - known:
            raise InputError(f"{setting('compare.only', title)} is not compared. {choices(title, known)}")
        return replace(
            self,
            contenders=[c for c in self.contenders if c.title.casefold() in wanted] or self.contenders,
            sources=[source for source in self.sources if source.title.casefold() in wanted] or self.sources,
        )
