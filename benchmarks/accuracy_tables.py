"""The accuracy benchmark's scores as Markdown tables."""

import json
from pathlib import Path

import pandas as pd

from accuracy_sets import COPY_OF_AUS, set_names


def development_sets(suite: str) -> set[str]:
    """Every other set in alphabetical order, chosen before any was tried, and two that were used later."""
    names = set_names({"large": "tables", "large_regression": "regression"}.get(suite, suite))
    if suite == "small":  # the copy had a place when the sets were chosen
        names = sorted([*names, COPY_OF_AUS])
    return {*names[::2], "reuters1200", "oocytes_trisopterus_nucleus_2f"}


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _print_suite(suite: str, cells: pd.DataFrame, contenders: list[str]) -> None:
    """A column holds only the splits that its contender has run on every set."""
    names = set_names(suite)
    finished = cells[cells.groupby(["contender", "seed"]).score.transform("size") == len(names)]
    present = [contender for contender in contenders if contender in set(finished.contender)]
    if not present:
        return
    scores = finished.pivot_table("score", "set", "contender")[present]
    by_contender, developed = finished.groupby("contender"), scores.index.isin(development_sets(suite))
    print(f"\n{_row(suite, *present)}\n|---|{'--:|' * len(present)}")
    for (name, own), was_used in zip(scores.iterrows(), developed, strict=True):
        print(_row(f"{name}{' †' if was_used else ''}", *(f"{score:.1f}" for score in own)))
    means = {
        "mean": scores,
        "mean of development sets †": scores[developed],
        "mean of the others": scores[~developed],
    }
    for title, some in means.items():
        if len(some):
            print(_row(f"**{title}**", *(f"**{score:.2f}**" for score in some.mean())))
    print(_row("mean CPU seconds", *(f"{seconds:.1f}" for seconds in by_contender.seconds.mean()[present])))
    print(_row("splits", *map(str, by_contender.seed.nunique()[present])))


def print_tables(cache: Path, suites: list[str], contenders: list[str], seeds: list[int]) -> None:
    cells = pd.DataFrame(json.loads(path.read_text()) for path in cache.glob("*/*.json"))
    for suite in suites if len(cells) else []:
        _print_suite(suite, cells[(cells.suite == suite) & cells.seed.isin(seeds)], contenders)
