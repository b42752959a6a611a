"""One run, in whichever process Hydra's launcher gives it."""

import sys
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rkmflow.cli.arguments import key_of
from rkmflow.cli.clusters import open_cluster
from rkmflow.cli.console import complain, speak_to_console
from rkmflow.cli.groups import model_keys_given
from rkmflow.cli.keys import check_config
from rkmflow.cli.listing import listing
from rkmflow.cli.settings import TASKS, Settings
from rkmflow.errors import InputError, RKMFlowError
from rkmflow.files import write_text
from rkmflow.parameters import BOOLEAN, one_of
from rkmflow.workflow.folder import RunFolder

INTERRUPTED = 130
FREE = ("memory", "device", "cluster", "scratch", "resume", "overwrite", "checkpoint_every")
"""Settings that change how a run is carried out, not its result."""


class SweepFailure(RKMFlowError):
    """How a run of a sweep tells the launcher, in any process, that it failed. Hydra runs the rest."""


def run_job(config: DictConfig, flags: list[str]) -> float | None:
    """The validation score, which is a sweeper's objective. The held-out score must never steer a sweep."""
    speak_to_console()
    job = HydraConfig.get()
    sweeping = job.mode == RunMode.MULTIRUN
    if sweeping:
        print(f"\nRun {int(job.job.num) + 1}: {' '.join(job.overrides.task)}", flush=True)
    try:
        return _run(config, job, flags)
    except (RKMFlowError, OmegaConfBaseException, OSError, MemoryError) as error:
        status = complain(error)
    except KeyboardInterrupt:
        print(f"\nInterrupted. To carry on: rkmflow resume={job.runtime.output_dir}", file=sys.stderr)
        sys.exit(INTERRUPTED)
    if sweeping:
        sweep = Path(job.runtime.output_dir).parent
        raise SweepFailure(f"Not every run of the sweep succeeded. In {sweep}, each run.json has its error.")
    sys.exit(status)


def _run(config: DictConfig, job: HydraConf, flags: list[str]) -> float | None:
    arguments = list(job.overrides.task)
    one_of(*TASKS).check("task", task := config.get("task"))
    if task == "list":
        print(listing())
        return None
    BOOLEAN.check("overwrite", overwrite := config.get("overwrite", False))
    resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    stated = {key: value for key, value in resolved.items() if key not in FREE}
    resume = bool(config.get("resume"))
    command = [*arguments, *flags]
    with RunFolder(job.runtime.output_dir, task, stated, command, resume, overwrite) as folder:
        if not (folder.resumed or folder.extends_finished):
            _copy_configuration(config, job, folder)
        overridden = frozenset(filter(None, map(key_of, arguments)))
        check_config(resolved, OmegaConf.to_yaml(config), overridden)
        if flags:  # only these can bring in YAML of the user's own
            overridden |= model_keys_given(job.job.config_name, arguments)
        objective = {"validate": True} if _wants_objective(job, task) else {}
        with open_cluster(resolved):
            module = import_module(f"rkmflow.cli.{task}")
            score = module.run(Settings(resolved, overridden), folder, **objective)
        if folder.extends_finished and not folder.resumed:
            _copy_configuration(config, job, folder)
        return score


def _wants_objective(job: HydraConf, task: str) -> bool:
    """Whether a sweeper chooses its next runs by this one's score."""
    if job.mode != RunMode.MULTIRUN or job.sweeper["_target_"].endswith(".BasicSweeper"):
        return False
    if task != "train":
        raise InputError(f"task={task} has no validation score for a sweeper to optimise. Use task=train.")
    asked = any(key_of(argument) == "hydra.sweeper.direction" for argument in job.overrides.hydra)
    if "minimize" in str(job.sweeper.get("direction")) and not asked:
        raise InputError("A higher validation score is better. Set hydra.sweeper.direction=maximize.")
    return True


def _copy_configuration(config: DictConfig, job: HydraConf, folder: RunFolder) -> None:
    """The three files that Hydra's tools expect in a run's folder."""
    own = f"hydra:\n{textwrap.indent(OmegaConf.to_yaml(job), '  ')}"
    texts = {
        "config": OmegaConf.to_yaml(config),
        "hydra": own,
        "overrides": OmegaConf.to_yaml(job.overrides.task),
    }
    for name, text in texts.items():
        write_text(folder.file(f".hydra/{name}.yaml"), text)
