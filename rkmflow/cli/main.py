"""``python -m rkmflow``. Little is imported until it is clear that there is a run to make."""

import sys

from rkmflow.cli.console import complain, speak_to_console
from rkmflow.errors import RKMFlowError


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in (["--help"], ["-h"]):
        from rkmflow.cli.usage import usage

        print(usage())
        return
    speak_to_console()
    if arguments == ["task=list"]:  # needs no run folder
        from rkmflow.cli.listing import listing

        print(listing())
        return
    from rkmflow.cli.launch import launch

    try:
        launch(arguments)
    except (RKMFlowError, OSError) as error:
        sys.exit(complain(error))
