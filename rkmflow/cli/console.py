"""How the command line talks: progress on standard output, and one line for a warning or an error."""

import io
import logging
import sys
import warnings

from rkmflow.advice import speak_command_line
from rkmflow.errors import AlreadyFinished


def speak_to_console() -> None:
    speak_command_line()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks most of Unicode
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler(sys.stdout)
    handler.addFilter(lambda record: record.levelno < logging.WARNING)
    alarms = logging.StreamHandler(sys.stderr)
    alarms.setLevel(logging.WARNING)
    alarms.setFormatter(logging.Formatter("Warning: %(message)s"))
    log = logging.getLogger("rkmflow")
    log.handlers = [handler, alarms]
    log.propagate = False
    log.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)


def complain(error: BaseException) -> int:
    """Say why a run stopped, and give the exit status."""
    if isinstance(error, AlreadyFinished):
        print(error)
        return 0
    advice = " Set memory= lower, or use a larger machine." if isinstance(error, MemoryError) else ""
    print(f"Error: {str(error) or type(error).__name__}{advice}", file=sys.stderr, flush=True)
    return 1
