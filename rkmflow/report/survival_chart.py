"""The chart of a survival run."""

from collections.abc import Iterator, Mapping

import numpy as np

from rkmflow.estimator.event_times import kaplan_meier
from rkmflow.experiments.provenance import Json
from rkmflow.report.charts import COLOURS, Axis, Chart, Series

RISK_GROUPS = ("low risk", "middle risk", "high risk")
GROUP_COLOURS = (COLOURS[0], COLOURS[2], COLOURS[1])


def survival_charts(results: Json, columns: Mapping[str, np.ndarray]) -> Iterator[Chart]:
    """Kaplan-Meier curves of the held-out rows, in thirds by their predicted risk."""
    time, event, risk = columns["time"], columns["event"], columns["risk"]
    thirds = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3]), risk)
    curves = []
    for third in np.unique(thirds):
        rows = thirds == third
        curve = kaplan_meier(time[rows], event[rows], np.ones(rows.sum()))
        corners = np.r_[0, np.repeat(curve.times, 2), time[rows].max()]
        name = f"{RISK_GROUPS[third]}: {event[rows].sum():,} events in {rows.sum():,} rows"
        curves.append(Series(corners, np.repeat(curve.values, 2), name=name, colour=GROUP_COLOURS[third]))
    yield Chart(
        "Kaplan-Meier curves by risk",
        Axis.around("time", np.r_[0, time]),
        Axis.of_shares("share that is free of the event"),
        curves,
        "The held-out rows, in thirds by their predicted risk. The further apart, the better the model.",
    )
