"""Running the command line as a user would."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "rkmflow"]


def rkmflow(folder, *arguments, env=None):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=folder, env=env, capture_output=True, text=True, timeout=200
    )


def succeed(folder, *arguments, run="run", env=None):
    """The run's results."""
    done = rkmflow(folder, *arguments, f"hydra.run.dir={run}", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / run / "results.json").read_text("utf-8"))


def refusal(folder, *arguments, env=None):
    """The message of a run that must fail cleanly."""
    done = rkmflow(folder, *arguments, env=env)
    assert done.returncode != 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stderr
