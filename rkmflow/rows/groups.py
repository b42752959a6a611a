"""Joining groupings of rows that overlap."""

import numpy as np
from scipy import sparse


def merge_groups(*groupings: np.ndarray | None) -> np.ndarray | None:
    """Codes from 0 that keep together whatever any of the groupings does. None if none is given.

    >>> merge_groups(np.array(["a", "a", "b", "c"]), None, np.array([1, 2, 2, 3])).tolist()
    [0, 0, 0, 1]
    """
    from scipy.sparse.csgraph import connected_components

    leaders = []
    for grouping in groupings:
        if grouping is not None:
            _, firsts, codes = np.unique(grouping, return_index=True, return_inverse=True)
            leaders.append(firsts[codes])
    if not leaders:
        return None
    count = len(leaders[0])
    links = np.tile(np.arange(count), len(leaders)), np.concatenate(leaders)
    graph = sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(count, count))
    return connected_components(graph, directed=False)[1]
