"""``task=train``: the command line's settings, handed to the same run as ``rkmflow.train``."""

from dataclasses import fields

from rkmflow.cli.settings import Settings
from rkmflow.experiments.provenance import Json
from rkmflow.experiments.recipe import Recipe
from rkmflow.workflow.folder import RunFolder
from rkmflow.workflow.options import StudyOptions
from rkmflow.workflow.study import conduct
from rkmflow.workflow.summary import summary


def run(settings: Settings, folder: RunFolder, validate: bool = False) -> float | None:
    """Train, and return the validation score if the search has one or a sweeper asks to ``validate``."""
    config = settings.config
    search = settings.search
    recipe = Recipe(
        settings.build_model(),
        search["name"],
        settings.fixed,
        search["folds"],
        search["scoring"],
        search["halving"],
        config["scaling"],
        config["seed"],
    )
    given: Json = config | {"validate": validate}
    options = StudyOptions(**{field.name: given[field.name] for field in fields(StudyOptions)})
    results = conduct(recipe, settings.load_dataset, options, config, folder).results
    print(f"{summary(results)}\nSaved in {folder.path}")
    return results["validation_score"]
