"""Handing the command line to Hydra, which composes the configuration and starts one job or a sweep."""

import argparse
import os
import sys

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rkmflow.cli.arguments import check_names, is_flag, key_of, quoted
from rkmflow.cli.groups import store_groups
from rkmflow.cli.job import run_job
from rkmflow.cli.resume import with_resumed
from rkmflow.cli.shipped import CONF
from rkmflow.errors import InputError


def _hydra_defaults(arguments: list[str]) -> list[str]:
    """Overrides for those of Hydra's defaults that would do harm."""
    # Hydra would write .hydra/ before the job can lock the folder, so the job writes it.
    defaults = {"hydra.output_subdir": "null"}
    if "hydra/sweeper=optuna" in arguments:
        defaults["hydra.sweeper.direction"] = "maximize"
    given = set(map(key_of, arguments))
    return [f"{key}={value}" for key, value in defaults.items() if key not in given]


def launch(typed: list[str]) -> None:
    arguments = with_resumed([quoted(argument) for argument in typed])
    # Hydra's parser wants the overrides in one unbroken run.
    arguments = sorted([*arguments, *_hydra_defaults(arguments)], key=is_flag)
    check_names(arguments)
    store_groups()
    # A resumed run needs --config-dir and its kin again, and is never a sweep.
    flags = [x for x in arguments if is_flag(x) and not x.startswith(("-m", "--m"))]

    # From Python 3.14 argparse checks help texts, and one of Hydra 1.3's is not a string.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    # This makes Hydra raise what goes wrong around the job, instead of printing a traceback itself.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv = ["rkmflow", *arguments]

    @hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
    def job(config: DictConfig) -> float | None:
        return run_job(config, flags)

    try:
        job()
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(str(error)) from None
