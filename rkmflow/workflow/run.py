"""What a training run gives back, and the files that hold it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rkmflow.data.csv_output import write_csv
from rkmflow.experiments.prepared import PreparedModel
from rkmflow.experiments.provenance import Json
from rkmflow.files import write_text
from rkmflow.report.page import notebook_html
from rkmflow.report.run_page import training_page
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.summary import summary

if TYPE_CHECKING:
    import pandas as pd

MODEL_FILE = "model.rkm"
Columns = Mapping[str, np.ndarray]


def write_scored(folder: RunFolder, results: Json, predictions: Columns | None) -> None:
    if predictions is not None:
        write_csv(folder.file("predictions.csv"), predictions)
    write_text(folder.file("results.json"), json.dumps(results, indent=1, ensure_ascii=False))


class Run:
    """The outcome of :func:`rkmflow.train`. It prints as a summary, and a notebook shows its report.

    Attributes
    ----------
    results : dict
        Scores, intervals, importance and settings: the contents of results.json.
    predictions : DataFrame or None
        A row for each held-out row, as in predictions.csv. None with ``evaluate="none"``.
    model : PreparedModel
        The fitted scikit-learn estimator, which takes raw rows.

    Examples
    --------
    >>> import rkmflow
    >>> run = rkmflow.train("breast_cancer", search="none", importance=False)
    >>> len(run.predictions), list(run.predictions)[:3]
    (171, ['row', 'prediction', 'label'])
    """

    def __init__(
        self, results: Json, model: PreparedModel, predictions: Columns | None, weights: Columns | None
    ) -> None:
        self.results = results
        self.model = model
        self._predictions = predictions
        self._weights = weights

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        import pandas as pd

        return None if self._predictions is None else pd.DataFrame(self._predictions)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the files that the command line writes: the model, predictions, results and report.

        Parameters
        ----------
        folder : path
            It is made if need be. Files of your own in it are never replaced.
        overwrite : bool, default=False
            Replace a finished run that is already there.

        Returns
        -------
        Path
            The folder.
        """
        with RunFolder(folder, "train", self.results["config"], overwrite=overwrite) as place:
            for name, columns in (("predictions.csv", self._predictions), ("weights.csv", self._weights)):
                if columns is not None:
                    place.file(name)  # refused before anything is written
            self.model.save(place.file(MODEL_FILE))
            self.write_results(place)
        return place.path

    def write_results(self, folder: RunFolder) -> None:
        """Write every file but the model's."""
        write_scored(folder, self.results, self._predictions)
        write_text(folder.file("report.html"), self._page())
        if self._weights is not None:
            write_csv(folder.file("weights.csv"), self._weights)

    def _page(self) -> str:
        return training_page(self.results, self._predictions)

    def _repr_html_(self) -> str:
        return notebook_html(self._page())

    def __repr__(self) -> str:
        return summary(self.results, notes=True)
