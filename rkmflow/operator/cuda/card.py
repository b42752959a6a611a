"""The one place where tensors are made and moved, and where the card's memory is counted.

Under Triton's interpreter the tensors stay in main memory, so no test notices one made elsewhere.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import triton
from torch import Tensor

from rkmflow.advice import setting
from rkmflow.errors import BudgetError
from rkmflow.runtime.budget import memory_bytes, size_text

INTERPRETED = bool(triton.knobs.runtime.interpret)
DEVICE = "cpu" if INTERPRETED else "cuda"

_turn = threading.RLock()


def tensor(values: np.ndarray, dtype: torch.dtype = torch.float64) -> Tensor:
    """A copy on the card."""
    return torch.tensor(np.ascontiguousarray(values), device=DEVICE).to(dtype)


def array(values: Tensor) -> np.ndarray:
    """A float64 array in main memory."""
    return values.to(torch.float64).cpu().numpy()


def zeros(*shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.zeros(shape, dtype=dtype, device=DEVICE)


def empty(*shape: int, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=DEVICE)


def free_bytes() -> int:
    """The card's free memory, with what PyTorch holds for reuse."""
    if INTERPRETED:
        return memory_bytes()
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()


def too_large(what: str) -> BudgetError:
    return BudgetError(
        f"The card has {size_text(free_bytes())} free, which is too little for {what}. Stop other programs "
        f"that use it, or use {setting('device', 'cpu')}, which works out of core."
    )


@contextmanager
def in_use() -> Iterator[None]:
    """Surrounds work on the card. Threads take turns, so that each can plan for all the free memory."""
    with _turn:
        try:
            yield
        except torch.OutOfMemoryError:
            raise too_large("this fit") from None
