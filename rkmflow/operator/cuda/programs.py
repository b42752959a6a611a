"""The Triton programs: sums of distance kernels, written out as a tile or multiplied while in registers.

Rows lie in panels of ``PANEL`` rows, one column after another, so every load has a constant offset. They are
scaled beforehand, so that a distance is the argument of its profile. Each term is a tuple

    (route, profile, first column, ordinary columns, categories)

which is compiled in. Its columns are half the squared norm, the ordinary ones, and a (code, cost) pair for
each category. ``FACTORS`` holds two numbers for each term: its weight, and that times log(2).
"""

# Triton reads annotations as part of a program, and only constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl

from rkmflow.operator.cuda.card import INTERPRETED

PANEL = tl.constexpr(256)
UNROLLED = tl.constexpr(32)
"""Up to this many columns are one straight run of instructions."""
FARTHEST = tl.constexpr(1e30)
FIXED_POINT_UNIT = tl.constexpr(2.0**-24)
HAS_ASSEMBLY = tl.constexpr(not INTERPRETED)

PRODUCTS = tl.constexpr(0)
"""|x|^2 / 2 + |z|^2 / 2 - x'z, for rows near enough to the origin to keep their digits."""
SQUARES = tl.constexpr(1)
"""|x - z|^2 / 2"""
GAPS = tl.constexpr(2)
"""|x - z|_1"""
FIXED_POINT_GAPS = tl.constexpr(3)
"""The same on 32-bit integers, for which a card has one instruction where floats take two."""
CHI2 = tl.constexpr(4)

DECAY = tl.constexpr(0)
"""2^-t"""
MATERN = tl.constexpr(1)
"""(1 + log(2) r) 2^-r, with r^2 = t"""
DISTANCE = tl.constexpr(2)
"""t itself, for a profile that PyTorch then applies."""


@triton.jit
def _add_gap(total, x, z):
    x = x.to(tl.int32, bitcast=True)
    z = z.to(tl.int32, bitcast=True)
    if HAS_ASSEMBLY:
        return tl.inline_asm_elementwise(
            "sad.s32 $0, $1, $2, $3;", "=r,r,r,r", [x, z, total], tl.int32, True, 1
        )
    else:
        return total + tl.abs(x - z)


@triton.jit
def _distance(left, right, ROUTE: tl.constexpr, COLUMNS: tl.constexpr, CATEGORIES: tl.constexpr):
    """``left`` is a column of pointers to rows, and ``right`` a row of them."""
    if ROUTE == PRODUCTS:
        total = tl.load(left) + tl.load(right)
    elif ROUTE == FIXED_POINT_GAPS:
        total = tl.zeros((left.shape[0], right.shape[1]), tl.int32)
    else:
        total = tl.zeros((left.shape[0], right.shape[1]), left.dtype.element_ty)
    for column in tl.range(1, 1 + COLUMNS, loop_unroll_factor=COLUMNS if COLUMNS <= UNROLLED else 4):
        x = tl.load(left + column * PANEL)
        z = tl.load(right + column * PANEL)
        if ROUTE == PRODUCTS:
            total -= x * z
        elif ROUTE == SQUARES:
            total += (x - z) * (x - z)
        elif ROUTE == GAPS:
            total += tl.abs(x - z)
        elif ROUTE == FIXED_POINT_GAPS:
            total = _add_gap(total, x, z)
        else:
            total += (x - z) * (x - z) / tl.where(x + z > 0, x + z, 1)
    if ROUTE == PRODUCTS:
        distance = tl.abs(total)
    elif ROUTE == FIXED_POINT_GAPS:
        distance = total.to(tl.float32) * FIXED_POINT_UNIT
    elif ROUTE == SQUARES:
        distance = tl.minimum(total * 0.5, FARTHEST)
    else:
        distance = total
    for category in tl.range(CATEGORIES, loop_unroll_factor=4):
        code = (1 + COLUMNS + 2 * category) * PANEL
        costs = tl.load(left + code + PANEL) + tl.load(right + code + PANEL)
        distance = tl.where(tl.load(left + code) == tl.load(right + code), distance, distance + costs)
    return distance


