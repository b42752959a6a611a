"""A run's results as a few lines of text."""

from rkmflow.advice import counted, setting
from rkmflow.data.wording import listing
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.scores.kinds import KINDS
from rkmflow.experiments.scores.metrics import METRICS
from rkmflow.report.numbers import short

_COLUMNS_SHOWN = 5
_VIEWS_SHOWN = 10
_SIZES_SHOWN = 12
_LEAST_SHOWN = 0.0005
"""A smaller importance would be printed as 0.000."""


def search_line(search: Json) -> str:
    tuned = {name: value for name, value in search["best_params"].items() if value != "learned"}
    done = [f"learned the {name.replace('_', ' ')}" for name in search["best_params"] if name not in tuned]
    if tuned:
        values = ", ".join(f"{name}={short(value)}" for name, value in tuned.items())
        done.append(f"chose {values}")
    line = f"Search: {' and '.join(done)}"
    if (score := search["best_score"]) is None:
        return line
    folds = f"{counted(search['folds'], 'fold')} of {search['rows']:,} training rows"
    rows = folds if search["folds"] else f"{search['rows']:,} held-out training rows"
    return f"{line} ({search['scoring']} {score:.4f} on {rows})"


def summary(results: Json, notes: bool = False) -> str:
    """The results as text. ``notes`` adds what was done to the data, which the command line shows earlier."""
    lines = [_heading(results), *(results["notes"] if notes else ()), *_drift(results), *_scores(results)]
    lines += [results[key] for key in ("score_note", "threshold_note") if results.get(key)]
    lines += [
        *_without_labels(results),
        *_what_mattered(results),
        *_model_choice(results),
        *_solving(results),
    ]
    if seconds := results.get("seconds"):
        lines.append("seconds: " + ", ".join(f"{stage} {value:.1f}" for stage, value in seconds.items()))
    return "\n  ".join(lines)


def _heading(results: Json) -> str:
    label = f", label '{results['label']}'" if results["label"] else ""
    if "n_train" not in results:
        return f"Predicted {counted(results['n_test'], 'row')} of {results['dataset']}{label}"
    return f"{results['model_class']} on {results['dataset']}{label}: {_protocol(results)}"


def _protocol(results: Json) -> str:
    """The rows that trained the model, and those that scored it."""
    rows = results["n_train"]
    scored = results["n_test"]
    if results["evaluate"] == "holdout":
        return f"{rows:,} training rows, {scored:,} held out"
    text = f"trained on all {rows:,} rows"
    if results["evaluate"] != "cv":
        could_be_scored = any(results["task"] == kind.target.task for kind in KINDS.values())
        return f"{text}, and not scored" if could_be_scored else text
    cv = results["cv"]
    if results["by_time"]:
        return f"{text}, and scored on the latest {scored:,} in {counted(cv['folds'], 'period')}"
    text += f", and scored by {cv['folds']}-fold cross-validation"
    if cv["repeats"] > 1:
        text += f", {cv['repeats']} times"
    if scored < rows:
        text += f" (without {rows - scored:,} that a class could not spare)"
    return text


def _drift(results: Json) -> list[str]:
    found = results.get("drift", [])
    lines = [f"UNLIKE THE TRAINING ROWS: {drift['message']}" for drift in found[:_COLUMNS_SHOWN]]
    if more := found[_COLUMNS_SHOWN:]:
        lines.append(f"and {counted(len(more), 'more such finding')}, in the report")
    return lines


def _scores(results: Json) -> list[str]:
    if "metric" not in results:
        return []
    shown = [name for name, metric in METRICS.items() if metric.in_summary]
    if "positive" in results:
        shown += ["precision", "recall"]
    names = [name for name in dict.fromkeys([results["metric"], *shown]) if results.get(name) is not None]
    titles = {name: _title(name, results) for name in names}
    width = max(map(len, titles.values()))
    lines = [f"{title:{width}} {_score(name, results)}" for name, title in titles.items()]
    leading = results["metric"]
    if (latest := results.get("latest")) and latest["clearly_worse"]:
        later = (
            f"trained on the past, the latest {counted(latest['n_test'], 'row')} by '{latest['time']}' give"
        )
        advice = f"expect that of future rows, and set {setting('data.time', latest['time'])}"
        lines.insert(1, f"BUT {later} {_title(leading, results)} {_score(leading, latest)}: {advice}")
    by_label = results.get("by_label", {})
    if areas := [f"{name} {own['auc']:.3f}" for name, own in by_label.items() if own["auc"]]:
        lines.append(f"these are means over the labels; AUC of each: {listing(areas, _VIEWS_SHOWN)}")
    for kind, part in results.get("by_group", {}).items():
        line = f"{kind} groups: {counted(part['n_test'], 'row')}"
        if part.get(leading) is not None:
            line += f", {_title(leading, results)} {_score(leading, part)}"
        lines.append(line)
    return lines


