"""Figures for the docs."""

import matplotlib as mpl
from matplotlib.figure import Figure


def scaling(points, path):
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for title, line in points.items():
        axes.loglog(*zip(*line, strict=True), "o-", label=title)
    axes.set(xlabel="training rows", ylabel="seconds to fit", title="MvRKM, two views of 10 and 8 columns")
    axes.grid(alpha=0.3)
    axes.legend()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rkmflow"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return {}
