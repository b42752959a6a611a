"""The code and commands of the guide's study, in order."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd

from command import rkmflow

GUIDE = Path(__file__).parents[2] / "docs/guide"
PAGES = "".join((GUIDE / name).read_text("utf-8") for name in ("start.md", "shipping.md"))


def test_the_study_runs_and_finds_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, []
    for language, text in re.findall(r"```(python|sh)\n(.*?)```", PAGES, re.DOTALL):
        if language == "python":
            exec(text, names)
        else:
            done = rkmflow(tmp_path, *shlex.split(text.replace("\\\n", ""))[1:])
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)
    assert "label 'relapse'" in printed[0] and "150 groups" in printed[0]
    assert "not scored" in printed[-1]
    results = json.loads(Path("study/results.json").read_text("utf-8"))
    assert results["n_train"] == results["n_test"] == 300 and results["auc"] > 0.8
    assert set(list(results["importance"])[:3]) == {"age", "gene0", "gene1"}
    assert abs(results["view_importance"]["proteins"]) < 0.02
    assert results["view_presence"][1] == {"views": ["clinical", "genes"], "rows": 30}
    assert pd.read_csv("answers/predictions.csv").reason_1.mode()[0] in ("age", "gene0", "gene1")
    assert names["model"].predict(names["sample"]) == ["yes"]
    assert Path("holdout/report.html").exists()
    survival = json.loads(Path("survival/results.json").read_text("utf-8"))
    assert survival["model"] == "cox_rkm" and survival["intervals"]["concordance"][0] > 0.6
    assert set(list(survival["importance"])[:3]) == {"age", "gene0", "gene1"}
