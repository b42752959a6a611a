"""``python -m rkmflow``: compose the configuration, run the task, and turn failures into one message."""

import argparse
import logging
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rkmflow.advice import speak_command_line
from rkmflow.cli.arguments import check_names, is_flag, key_of, quoted
from rkmflow.cli.clusters import open_cluster
from rkmflow.cli.groups import model_keys_given, store_groups
from rkmflow.cli.keys import check_config
from rkmflow.cli.resume import RunRecord, resumed_arguments
from rkmflow.cli.settings import Settings
from rkmflow.errors import RKMFlowError
from rkmflow.runtime.progress import log

INTERRUPTED = 130


def _complain(error: BaseException) -> None:
    advice = " Set memory= lower, or use a larger machine." if isinstance(error, MemoryError) else ""
    print(f"Error: {error or type(error).__name__}{advice}", file=sys.stderr)


def _run(config: DictConfig, flags: list[str]) -> int:
    job = HydraConfig.get()
    folder, arguments = Path(job.runtime.output_dir), list(job.overrides.task)
    if job.mode and job.mode.name == "MULTIRUN":
        print(f"\nRun {job.job.num + 1}: {' '.join(arguments)}", flush=True)
    try:
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        overridden = frozenset(filter(None, map(key_of, arguments)))
        check_config(plain, OmegaConf.to_yaml(config), overridden)
        if flags:  # only these can bring in YAML of the user's own
            overridden |= model_keys_given(job.job.config_name, arguments)
        settings = Settings(plain, overridden)
        record = RunRecord(folder, plain, [*arguments, *flags])
        task = import_module(f"rkmflow.cli.{'listing' if plain['task'] == 'list' else plain['task']}")
        if plain["task"] == "list":
            print(task.listing())
            return 0
        with open_cluster(plain):
            task.run(settings, record if plain["task"] == "train" else folder)
    except (RKMFlowError, OmegaConfBaseException, OSError, MemoryError) as error:
        _complain(error)
        return 1
    except KeyboardInterrupt:
        print(f"\nInterrupted. To carry on: rkmflow resume={folder}", file=sys.stderr)
        sys.exit(INTERRUPTED)
    return 0


def _show_messages() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.addFilter(lambda record: record.levelno < logging.WARNING)
    alarms = logging.StreamHandler(sys.stderr)
    alarms.setLevel(logging.WARNING)
    alarms.setFormatter(logging.Formatter("Warning: %(message)s"))
    log.handlers, log.propagate = [handler, alarms], False
    log.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)


def _prepared(arguments: list[str]) -> list[str]:
    arguments = [quoted(argument) for argument in arguments]
    for argument in arguments:
        if key_of(argument) == "resume" and argument != "resume=null":
            folder = OverridesParser.create().parse_override(argument).value()
            return resumed_arguments(arguments, Path(str(folder)))
    return arguments


def main() -> None:
    speak_command_line()
    _show_messages()
    statuses = [0]
    try:
        # Hydra's parser wants the overrides in one unbroken run.
        arguments = sorted(_prepared(sys.argv[1:]), key=is_flag)
        if arguments == ["task=list"]:  # needs no run folder
            print(import_module("rkmflow.cli.listing").listing())
            return
        check_names(arguments)
        store_groups()
    except RKMFlowError as error:
        _complain(error)
        sys.exit(1)

    # A resumed run needs --config-dir and its kin again, and is never a sweep.
    flags = [x for x in arguments if is_flag(x) and not x.startswith(("-m", "--m"))]

    # Each run reports its own failure, so that a sweep goes on and shows them all.
    @hydra.main(config_path="pkg://rkmflow_conf", config_name="config", version_base="1.3")
    def job(config: DictConfig) -> None:
        statuses.append(_run(config, flags))

    # From Python 3.14 argparse checks help texts, and one of Hydra 1.3's is not a string.
    unchecked_help = mock.patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True)
    # This makes Hydra raise what goes wrong around the job, instead of printing a traceback itself.
    raising = mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1")
    with unchecked_help, raising, mock.patch.object(sys, "argv", ["rkmflow", *arguments]):
        try:
            job()
        except (HydraException, OmegaConfBaseException, OSError) as error:
            _complain(error)
            sys.exit(1)
    sys.exit(max(statuses))
