import base64
import csv
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from rkmflow.experiments.comparison.cells import Cell, CellScores, Failure
from rkmflow.experiments.comparison.contenders import Contender
from rkmflow.experiments.comparison.papers import published
from rkmflow.experiments.comparison.plan import ComparisonPlan, DatasetSource
from rkmflow.experiments.comparison.runner import Comparison, DatasetFacts
from rkmflow.workflow.comparison.result import ComparisonResult

NASTY = ['<script>alert("x")</script>', "=1+1", r"_50% & $\bad{ 日本"]


def comparison_of(scores, **options):
    """From accuracies, or failures, by noise level, dataset and model."""
    noise, datasets, models = (list(dict.fromkeys(key[i] for key in scores)) for i in range(3))
    columns = {title: Contender("rkm", title) for title in models}
    plan = ComparisonPlan(
        list(columns.values()), [DatasetSource(d, None) for d in datasets], splits=1, noise=noise, **options
    )
    plan = plan.suited_to("classes")
    about = DatasetFacts(9, [2], "abc123", [0])
    comparison = Comparison(
        plan, plan.published and published(plan.published), dict.fromkeys(datasets, about)
    )
    for (level, dataset, model), score in scores.items():
        result = score if isinstance(score, Failure) else CellScores({"accuracy": score}, 6, 3, 1.0)
        comparison.results.append((Cell(dataset, "abc123", columns[model], plan.method, 0, level), result))
    return comparison


def write(folder, comparison):
    ComparisonResult(comparison, {"seed": 0}).save(folder)
    return (folder / "report.html").read_text()


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_papers_own_table_gives_its_statistics_in_every_form(tmp_path):
    page = write(tmp_path, comparison_of(published("tmvrkm_uci").accuracies, published="tmvrkm_uci"))
    for expected in (
        "<b>85.62</b>",
        "paper 1.80",
        "1.4510",
        "the models differ",
        f"numpy {np.__version__}",
        "abc123",
    ):
        assert expected in page
    assert "<b>27 / 0 / 0</b>" in page or "<b>26 / 0 / 1</b>" in page
    latex = (tmp_path / "table.tex").read_text()
    assert r"Average rank & 4.22 & 5.70 & 3.74 & 3.06 & 2.48 & 1.80 \\" in latex
    assert r"\textbf{87.98} (87.98)" in latex
    assert (len(rows(tmp_path / "table.csv")), len(rows(tmp_path / "pairs.csv"))) == (162, 15)
    assert {file.name for file in (tmp_path / "figures").iterdir()} == {
        f"{name}.{kind}"
        for name in ("critical_difference", "accuracy_against_time")
        for kind in ("svg", "pdf")
    }


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text_everywhere_and_the_page_stands_alone(tmp_path):
    scores = {(n, d, m): 0.5 + len(m) / 100 for n in (0.0, 0.1) for d in NASTY for m in NASTY}
    scores[0.0, NASTY[0], NASTY[1]] = Failure(NASTY[0])
    comparison = comparison_of(scores, title=NASTY[0])
    comparison.missing[NASTY[0]] = NASTY[0]
    page, tags = write(tmp_path, comparison), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags} and "&amp;lt;" not in page
    images = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(images) == 4
    for image in images:
        drawing = ElementTree.fromstring(base64.b64decode(image.removeprefix("data:image/svg+xml;base64,")))
        assert all(name in "".join(drawing.itertext()) for name in NASTY)
    for name in ("table.csv", "cells.csv", "pairs.csv"):
        values = {value for row in rows(tmp_path / name) for value in row.values()}
        assert "'=1+1" in values and "=1+1" not in values
    latex = (tmp_path / "table.tex").read_text()
    assert r"\_50\% \& \$\textbackslash{}bad\{" in latex and not re.search(r"\\bad|<", latex)
    # The same order on every dataset makes F infinite, which JSON cannot hold.
    results = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert results["tables"][1]["tests"]["friedman"]["f"] is None


def test_a_run_in_which_everything_failed_still_says_why(tmp_path):
    page = write(tmp_path, comparison_of({(0.0, "d", m): Failure("too large") for m in "ab"}))
    assert "2 cells failed" in page and "too large" in page
