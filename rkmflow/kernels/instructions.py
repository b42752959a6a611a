"""Arithmetic on vectors of numbers, written as LLVM instructions."""

import json
import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from llvmlite import ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.polynomial import chebyshev, polynomial

_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
AVX512 = "+avx512f" in (get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES)
TABLE_BITS = 4 if AVX512 else 0
"""AVX-512 looks up one of 16 numbers in one instruction, which halves the polynomial that exp needs."""
_FUSE = ("contract",)  # a product and a sum may become one instruction


def _bits(vector: ir.VectorType) -> int:
    return 64 if vector.element == ir.DoubleType() else 32


def _constant(vector: ir.VectorType, value: float) -> ir.Constant:
    return vector([value] * vector.count)


def _call(builder: ir.IRBuilder, name: str, *inputs: ir.Value, fastmath: tuple[str, ...] = ()) -> ir.Value:
    """One of LLVM's own functions, whose result has the type of its first input."""
    kind = ir.FunctionType(inputs[0].type, [x.type for x in inputs])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), inputs, fastmath=fastmath)


def _standard(
    function: str, builder: ir.IRBuilder, *inputs: ir.Value, fastmath: tuple[str, ...] = ()
) -> ir.Value:
    vector = inputs[-1].type
    return _call(builder, f"llvm.{function}.v{vector.count}f{_bits(vector)}", *inputs, fastmath=fastmath)


def add_up(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return _standard("vector.reduce.fadd", builder, x.type.element(-0.0), x, fastmath=("reassoc",))


def subtract_overlap(builder: ir.IRBuilder, sums: ir.Value, x: ir.Value, z: ir.Value) -> ir.Value:
    """sums - 2 min(x, z). As a multiply-add it leaves the processor's adders free to take the minima."""
    return _standard("fmuladd", builder, _constant(x.type, -2.0), OPERATIONS["minimum"](builder, x, z), sums)


def add_where_unequal(
    builder: ir.IRBuilder, sums: ir.Value, x: ir.Value, z: ir.Value, amounts: ir.Value
) -> ir.Value:
    """sums + amounts in the lanes where x differs from z, and sums elsewhere."""
    return builder.select(builder.fcmp_ordered("==", x, z), sums, builder.fadd(sums, amounts))


def _places(start: int, stop: int) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), stop - start)(list(range(start, stop)))


