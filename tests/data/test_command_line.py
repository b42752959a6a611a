"""Training on raw files and predicting on others, as a user would."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from scipy.io import savemat

from rkmflow import load

RNG = np.random.default_rng(4)


def run(folder, *arguments):
    command = [sys.executable, "-m", "rkmflow", "data=file", "search=none", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_a_raw_table_from_training_to_prediction(tmp_path):
    size = RNG.normal(size=80).round(3)
    size += np.sign(size)
    table = pd.DataFrame({"id": [f"p{i}" for i in range(80)], "size": size})
    table = table.assign(colour=RNG.choice(["red", "blue", None], 80), kind=np.where(size > 0, "=big", "-1"))
    table.to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    status, said = run(tmp_path, "data.path=train.csv", "hydra.run.dir=train")
    assert status == 0, said
    for words in (
        "80 rows",
        "labels (kind)",
        "not a feature: id",
        "category: colour",
        "blanks taken as a level",
    ):
        assert words in said
    assert json.loads((tmp_path / "train" / "results.json").read_text())["views"] == [2]

    new = pd.DataFrame({"colour": ["green", None], "id": ["q1", "q2"], "size": [2.0, -2.0]})
    new.to_excel(tmp_path / "new.xlsx", index=False)
    predict = ("task=predict", "model_path=train/model.rkm", "hydra.run.dir=new")
    status, said = run(tmp_path, *predict, "data.path=new.xlsx")
    assert status == 0, said
    assert "not seen in training: colour=green" in said
    written = pd.read_csv(tmp_path / "new" / "predictions.csv", dtype=str)
    assert written[["id", "prediction"]].to_numpy().tolist() == [["q1", "'=big"], ["q2", "-1"]]
    assert load(tmp_path / "train" / "model.rkm").predict(new).tolist() == ["=big", "-1"]

    new.drop(columns="size").to_csv(tmp_path / "short.csv", index=False)
    status, said = run(tmp_path, *predict[:2], "hydra.run.dir=short", "data.path=short.csv")
    assert status != 0
    assert "lacks columns that the model was trained on: size" in said
    assert "Traceback" not in said


def test_a_turned_matlab_file_from_training_to_prediction(tmp_path):
    labels = np.arange(60) % 3
    first, second = (RNG.normal(size=(width, 60)) + 6 * labels for width in (4, 7))
    savemat(tmp_path / "train.mat", {"X1": first, "X2": second, "gt": labels})
    savemat(tmp_path / "new.mat", {"X1": first[:, :4], "X2": second[:, :4]})
    status, said = run(tmp_path, "model=mvrkm", "data.path=train.mat", "hydra.run.dir=train")
    assert status == 0, said
    status, said = run(
        tmp_path, "task=predict", "model_path=train/model.rkm", "data.path=new.mat", "hydra.run.dir=new"
    )
    assert status == 0, said
    assert pd.read_csv(tmp_path / "new" / "predictions.csv")["prediction"].tolist() == [0, 1, 2, 0]
