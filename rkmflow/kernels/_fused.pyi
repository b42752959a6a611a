from numpy import ndarray

def rbf(
    left: list[ndarray],
    right: list[ndarray],
    weights: ndarray,
    tile: ndarray | None = None,
    by_right: ndarray | None = None,
    onto_left: ndarray | None = None,
    by_left: ndarray | None = None,
    onto_right: ndarray | None = None,
    symmetric: bool = False,
    single: bool = False,
    widest: int = 64,
) -> None: ...
