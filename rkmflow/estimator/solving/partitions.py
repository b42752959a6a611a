"""From scores to clusters, and how good and how many those are by the graph of nearest neighbours."""

import numpy as np
from scipy import linalg

from rkmflow.operator.neighbours import NeighbourOperator
from rkmflow.rows.store import RowStore
from rkmflow.rows.view import sample_rows
from rkmflow.runtime.workspace import Workspace
from rkmflow.solvers.eigen import Eigenpairs

NEIGHBOUR_COUNTS = (8, 15, 30, 60)
JUDGING_NEIGHBOURS = 10
MOST_CLUSTERS = 20
STANDS_OUT = 1.5
"""How many times as wide as every later one a gap must be."""
KMEANS_ROWS = 20_000


def neighbour_counts(rows: int) -> list[int]:
    """The widths to try: those that leave room for a few clusters among so few rows."""
    return [count for count in NEIGHBOUR_COUNTS if count <= rows / 3] or [max(2, rows // 3)]


def score_directions(values: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Unit vectors from each row's scores and, last, its scaled degree.

    A training row's point along its entries of the eigenvectors. The rows of one cluster lie on a line
    through the origin, and different clusters' lines are at right angles.
    """
    points = values / np.sqrt(np.append(np.where(eigenvalues > 0, eigenvalues, 1), 1))
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), np.finfo(float).tiny)


def training_directions(pairs: Eigenpairs, degrees: np.ndarray) -> np.ndarray:
    scaled = degrees / np.sqrt(abs(degrees.sum() or 1))
    return score_directions(np.column_stack([pairs.scores, scaled]), pairs.values)


def assigned(directions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (directions @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)


def cluster_centres(directions: np.ndarray, count: int, seed: int, attempts: int) -> np.ndarray:
    """By k-means on a sample, with the largest cluster first, and of equal ones the first to be met."""
    from sklearn.cluster import KMeans

    sample = directions[sample_rows(len(directions), max(KMEANS_ROWS, count), seed)]
    centres = KMeans(count, n_init=attempts, random_state=seed % 2**32).fit(sample).cluster_centers_
    labels = assigned(directions, centres)
    first = np.array([np.argmax(labels == cluster) for cluster in range(count)])
    return centres[np.lexsort([first, -np.bincount(labels, minlength=count)])]


def association(places: np.ndarray, labels: np.ndarray, count: int) -> float:
    """The share of a cluster's links to nearest neighbours that stay inside it, as a mean over clusters.

    This is one less the normalised cut. ``places`` lists each row's neighbours, itself first.
    """
    neighbours = labels[places[:, 1 : 1 + min(JUDGING_NEIGHBOURS, max(1, len(labels) // count // 2))]]
    inside = np.bincount(labels, (neighbours == labels[:, None]).sum(axis=1), count)
    ends = neighbours.shape[1] * np.bincount(labels, minlength=count)
    ends += np.bincount(neighbours.ravel(), minlength=count)
    return float(np.mean(2 * inside / np.maximum(ends, 1)))


def cluster_count(places: np.ndarray, rows: RowStore, workspace: Workspace) -> int:
    """Where the spectra of the neighbour graphs have a gap.

    A graph of k loosely joined parts has k small frequencies sqrt(1 - lambda). After compact clusters
    comes one gap that stands out. Along curves frequencies rise in even steps from zero, so where no gap
    stands out, the count is where they rise by the largest factor.
    """
    most = min(MOST_CLUSTERS, len(places) // 3)
    if most <= 2:
        return 2
    spectra = []
    for count in neighbour_counts(len(places)):
        matrix = NeighbourOperator(places[:, :count], rows, workspace).dense()
        values = linalg.eigvalsh(matrix, overwrite_a=True)[::-1][1 : most + 1]
        spectra.append(np.sqrt(np.maximum(1 - values, 0)))
    widest = int(np.diff(np.mean(spectra, axis=0)).argmax())
    narrow = np.mean(spectra[:2], axis=0)
    gaps = np.diff(narrow)
    if gaps[widest] > STANDS_OUT * gaps[widest + 1 :].max(initial=0):
        return 2 + widest
    return 2 + int(np.diff(np.log(narrow + 0.005)).argmax())