def _look_up(builder: ir.IRBuilder, table: list[int], indexes: ir.Value) -> ir.Value:
    """``table[indexes % len(table)]``, for a table of 1 or 16 integers, one register at a time."""
    if len(table) == 1:
        return _constant(indexes.type, table[0])
    register = ir.VectorType(indexes.type.element, 512 // indexes.type.element.width)
    pieces = []
    for start in range(0, indexes.type.count, register.count):
        some = builder.shuffle_vector(indexes, indexes, _places(start, start + register.count))
        if register.count == len(table):
            pieces.append(_call(builder, "llvm.x86.avx512.permvar.si.512", register(table), some))
        else:
            low, high = register(table[:8]), register(table[8:])
            pieces.append(_call(builder, "llvm.x86.avx512.vpermi2var.q.512", low, some, high))
    while len(pieces) > 1:
        both = _places(0, 2 * pieces[0].type.count)
        pieces = [builder.shuffle_vector(*pair, both) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _series(degree: int, reach: float) -> list[float]:
    """2^f for abs(f) <= reach, fitted at Chebyshev points; highest power first. At 0 it is exactly 1."""
    points = reach * chebyshev.chebpts1(degree + degree % 2)
    slopes = np.expm1(math.log(2) * points) / points
    return [*polynomial.polyfit(points, slopes, degree - 1)[::-1].tolist(), 1.0]


def _polynomial(builder: ir.IRBuilder, terms: list[float], x: ir.Value) -> ir.Value:
    """Highest power first. A long one goes as even + x odd, two chains that do not wait for each other."""
    if len(terms) > 6:
        square = builder.fmul(x, x)
        even, odd = (_polynomial(builder, terms[last::-2][::-1], square) for last in (-1, -2))
        return _standard("fmuladd", builder, odd, x, even)
    constants = (_constant(x.type, term) for term in terms)
    return reduce(lambda value, term: _standard("fmuladd", builder, value, x, term), constants)


def _decay(builder: ir.IRBuilder, x: ir.Value, rate: ir.Value | None = None) -> ir.Value:
    """exp(-rate x) for x >= 0, as 2^rounded from a table and the exponent bits, times a polynomial."""
    vector, bits, steps = x.type, _bits(x.type), 2**TABLE_BITS
    # Values below 2^lowest are far beneath rounding, and become 0 before they can become slow subnormals.
    mantissa, lowest, degree = (
        (52, -300, 5 if AVX512 else 10) if bits == 64 else (23, -50, 3 if AVX512 else 6)
    )
    integers, shift = ir.VectorType(ir.IntType(bits), vector.count), mantissa - TABLE_BITS
    constant, multiply_add = partial(_constant, vector), partial(_standard, "fmuladd", builder)
    factor = builder.fmul(constant(-math.log2(math.e)), constant(1.0) if rate is None else rate)

    # Adding this number rounds to a multiple of 1 / steps, and leaves that multiple in the lowest bits.
    shifter = 1.5 * 2**shift
    shifted = multiply_add(x, factor, constant(shifter))
    rest = multiply_add(x, factor, builder.fsub(constant(shifter), shifted))
    multiples = builder.bitcast(shifted, integers)
    # Shifted up, its whole part lands in the exponent. The table takes its other bits out again.
    powers = np.exp2(np.arange(steps) / steps).astype(f"f{bits // 8}").view(f"i{bits // 8}").tolist()
    table = _look_up(builder, [power - (step << shift) for step, power in enumerate(powers)], multiples)
    scale = builder.bitcast(builder.add(table, builder.shl(multiples, _constant(integers, shift))), vector)

    value = builder.fmul(scale, _polynomial(builder, _series(degree, 0.5 / steps), rest))
    return builder.select(builder.fcmp_ordered(">", shifted, constant(shifter + lowest)), value, vector(None))


def _exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """exp(x), which stops growing just short of overflow."""
    highest = _constant(x.type, 708 if _bits(x.type) == 64 else 87)
    return _decay(builder, builder.fneg(OPERATIONS["minimum"](builder, x, highest)))


OPERATIONS: dict[str, Callable[..., ir.Value]] = {
    "add": lambda builder, x, y: builder.fadd(x, y, flags=_FUSE),
    "subtract": lambda builder, x, y: builder.fsub(x, y, flags=_FUSE),
    "multiply": lambda builder, x, y: builder.fmul(x, y, flags=_FUSE),
    "divide": lambda builder, x, y: builder.fdiv(x, y),
    "negative": lambda builder, x: builder.fneg(x),
    "minimum": lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y),
    "maximum": lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y),
    "absolute": partial(_standard, "fabs"),
    "sqrt": partial(_standard, "sqrt"),
    "exp": _exp,
    "decay": _decay,
}


def profile_of(builder: ir.IRBuilder, formula: str, rate: ir.Value, distance: ir.Value) -> ir.Value:
    """A formula from :mod:`rkmflow.kernels.formula`, at ``rate * max(distance, 0)``."""
    values = [builder.fmul(OPERATIONS["maximum"](builder, distance, distance.type(None)), rate)]
    for name, *operands in json.loads(formula):
        if name == "decay" and operands == [0]:  # the commonest profile needs neither of those steps
            values.append(_decay(builder, distance, rate))
        else:
            inputs = [values[x] if isinstance(x, int) else _constant(rate.type, x) for x in operands]
            values.append(OPERATIONS[name](builder, *inputs))
    return values[-1]
