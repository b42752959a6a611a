"""``task=compare``: the settings as a call of :func:`rkmflow.compare`."""

from typing import Any

from rkmflow.cli.settings import Settings
from rkmflow.errors import InputError
from rkmflow.experiments.comparison.plan import DatasetSource
from rkmflow.workflow.comparison.compare import compare
from rkmflow.workflow.comparison.sources import parse_sources
from rkmflow.workflow.folder import RunFolder

_GENERAL = ("evaluate", "test_size", "cv_folds", "cv_repeats", "keep_together", "scaling", "seed", "memory")
_PASSED_ON = ("metric", "noise", "alpha", "only", "relative_sigma", "best_fold_mean", "published", "title")


def run(settings: Settings, folder: RunFolder) -> None:
    own = settings.config["compare"]
    run_task("compare", settings, folder, **{name: own[name] for name in _PASSED_ON})


def run_task(task: str, settings: Settings, folder: RunFolder, **options: Any) -> None:
    """Compare the models on the datasets that the task's settings list. Null means `model` or `data`."""
    config = settings.config
    search = settings.search
    own = settings.config[task]
    _refuse_what_has_no_effect(task, settings)
    result = compare(
        [config["model"]["plugin"]] if own["models"] is None else own["models"],
        _datasets(settings, own),
        splits=own["splits"],
        search=search["name"],
        scoring=search["scoring"],
        folds=search["folds"],
        halving=search["halving"],
        params=_shared_parameters(settings),
        folder=folder,
        config=config,
        **{name: config[name] for name in _GENERAL},
        **options,
    )
    print(f"\n{result}\n\nReport: {folder.path / 'report.html'}")


def _refuse_what_has_no_effect(task: str, settings: Settings) -> None:
    config = settings.config
    for group, key in (("model", "models"), ("data", "datasets")):
        if group in settings.overridden and config[task][key] is not None:
            raise InputError(
                f"{group}={config[group]['plugin']} would have no effect, because {task}.{key} lists the "
                f"{key}. Add it to that list, or set {task}.{key}=null."
            )
    if config["evaluate"] == "cv" and f"{task}.splits" in settings.overridden:
        raise InputError(f"{task}.splits has no effect with evaluate=cv. Set cv_repeats or cv_folds.")


def _datasets(settings: Settings, own: dict[str, Any]) -> list[DatasetSource]:
    if own["datasets"] is not None:
        return parse_sources(own["datasets"], own["data_options"], settings.config["seed"])
    return [DatasetSource(settings.config["data"]["plugin"], settings.load_dataset, provisional_title=True)]


def _shared_parameters(settings: Settings) -> dict[str, Any]:
    """What `model.NAME`, `weighting` and `solver` set."""
    model = settings.build_model()
    values = model.get_params(deep=False)
    defaults = type(model)().get_params(deep=False)
    changed = {name for name in values if repr(values[name]) != repr(defaults[name])}
    return {name: values[name] for name in sorted((changed - {"memory", "random_state"}) | {*settings.fixed})}
