"""From format 1: a run's model."""

from rkmflow.modelfile.records import State


def upgrade(group: str, name: str, state: State) -> None:
    """The layout, by which a clone reads its rows, was only the preprocessor's."""
    if (group, name) != ("framework", "prepared_model") or "preprocessor" not in state:
        return
    steps = state["preprocessor"].state["steps"]
    state["layout"] = {
        "schema": state["preprocessor"].state["schema"],
        "scaling": [step["scaling"]["name"] for step in steps],
        "views": [_view_name(step["title"]) for step in steps],
    }


def _view_name(title: str) -> str:
    """A title is "view 2", or "view 2 (genes)"."""
    return title.partition(" (")[2].removesuffix(")") or title
