"""LIBSVM (svmlight) files, through scikit-learn's reader."""

import io
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from rkmflow.data.readers.failures import check_size
from rkmflow.data.readers.variables import Variables, is_symmetric
from rkmflow.errors import InputError

MAX_FEATURES = 10_000_000
FEATURES, LABELS = "features", "label"


def read_libsvm(name: str, lines: Iterable[str]) -> Variables:
    """Column j of the features is the one that the file numbers j."""
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO()
    labelled: dict[bool, int] = {}
    for number, line in enumerate(lines, 1):
        if words := line.split("#")[0].split(maxsplit=1):
            labelled.setdefault(":" not in words[0], number)
            line = f"0 {line}" if ":" in words[0] else line
            content.write(line.replace(" 0:? ", " 0:1 ").encode())  # a new row of a kernel has no serial
            check_size(name, content.tell())
    if len(labelled) > 1:
        raise InputError(f"In {name}, line {labelled[False]} has no label. Add it or remove the line.")
    content.seek(0)
    try:
        matrix, labels = load_svmlight_file(content, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a whole LIBSVM file ({error}). Each line needs one numeric label and then "
            "index:value pairs in rising order; the file may be cut short."
        ) from error
    if matrix.shape[1] > MAX_FEATURES:
        raise InputError(f"{name} has {matrix.shape[1]:,} features; the limit is {MAX_FEATURES:,}.")
    return {FEATURES: matrix} | ({LABELS: labels} if True in labelled else {})


def first_index(matrix: sparse.csr_matrix) -> int:
    return 0 if (matrix.indices == 0).any() else 1


def kernel_columns(matrix: sparse.csr_matrix) -> list[int] | None:
    """For LIBSVM's precomputed form, each row's own column among the kernel values; else None.

    There feature 0 is the row's serial number, and feature j its kernel value with serial j.
    """
    serials = matrix[:, [0]].toarray().ravel()
    valid = (serials == np.round(serials)) & (serials >= 1) & (serials < matrix.shape[1])
    if len(serials) < 3 or not valid.all() or len(np.unique(serials)) < len(serials):
        return None
    columns = serials.astype(int)
    return (columns - 1).tolist() if is_symmetric(matrix[:50][:, columns[:50]].toarray()) else None