@triton.jit
def _values(left, right, FACTORS, TERMS: tl.constexpr):
    values = tl.zeros((left.shape[0], right.shape[1]), left.dtype.element_ty)
    for i in tl.static_range(len(TERMS)):
        first = TERMS[i][2] * PANEL
        t = _distance(left + first, right + first, TERMS[i][0], TERMS[i][3], TERMS[i][4])
        weight = tl.load(FACTORS + 2 * i)
        if TERMS[i][1] == DECAY:
            values += weight * tl.exp2(-t)
        elif TERMS[i][1] == MATERN:
            r = tl.sqrt(t)
            values += (weight + tl.load(FACTORS + 2 * i + 1) * r) * tl.exp2(-r)
        else:
            values += t
    return values


@triton.jit
def _row(ROWS, number, WIDTH: tl.constexpr):
    """Where a row starts. The rest of its panel follows it."""
    return ROWS + (number // PANEL).to(tl.int64) * (WIDTH * PANEL) + number % PANEL


@triton.jit(do_not_specialize=["rows", "columns"])
def fill(
    LEFT,
    RIGHT,
    FACTORS,
    TILE,
    rows,
    columns,
    TERMS: tl.constexpr,
    WIDTH: tl.constexpr,
    HEIGHT: tl.constexpr,
    STEP: tl.constexpr,
):
    """Write K(left, right) to a C-ordered tile of ``rows`` by ``columns``."""
    top = tl.program_id(0) * HEIGHT
    start = tl.program_id(1) * STEP
    down = tl.arange(0, HEIGHT)[:, None]
    across = tl.arange(0, STEP)[None, :]
    values = _values(_row(LEFT, top, WIDTH) + down, _row(RIGHT, start, WIDTH) + across, FACTORS, TERMS)
    places = (top + down).to(tl.int64) * columns + start + across
    tl.store(TILE + places, values, mask=(top + down < rows) & (start + across < columns))


@triton.jit(do_not_specialize=["right_panels"])
def multiply(
    LEFT,
    RIGHT,
    FACTORS,
    BY_LEFT,
    BY_RIGHT,
    ONTO_LEFT,
    ONTO_RIGHT,
    right_panels,
    TERMS: tl.constexpr,
    WIDTH: tl.constexpr,
    HEIGHT: tl.constexpr,
    STEP: tl.constexpr,
    STRETCH: tl.constexpr,
    MIRRORED: tl.constexpr,
    TRIANGULAR: tl.constexpr,
):
    """Add K by_right to onto_left and, if ``MIRRORED``, K' by_left to onto_right, in float64.

    One program takes ``HEIGHT`` left rows along ``STRETCH`` right rows, and only so many values are added up
    in the rows' precision. ``TRIANGULAR`` says that both sides start at the same row of a symmetric matrix.
    """
    first = tl.program_id(0) * STRETCH
    stop = tl.minimum(first + STRETCH, right_panels * PANEL)
    top = tl.program_id(1) * HEIGHT
    if TRIANGULAR:
        first = tl.maximum(first, top)
    if first < stop:
        down = tl.arange(0, HEIGHT)
        across = tl.arange(0, STEP)
        left = _row(LEFT, top, WIDTH) + down[:, None]
        by_left = tl.load(BY_LEFT + top + down)[:, None]
        sums = tl.zeros((HEIGHT,), LEFT.dtype.element_ty)
        for step in range((stop - first) // STEP):
            start = tl.multiple_of(first + step * STEP, STEP)
            values = _values(left, _row(RIGHT, start, WIDTH) + across[None, :], FACTORS, TERMS)
            sums += tl.sum(values * tl.load(BY_RIGHT + start + across[None, :]), 1)
            if MIRRORED:  # noqa: SIM102  This one is settled when the program is compiled.
                if not TRIANGULAR or start >= top + HEIGHT:  # a square on the diagonal is its own image
                    image = tl.sum(values * by_left, 0)
                    tl.atomic_add(ONTO_RIGHT + start + across, image.to(tl.float64), sem="relaxed")
        tl.atomic_add(ONTO_LEFT + top + down, sums.to(tl.float64), sem="relaxed")
