"""``task=predict``: a saved model on new rows."""

from pathlib import Path

from rkmflow.cli.settings import Settings
from rkmflow.errors import InputError
from rkmflow.experiments.provenance import json_ready, versions
from rkmflow.files import write_text
from rkmflow.modelfile import load
from rkmflow.report.run_page import prediction_page
from rkmflow.runtime.budget import within_budget
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.predicting import predict_rows
from rkmflow.workflow.run import write_scored
from rkmflow.workflow.summary import summary


def run(settings: Settings, folder: RunFolder) -> None:
    config = settings.config
    if not config["model_path"]:
        raise InputError("task=predict needs a model file: model_path=RUN_FOLDER/model.rkm.")
    saved = load(Path(str(config["model_path"])).expanduser(), config["memory"])
    with within_budget(config["memory"]):
        results, columns = predict_rows(saved, settings.load_dataset, config["reasons"])
    results = json_ready(results | {"versions": versions(), "config": config})
    write_scored(folder, results, columns)
    write_text(folder.file("report.html"), prediction_page(results, columns))
    print(f"{summary(results)}\nSaved in {folder.path}")
