"""Animals with Attributes (Lampert, Nickisch and Harmeling, CVPR 2009): histogram views of animal images."""

from __future__ import annotations

import re
import zlib
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from rkmflow.data.dataset import Dataset
from rkmflow.data.named.awa_sources import WIDTHS, ClassRows, open_views
from rkmflow.data.named.folders import data_folder
from rkmflow.data.preprocessing.encoding import listing
from rkmflow.errors import InputError

TEST_CLASSES = (
    "chimpanzee",
    "giant+panda",
    "leopard",
    "persian+cat",
    "pig",
    "hippopotamus",
    "humpback+whale",
    "raccoon",
    "rat",
    "seal",
)


def awa(
    views: Any = ("surf", "phog"),
    classes: Any = None,
    per_class: int | None = None,
    scaling: str = "sqrt_l1",
    path: str | None = None,
    url: str | None = "https://cvml.ist.ac.at/AwA/",
    seed: int = 0,
) -> Dataset:
    """Animals with Attributes features, from ``$RKMFLOW_DATA/awa`` or else downloaded.

    Parameters
    ----------
    views : list of str
        Any of cq, lss, phog, rgsift, sift and surf.
    classes : list of str, "all" or None
        None takes the ten test classes.
    per_class : int or None
        Images drawn from each class with ``seed``; None takes them all.
    path : str or None
        The folder to read in place of ``$RKMFLOW_DATA/awa``.
    url : str or None
        Where the official archives are; the default is unconfirmed. None never downloads.
    """
    names = [str(view).casefold() for view in ([views] if isinstance(views, str) else views or [])]
    if not names or len(set(names)) < len(names) or set(names) - set(WIDTHS):
        raise InputError(f"data.views must be different names from {', '.join(WIDTHS)}, not {views!r}.")
    if per_class is not None and not (isinstance(per_class, Integral) and per_class >= 1):
        raise InputError(f"data.per_class must be a positive whole number, not {per_class!r}.")
    folder = Path(path).expanduser() if path else data_folder() / "awa"
    sources = open_views(folder, names, url)
    chosen, notes = _choose(classes, [name for name in sources[0] if all(name in view for view in sources)])

    parts: list[list[np.ndarray]] = [[] for _ in names]
    for name in chosen:
        groups = [source[name] for source in sources]
        _check_aligned(name, groups, names)
        count = len(groups[0].images)
        rows = np.arange(count)
        if per_class is not None and per_class < count:
            # Seeded by class, so a class gives the same images whichever class it is paired with.
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            rows = np.sort(rng.choice(count, per_class, replace=False))
        elif per_class is not None and per_class > count:
            notes.append(f"{name} has only {count} images, fewer than per_class={per_class}")
        for part, group in zip(parts, groups, strict=True):
            part.append(group.read(rows))
    labels = np.repeat(chosen, [len(block) for block in parts[0]])
    return Dataset(
        [np.concatenate(part) for part in parts], labels, "awa", names, scaling=scaling, notes=notes
    )


def _key(name: Any) -> str:
    return re.sub(r"[\s+_-]", "", str(name)).casefold()


def _choose(classes: Any, present: list[str]) -> tuple[list[str], list[str]]:
    notes = []
    if classes is None:
        chosen = [name for name in TEST_CLASSES if name in present]
        if absent := [name for name in TEST_CLASSES if name not in present]:
            notes.append(f"test classes not installed: {listing(absent, 10)}")
    elif classes == "all":
        chosen = present
    else:
        by_key = {_key(name): name for name in present}
        asked = classes if isinstance(classes, list | tuple) else [classes]
        if unknown := [name for name in asked if _key(name) not in by_key]:
            raise InputError(f"data.classes names {listing(unknown)}; AwA here has {listing(present, 50)}.")
        chosen = list(dict.fromkeys(by_key[_key(name)] for name in asked))
    if len(chosen) < 2:
        raise InputError(f"data.classes needs at least two of {listing(present, 50)}; it gives {chosen}.")
    return chosen, notes


def _check_aligned(name: str, groups: list[ClassRows], views: list[str]) -> None:
    for view, group in zip(views, groups, strict=True):
        if group.images != groups[0].images:
            odd = sorted(set(group.images) ^ set(groups[0].images))
            raise InputError(
                f"The AwA views {views[0]} and {view} hold different images of {name} ({listing(odd, 3)}). "
                "Unpack or copy both again."
            )
