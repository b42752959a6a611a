"""How a comparison was run, in words, from what its cells recorded."""

from collections.abc import Iterable

from rkmflow.advice import counted
from rkmflow.experiments.comparison.contenders import Contender
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.comparison.tables import ScoreTable


def _from_to(numbers: Iterable[int | None]) -> str:
    known = [number for number in numbers if number is not None] or [0]
    return f"{min(known):,}" + f" to {max(known):,}" * (max(known) > min(known))


def splitting(comparison: Comparison) -> str:
    """How the rows were divided, such as "3 stratified splits with 30% held out"."""
    plan = comparison.plan
    datasets = comparison.datasets
    own = [title for title, facts in datasets.items() if facts.own_test]
    if len(own) == len(datasets):
        return "the given test rows"
    in_time = [title for title, facts in datasets.items() if facts.by_time and not facts.own_test]
    forward = "folds that each train on the past" if plan.method.cv_folds else "the latest rows"
    exceptions = f"; the given test rows for {', '.join(own)}" * bool(own)
    if len(own) + len(in_time) == len(datasets):
        return forward + exceptions
    exceptions += f"; {forward} for {', '.join(in_time)}" * bool(in_time)
    if plan.method.cv_folds:
        made: dict[str, int] = {}
        for cell, _ in comparison.results:
            if cell.fold:
                made[cell.dataset] = max(cell.fold, made.get(cell.dataset, 0))
        words = f"stratified cross-validation with {_from_to(made.values())} folds"
        words += f", repeated {plan.splits} times" * (plan.splits > 1)
    else:
        shares = [
            s.n_test / (s.n_train + s.n_test)
            for c, s in comparison.outcomes
            if c.dataset not in own + in_time
        ]
        asked = plan.method.test_size
        # Whole rows and whole groups seldom make the very share that was asked for.
        near = all(abs(share - asked) < 0.02 for share in shares)
        held = f"{100 * asked:g}" if near else _from_to(round(100 * share) for share in shares)
        words = f"{counted(plan.splits, 'stratified split')} with {held}% held out"
    if grouped := [title for title, facts in datasets.items() if facts.groups and title not in own + in_time]:
        words += ", by group" + f" in {', '.join(grouped)}" * (len(grouped) < len(datasets))
    return words + exceptions


def tuning(comparison: Comparison, contender: Contender) -> str:
    """What the search did for one model."""
    cells = [
        (cell, scores) for cell, scores in comparison.outcomes if cell.contender.title == contender.title
    ]
    if not (searches := [scores.search for _, scores in cells if scores.search]):
        return "not tuned" if cells else "no cell finished"
    steps = []
    if any(scores.params.get("kernel") == "learned" for _, scores in cells):
        steps.append("kernel learned from the training rows")
    if tuned := list(
        dict.fromkeys(name for _, scores in cells for name in scores.params if name != "kernel")
    ):
        sizes = {
            name: _from_to(search[name] for search in searches) for name in ("candidates", "folds", "rows")
        }
        aims = " or ".join(dict.fromkeys(str(search["scoring"]) for search in searches))
        grid = " of the papers' grid" * (contender.search == "paper")
        steps.append(
            f"{', '.join(tuned)} chosen by {aims} among {sizes['candidates']} candidates{grid}, in "
            f"{sizes['folds']} folds of {sizes['rows']} training rows"
        )
    if contender.search == "paper" and comparison.plan.method.relative_sigma:
        steps.append("widths relative to each view's scale")
    if halved := list(dict.fromkeys(cell.dataset for cell, scores in cells if scores.halved)):
        steps.append(f"successive halving on {', '.join(halved)}")
    return "; ".join(steps) or "kernel chosen from a grid"


def paired_test_name(table: ScoreTable) -> str:
    if table.paired_splits == 1:
        return "paired t-test over the test rows, for these fitted models only"
    return f"corrected resampled t-test over {table.paired_splits} splits, which allows for their overlap"


def verdict(table: ScoreTable, alpha: float) -> str:
    """What the paired tests on one dataset show about the best model."""
    best = table.paired[0].first
    own = [test for test in table.paired if test.first == best]
    beaten = [test.second for test in own if test.holm_p < alpha]
    level = f"At the {100 * alpha:g}% level"
    if not beaten:
        return f"{level} {best}, which scores best, is not shown to differ from any other model."
    others = "every other model" if len(beaten) == len(own) > 1 else ", ".join(beaten)
    rest = ", and is not shown to differ from the rest" * (len(beaten) < len(own))
    return f"{level} {best} is better than {others}{rest}."
