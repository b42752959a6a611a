"""Running one contender in a process of its own, with its peak memory measured from outside."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
CALL = "import json, sys, {0}; print('\\n' + json.dumps({0}.{1}(**json.loads(sys.argv[1]))))"


def process(*arguments, cwd=HERE, python=sys.executable):
    """Wall time, peak resident memory and the last line of output of ``python ARGUMENTS``."""
    start = time.perf_counter()
    child = subprocess.Popen([python, *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(arguments)} failed with status {status}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return {"seconds": time.perf_counter() - start, "peak_MB": megabytes}, output.strip().rpartition("\n")[2]


def measure(title, function, python=sys.executable, **options):
    """Call ``module.function(**options)`` in a new process, and print the figures that it returns."""
    outside, line = process("-c", CALL.format(*function.split(".")), json.dumps(options), python=python)
    figures = outside | json.loads(line)
    if title:
        show(title, figures)
    return figures


def show(title, figures):
    print(f"  {title:34}", "  ".join(f"{name} {value:.4g}" for name, value in figures.items()), flush=True)


def ratio(title, value, target=None):
    print(f"  => {title}: {value:.2f}" + (f" (target: {target})" if target else ""), flush=True)


def command_line(description):
    """A parser that knows ``--release``. Its value, or None, is for :func:`measure`'s ``python``."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--release",
        metavar="PYTHON",
        type=os.path.abspath,
        help="an interpreter that has an earlier rkmflow installed, to be timed beside this one",
    )
    if data := os.environ.get("RKMFLOW_DATA"):  # contenders run in another folder
        os.environ["RKMFLOW_DATA"] = os.path.abspath(data)
    return parser


def timed(work, repeats=1):
    """The result and the median seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, sorted(seconds)[repeats // 2]