def _score(name: str, results: Json) -> str:
    """A metric's value, with its interval and baseline."""
    style = "z.4f" if METRICS[name].scale != "loss" else "#.5g"
    beside = []
    if (bounds := results["intervals"].get(name)) and None not in bounds:
        beside.append(f"95% interval {bounds[0]:{style}} to {bounds[1]:{style}}")
    if name in results["baseline"]:
        beside.append(f"baseline {results['baseline'][name]:{style}}")
    value = f"{results[name]:{style}}"
    return f"{value}  ({'; '.join(beside)})" if beside else value


def _title(name: str, results: Json) -> str:
    if name in ("precision", "recall") and "positive" in results:
        return f"{name} for {results['positive']!r}"
    if name == "coverage":
        return f"inside the {results['interval_level']:.0%} intervals"
    return METRICS[name].title


def _without_labels(results: Json) -> list[str]:
    lines = []
    if sizes := results.get("cluster_sizes"):
        shown = ", ".join(map(str, sizes[:_SIZES_SHOWN]))
        if len(sizes) > _SIZES_SHOWN:
            shown += ", ..."
        lines.append(f"{counted(len(sizes), 'cluster')}, of {shown} rows")
    elif count := results.get("n_components"):
        share = f", with {sum(results['explained']):.1%} of the variance" if results["explained"] else ""
        lines.append(counted(count, "component") + share)
    if "nmi" in results:
        lines.append(
            f"against the labels, which it did not see: NMI {results['nmi']:.4f}, ARI {results['ari']:.4f}"
        )
    return lines


def _what_mattered(results: Json) -> list[str]:
    lines = []
    leading = list(results.get("importance", {}).items())[:_COLUMNS_SHOWN]
    if shown := [f"{name} {lost:.3f}" for name, lost in leading if lost >= _LEAST_SHOWN]:
        lines.append(f"main columns (share of the label's variance): {', '.join(shown)}")
        if led := results.get("folds_led"):
            each = (f"{name} {led[name]}" for name, _ in leading[: len(shown)])
            lines.append(
                f"folds in which each was among the leaders, of {results['cv']['folds']}: {', '.join(each)}"
            )
    if len(views := results.get("view_importance", {})) > 1:
        order = sorted(views, key=views.get, reverse=True)[:_VIEWS_SHOWN]
        alone = results["view_alone"]
        lines.append(
            "views (share lost without each): " + ", ".join(f"{view} {views[view]:z.3f}" for view in order)
        )
        each = (f"{view} {alone[view]:z.3f}" for view in order if view in alone)
        lines.append(f"views ({METRICS[results['alone_metric']].title} of each alone): {', '.join(each)}")
    elif len(weights := results.get("view_weights") or []) > 1 and set(weights) != {1}:
        each = (f"{view} {weight:.2f}" for view, weight in zip(results["view_names"], weights, strict=True))
        lines.append(f"view weights: {', '.join(each)}")
    return lines


def _model_choice(results: Json) -> list[str]:
    """How ``auto`` chose its machine, or what a blend consists of."""
    if machines := results.get("machines"):
        losses = ", ".join(f"{name} {loss:.4f}" for name, loss in machines.items())
        return [f"machine chosen by held-out loss: {losses}"]
    if members := results.get("members"):
        return ["blend of " + ", ".join(f"{name} {weight:.0%}" for name, weight in members)]
    return []


def _solving(results: Json) -> list[str]:
    converged = results.get("converged", True)
    state = "converged" if converged else "NOT CONVERGED"
    if not (solves := results.get("solves")):
        return [] if converged else [f"solver: {state}"]
    solvers = "/".join(sorted({solve["solver"] for solve in solves}))
    if solvers == "nystrom":
        solvers += f" ({solves[0]['rank']:,} centres)"
    steps = sum(solve["iterations"] for solve in solves)
    residual = max(float("inf") if solve["residual"] is None else solve["residual"] for solve in solves)
    effort = f"{counted(steps, 'iteration')}, " if steps else ""
    return [f"solver {solvers}: {effort}residual {residual:.1e}, {state}"]
