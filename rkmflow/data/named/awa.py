"""Animals with Attributes (Lampert, Nickisch and Harmeling, CVPR 2009): views of animal images."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

import numpy as np

from rkmflow.data.dataset import Dataset, MissingDataset
from rkmflow.data.named import awa_second
from rkmflow.data.named.awa_sources import WIDTHS, ClassRows, is_present, open_views
from rkmflow.data.named.folders import data_folder
from rkmflow.data.wording import listing
from rkmflow.errors import InputError
from rkmflow.parameters import BOOLEAN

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
PAPER_VIEWS = ["surf", "phog"]
SECOND_EDITION = (
    "these are the ResNet-101 features of AwA's second edition (AwA2): other images and other features than "
    "the TMvRKM paper's, so the scores cannot be compared with its own"
)


def awa(
    views: str | Sequence[str] | None = None,
    classes: str | Sequence[str] | None = None,
    per_class: int | None = None,
    scaling: str | None = None,
    path: str | None = None,
    url: str | None = awa_second.URL,
    verify: bool = True,
    seed: int = 0,
) -> Dataset:
    """Animals with Attributes features, from ``$RKMFLOW_DATA/awa`` or else downloaded.

    Parameters
    ----------
    views : list of str or None
        Any of the first edition's cq, lss, phog, rgsift, sift and surf; or the second edition's resnet101.
        None takes surf and phog where the first edition is to be had, and else resnet101.
    classes : list of str, "all" or None
        None takes the ten test classes.
    per_class : int or None
        Images drawn from each class with ``seed``; None takes them all.
    scaling : str or None
        None is "sqrt_l1" for the first edition's histograms and "standard" for resnet101.
    path : str or None
        The folder to read in place of ``$RKMFLOW_DATA/awa``.
    url : str or None
        Where the archives are. The default has the second edition only. None never downloads.
    verify : bool
        Whether a download of the second edition must have the known checksum.
    """
    names = (
        None if views is None else [str(x).casefold() for x in ([views] if isinstance(views, str) else views)]
    )
    if names not in (None, [awa_second.VIEW]) and (
        not names or len(set(names)) < len(names) or set(names) - set(WIDTHS)
    ):
        raise InputError(
            f"data.views must be {awa_second.VIEW}, or different names from {', '.join(WIDTHS)}, "
            f"not {views!r}."
        )
    if per_class is not None and not (isinstance(per_class, Integral) and per_class >= 1):
        raise InputError(f"data.per_class must be a positive whole number, not {per_class!r}.")
    BOOLEAN.check("data.verify", verify)
    names, sources = _open(Path(path).expanduser() if path else data_folder() / "awa", names, url, verify)
    chosen, notes = _choose(classes, [name for name in sources[0] if all(name in view for view in sources)])
    second = names == [awa_second.VIEW]
    notes += [SECOND_EDITION] * second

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
        [np.concatenate(part) for part in parts],
        labels,
        "awa2" if second else "awa",
        names,
        scaling=scaling or ("standard" if second else "sqrt_l1"),
        notes=notes,
    )


def _open(
    folder: Path, names: list[str] | None, url: str | None, verify: bool
) -> tuple[list[str], list[dict[str, ClassRows]]]:
    """The views' names and rows. Views that were asked for by name are never replaced by others."""
    mirror = None if url == awa_second.URL else url
    first_failure = ""
    if names != [awa_second.VIEW]:
        try:
            return names or PAPER_VIEWS, open_views(folder, names or PAPER_VIEWS, mirror)
        except MissingDataset as error:
            if names or is_present(folder):
                raise
            first_failure = f" {error}"
    try:
        return [awa_second.VIEW], [awa_second.open_view(folder, url, verify)]
    except MissingDataset as error:
        raise MissingDataset(f"{error}{first_failure}") from None


def _key(name: str) -> str:
    return re.sub(r"[\s+_-]", "", str(name)).casefold()


def _choose(classes: str | Sequence[str] | None, present: list[str]) -> tuple[list[str], list[str]]:
    notes = []
    if classes is None:
        chosen = [name for name in TEST_CLASSES if name in present]
        if absent := [name for name in TEST_CLASSES if name not in present]:
            notes.append(f"test classes not installed: {listing(absent, 10)}")
    elif classes == "all":
        chosen = present
    else:
        by_key = {_key(name): name for name in present}
        asked = classes if isinstance(classes, list | tuple) else [str(classes)]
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
