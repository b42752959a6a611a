"""These tests need the extra rkmflow[cuda]. With no card, they run under Triton's interpreter."""

import os
from importlib.util import find_spec

if not (find_spec("torch") and find_spec("triton")):
    collect_ignore_glob = ["test_card_*.py"]
else:
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # read when the programs are imported
