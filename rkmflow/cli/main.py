"""``python -m rkmflow``. Little is imported until it is clear that there is a run to make."""

import atexit
import gc
import sys

from rkmflow.cli.console import complain, speak_to_console
from rkmflow.errors import RKMFlowError
from rkmflow.runtime.deferred import deferred


def main() -> None:
    arguments = sys.argv[1:]
    speak_to_console()
    if arguments in (["--help"], ["-h"]):
        from rkmflow.cli.usage import usage

        print(usage())
        return
    if arguments == ["task=list"]:  # needs no run folder
        from rkmflow.cli.listing import listing

        print(listing())
        return
    # Libraries' objects last to the end. Searching them for garbage would take a fifth of a small run.
    gc.disable()
    with deferred("scipy.stats"):  # which is half of scikit-learn's import
        import sklearn.base  # noqa: F401

    from rkmflow.cli.launch import launch

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    try:
        launch(arguments)
    except (RKMFlowError, OSError) as error:
        sys.exit(complain(error))
