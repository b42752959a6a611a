"""From format 2: how the training files were read. It was one dict, with a list for each field of a view."""

from itertools import islice
from typing import Any

from rkmflow.modelfile.records import Saved, framework_class
from rkmflow.rows.schema import Column, Kind, Schema

_VIEW_FIELDS = {"names": "name", "columns": "columns", "variables": "variable", "turned": "transposed"}
_LAYOUT_FIELDS = ("target", "text_labels", "missing", "default_missing", "sheet", "needs_every_view")


def upgrade(saved: Saved) -> None:
    state = saved.state
    if (saved.group, saved.name) == ("framework", "preprocessor") and "schema" in state:
        old = state.pop("schema")
        state["layout"] = _layout(old) if isinstance(old, dict) else old
    if (saved.group, saved.name) == ("framework", "prepared_model") and isinstance(state.get("layout"), dict):
        state["layout"] = state["layout"] | {"schema": _layout(state["layout"]["schema"])}


def _layout(old: dict[str, Any]) -> Any:
    """Views that came from no file had only their widths, columns and categories."""
    count = len(old["widths"])
    views = (_view(old, number) for number in range(count))
    files = [
        framework_class("file_layout")(**file | {"views": list(islice(views, file["views"]))})
        for file in old.get("files") or [{"views": count}]
    ]
    fields = {name: old[name] for name in _LAYOUT_FIELDS if name in old}
    return framework_class("layout")(files, time_stated=False, **fields)


def _view(old: dict[str, Any], number: int) -> Any:
    """A table's columns were numbers or categories."""
    fields = {"name": f"view {number + 1}"}
    fields |= {name: old[key][number] for key, name in _VIEW_FIELDS.items() if key in old}
    view = framework_class("view_layout")(width=old["widths"][number], number=number, **fields)
    if view.columns and view.variable is None:
        categories = old["categories"][number]
        kinds = [Kind.CATEGORY if name in categories else Kind.NUMBER for name in view.columns]
        view.schema = Schema(tuple(map(Column, view.columns, kinds)))
    return view
