"""Whether this process has a CUDA card to work on, and what the user hears if it has none."""

from importlib.util import find_spec

from rkmflow.advice import setting
from rkmflow.errors import InputError

DEVICES = ("cpu", "cuda")


def why_no_card() -> str | None:
    """What keeps this process from using a card, with the remedy. None if it can use one."""
    if not (find_spec("torch") and find_spec("triton")):
        return "PyTorch and Triton are not installed. Install them with: pip install 'rkmflow[cuda]'"
    import torch
    import triton

    if torch.cuda.is_available() or triton.knobs.runtime.interpret:
        return None
    return "PyTorch finds no CUDA card. Check nvidia-smi, CUDA_VISIBLE_DEVICES and PyTorch's build"


def has_card() -> bool:
    return why_no_card() is None


def refusal(reason: str) -> InputError:
    return InputError(
        f"{setting('device', 'cuda')} cannot be used: {reason}, or use {setting('device', 'cpu')}."
    )
