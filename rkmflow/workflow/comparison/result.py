"""What :func:`rkmflow.compare` returns."""

import json
import os
import re
import shutil
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from rkmflow.data.csv_output import write_csv
from rkmflow.experiments.comparison.runner import Comparison
from rkmflow.experiments.comparison.sensitivity import surfaces
from rkmflow.experiments.comparison.store import CellStore
from rkmflow.experiments.comparison.tables import tables
from rkmflow.experiments.provenance import Json, versions
from rkmflow.files import atomic_write, write_text
from rkmflow.report import exports
from rkmflow.report.comparison_text import summary
from rkmflow.report.page import notebook_html
from rkmflow.runtime.progress import log
from rkmflow.workflow.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

    from rkmflow.report.comparison import ComparisonReport

_SUMMARIES = re.compile(r"results\.json|report\.html|table\.tex|[^/]+\.csv|figures/.+")
"""The files that each run in a folder writes anew."""


class ComparisonResult:
    """The scores and tests of a comparison. It prints as a table, and shows its report in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each dataset, model and noise level: the ``mean`` score, its ``spread`` over the splits, its
        95% interval from ``low`` to ``high``, the trivial ``baseline`` and ``seconds``.
    pairs : DataFrame
        A row for each pair of models, with ``mean_difference``, ``p`` and Holm's corrected ``holm_p``.
    cells : DataFrame
        A row for each model on each split: every metric, the chosen parameters and any error.
    results : dict
        All of that and the protocol, as results.json holds it.

    Examples
    --------
    >>> import rkmflow
    >>> found = rkmflow.compare(["logistic"], ["breast_cancer"], search="none")
    >>> found.table[["dataset", "model"]].to_numpy().tolist(), len(found.cells)
    ([['breast_cancer', 'logistic']], 3)
    """

    def __init__(self, comparison: Comparison, config: Json) -> None:
        self._comparison = comparison
        self._record = {"versions": versions(), "config": config}
        self._tables = tables(comparison)
        self._surfaces = surfaces(comparison)
        self._sheets = exports.sheets(comparison, self._tables, self._surfaces)
        self.results = exports.results(comparison, self._tables, self._record)

    def _frame(self, sheet: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._sheets[sheet])

    @property
    def table(self) -> "pd.DataFrame":
        return self._frame("table")

    @property
    def pairs(self) -> "pd.DataFrame":
        return self._frame("pairs")

    @property
    def cells(self) -> "pd.DataFrame":
        return self._frame("cells")

    @cached_property
    def _report(self) -> "ComparisonReport":
        from rkmflow.report.comparison import comparison_report  # which imports matplotlib

        return comparison_report(self._comparison, self._tables, self._record, self._surfaces)

    def __repr__(self) -> str:
        return summary(self._comparison, self._tables, self._surfaces)

    def _repr_html_(self) -> str:
        return notebook_html(self._report.page)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the files that the command line writes. ``compare(..., folder=folder)`` then extends them."""
        with RunFolder(folder, "compare", self._record["config"]) as run_folder:
            store = CellStore(run_folder.file, ())
            for cell, scores in self._comparison.outcomes:
                store.put(cell.key, scores)
            self.write_summaries(run_folder)

    def write_summaries(self, folder: RunFolder) -> None:
        """Write all but the cells' own files."""
        report = self._report
        earlier = list(filter(_SUMMARIES.fullmatch, folder.earlier_files()))
        self._keep_what_would_be_lost(folder, earlier)
        contents = {
            "report.html": report.page.encode(),
            "table.tex": "\n".join(exports.latex(table, self._comparison) for table in self._tables).encode(),
        }
        for name, drawing in report.drawings.items():
            contents |= {f"figures/{name}.svg": drawing.svg, f"figures/{name}.pdf": drawing.pdf}
        sheets = {f"{name}.csv": rows for name, rows in self._sheets.items() if rows}
        # Naming every file first refuses a clash with one of the user's before anything is replaced.
        paths = {name: folder.file(name) for name in (*contents, *sheets, "results.json")}
        for name, content in contents.items():
            with atomic_write(paths[name]) as file:
                file.write(content)
        for name, rows in sheets.items():
            columns = dict.fromkeys(column for row in rows for column in row)
            write_csv(paths[name], {column: [row.get(column) for row in rows] for column in columns})
        write_text(paths["results.json"], json.dumps(self.results, indent=1))
        for name in set(earlier) - set(paths):
            folder.remove(name)

    def _keep_what_would_be_lost(self, folder: RunFolder, earlier: list[str]) -> None:
        """Copy an earlier run's tables aside, if they have scores that this run's do not."""
        if "results.json" not in earlier:
            return
        kept = {cell.key for cell, _ in self._comparison.outcomes}
        try:
            cells = json.loads(folder.file("results.json").read_bytes())["cells"]
            if all(cell.get("key") in kept or cell["error"] for cell in cells):
                return
        except (ValueError, KeyError):
            pass  # edited by hand, so all the more worth keeping
        aside = next(
            name for number in count(1) if not (folder.path / (name := f"earlier/{number}")).exists()
        )
        for name in earlier:
            shutil.copy2(folder.file(name), folder.file(f"{aside}/{name}"))
        log.warning(
            "This folder's earlier tables have scores from other settings, data or an earlier release, which "
            "are not mixed with the new ones. They are kept in %s.",
            folder.path / aside,
        )
