"""``task=sensitivity``: heat maps of the cross-validated score over two parameters."""

from rkmflow.cli.compare import run_task
from rkmflow.cli.settings import Settings
from rkmflow.workflow.folder import RunFolder


def run(settings: Settings, folder: RunFolder) -> None:
    own = settings.config["sensitivity"]
    axes = {own["rows"]: own["row_values"], own["columns"]: own["column_values"]}
    run_task("sensitivity", settings, folder, sensitivity=axes, title=f"Sensitivity to {' and '.join(axes)}")
