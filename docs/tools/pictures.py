"""Draw the guide's pictures from a run of its study: python docs/tools/pictures.py"""

import contextlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from rkmflow.report.survival_chart import survival_charts

DOCS = Path(__file__).resolve().parents[1]
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}
COLUMNS_SHOWN = 7


def run_study() -> None:
    """Run the code and commands of the guide's first page in the working folder."""
    names: dict[str, object] = {}
    page = (DOCS / "guide/start.md").read_text("utf-8")
    for language, text in re.findall(r"```(python|sh)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, names)
        else:
            subprocess.run([sys.executable, "-m", *shlex.split(text.replace("\\\n", ""))], check=True)


def save(name: str) -> None:
    plt.savefig(DOCS / "pictures" / f"{name}.svg", bbox_inches="tight", metadata={"Date": None})


def draw_curves(predictions: pd.DataFrame) -> None:
    relapsed, probability = predictions.label == "yes", predictions.probability_yes
    _, (roc, calibration) = plt.subplots(1, 2, figsize=(6.4, 2.8), layout="constrained")
    roc.plot(*roc_curve(relapsed, probability)[:2])
    roc.set(xlabel="false positive rate", ylabel="recall")
    observed, stated = calibration_curve(relapsed, probability, n_bins=8, strategy="quantile")
    calibration.plot(stated, observed, "o-")
    calibration.set(xlabel="stated probability", ylabel="share that relapsed")
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], "--", color="grey")
    save("curves")


def draw_importance(results: dict) -> None:
    names = list(results["importance"])[:COLUMNS_SHOWN][::-1]
    margins = [2 * results["importance_errors"][name] for name in names]
    _, axes = plt.subplots(figsize=(5, 2.2))
    axes.barh(names, [results["importance"][name] for name in names], xerr=margins)
    axes.set(xlabel="R2 lost without the column, with two standard errors")
    save("importance")


def draw_survival(predictions: pd.DataFrame) -> None:
    [chart] = survival_charts({}, {name: column.to_numpy() for name, column in predictions.items()})
    _, axes = plt.subplots(figsize=(5, 2.8))
    for curve in chart.series:
        axes.plot(curve.x, curve.y, color=curve.colour, label=curve.name.partition(":")[0])
    axes.set(xlabel="months", ylabel="share without a relapse", ylim=(0, 1.02))
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    save("survival")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), plt.rc_context(STYLE):
        run_study()
        draw_curves(pd.read_csv("study/predictions.csv"))
        draw_importance(json.loads(Path("study/results.json").read_text("utf-8")))
        draw_survival(pd.read_csv("survival/predictions.csv"))
