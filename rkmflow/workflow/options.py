"""How a training run judges its model."""

from dataclasses import dataclass

from rkmflow.advice import setting
from rkmflow.data.dataset import Dataset
from rkmflow.errors import InputError
from rkmflow.estimator.model import Model
from rkmflow.estimator.target import is_supervised
from rkmflow.parameters import BOOLEAN, NON_NEGATIVE, integer, one_of
from rkmflow.runtime.budget import Budget, memory_bytes

_RULES = {
    "evaluate": one_of("holdout", "cv", "none"),
    "cv_folds": integer(2),
    "cv_repeats": integer(1),
    "keep_together": BOOLEAN,
    "importance": BOOLEAN,
    "reasons": integer(0),
    "checkpoint_every": NON_NEGATIVE,
}


@dataclass(frozen=True)
class StudyOptions:
    """How a run scores and explains its model. :func:`rkmflow.train` says what each option means."""

    evaluate: str
    test_size: float
    cv_folds: int
    cv_repeats: int
    keep_together: bool
    importance: bool
    reasons: int
    checkpoint_every: float
    validate: bool = False
    """Find a validation score even if no search gives one."""

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            rule.check(name, getattr(self, name))
        if self.reasons and self.evaluate == "none":
            raise InputError(
                f"{setting('evaluate', 'none')} predicts no rows, so there are no reasons to give. Ask for "
                "them when the saved model predicts."
            )

    def check_against(self, model: Model, dataset: Dataset) -> None:
        """Refuse now what could only fail after training."""
        if not is_supervised(model):
            if self.evaluate == "cv" or self.validate or self.reasons or dataset.test is not None:
                raise InputError(
                    f"{type(model).__name__} learns from all rows and no labels, so sweepers, "
                    f"{setting('evaluate', 'cv')}, {setting('reasons')} and {setting('data.test')} do not "
                    "apply. Leave them out."
                )
        elif dataset.test is not None and self.evaluate != "holdout":
            raise InputError(
                f"{dataset.name} has test rows of its own, which {setting('evaluate', self.evaluate)} would "
                f"not use. Choose {setting('evaluate', 'holdout')}, or give all the rows as one dataset."
            )
        elif dataset.has_classes and self.evaluate != "none":
            self._check_room_for_scores(model, dataset)

    def _check_room_for_scores(self, model: Model, dataset: Dataset) -> None:
        classes = len(dataset.classes())
        if self.evaluate == "cv":
            rows = dataset.n_rows * (self.cv_repeats + 1)
        else:
            rows = dataset.test.n_rows if dataset.test else int(dataset.n_rows * _fraction(self.test_size))
        if classes > 2:  # decision values and probabilities, and the confusion matrix
            Budget(memory_bytes(model.memory)).require(
                8 * classes * (2 * rows + 2 * classes), f"Scoring {rows:,} predictions of {classes} classes"
            )


def _fraction(test_size: object) -> float:
    """``test_size``, or 0 for one that is not valid, which is left for the split to refuse."""
    return test_size if isinstance(test_size, float) and 0 < test_size < 1 else 0.0
