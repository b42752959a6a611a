"""How numbers are written, on pages and on the console."""

from collections.abc import Sequence

from rkmflow.experiments.scores.metrics import METRICS

_AREAS = ("auc", "average_precision", "concordance")
"""They lie between 0 and 1, but are not shares of rows, and their readers know them as decimals."""


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{100 * value:.2f}"


def in_percent(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].scale == "proportion" and metric not in _AREAS


def score(value: float | None, metric: str) -> str:
    """A metric's value without its unit."""
    if value is None or in_percent(metric):
        return percent(value)
    if metric in METRICS and METRICS[metric].scale != "loss":
        return f"{value:z.3f}"
    return f"{value:z,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:z#.4g}"


def beside(value: float | None, mean: float, metric: str) -> str:
    """A spread or a difference, with as many decimals as the mean that it stands beside."""
    shown = score(mean, metric)
    if value is None or in_percent(metric) or "e" in shown:
        return score(value, metric)
    return f"{value:z,.{len(shown.partition('.')[2])}f}"


def unit(metric: str) -> str:
    return "%" if in_percent(metric) else ""


def span(bounds: Sequence[float | None], metric: str) -> str:
    return " to ".join(score(bound, metric) for bound in bounds)


def metric_title(metric: str) -> str:
    """A metric's title. One of scikit-learn's scorers keeps its own name."""
    return METRICS[metric].title if metric in METRICS else metric


def short(value: object) -> str:
    """A parameter's value in few characters."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(short, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.0e}"
