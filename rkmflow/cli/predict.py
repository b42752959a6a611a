"""``task=predict``: a saved model on new rows, with or without labels."""

import json
from pathlib import Path

import numpy as np

from rkmflow.cli.settings import Settings
from rkmflow.data.csv_output import write_csv
from rkmflow.errors import InputError
from rkmflow.experiments.old_evaluation import measure, plain, prediction_columns
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import versions
from rkmflow.files import write_text
from rkmflow.modelfile import load
from rkmflow.runtime.progress import log


def run(settings: Settings, folder: Path) -> None:
    config = settings.config
    if not config["model_path"]:
        raise InputError("task=predict needs a model file: model_path=RUN_FOLDER/model.rkm.")
    saved = load(Path(str(config["model_path"])).expanduser(), config["memory"])
    if isinstance(saved, PreparedModel):
        dataset = settings.load_dataset(saved.preprocessor.schema)
        model, views = saved.model, saved.preprocessor.transform(dataset)
    else:
        dataset = settings.load_dataset()
        model, views = saved, dataset.views
    log.info("%s", dataset.describe())
    decisions = model.decision_function(views)
    write_csv(folder / "predictions.csv", prediction_columns(model, dataset, decisions))
    results = {"dataset": dataset.name, "n_test": dataset.n_rows, "classes": model.classes_}
    if dataset.labels is not None:
        results |= measure(model.classes_, np.asarray(dataset.labels), decisions)
    results |= {"versions": versions(), "config": config}
    write_text(folder / "results.json", json.dumps(plain(results), indent=1, ensure_ascii=False))
    scored = f"; accuracy {results['accuracy']:.4f}" if "accuracy" in results else ""
    print(f"Predicted {dataset.n_rows:,} rows{scored}\nSaved in {folder}")
