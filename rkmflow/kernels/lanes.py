"""A Numba type for a run of numbers that sits in vector registers, with its arithmetic.

Numba vectorises only simple loops, and has no vector ``exp``. With this type the tile loop says
itself what stays in registers, and LLVM picks the instructions for whichever processor it runs on.
"""

import json
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import chebyshev, polynomial

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANE_BYTES = 256 if "+avx512f" in _FEATURES else 64
"""Four of these fill half of the processor's vector registers."""

Typed: TypeAlias = tuple[Any, Callable[..., ir.Value | None]]
"""What an intrinsic returns: its Numba signature, and the function that writes its instructions."""

_FUSE = ("contract",)  # a product and a sum may become one instruction


class Lanes(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype, self.count = dtype, LANE_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])
    return builder.bitcast(first, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: types.Array, row: types.Integer, column: types.Integer) -> Typed:
    """The lanes that start at ``array[row, column]``. Bounds are not checked."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Lanes(array.dtype)(array, types.intp, types.intp), write


@intrinsic
def store(_: Any, array: types.Array, row: types.Integer, column: types.Integer, lanes: Lanes) -> Typed:
    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.none(array, types.intp, types.intp, lanes), write


@intrinsic
def fill(_: Any, array: types.Array, row: types.Integer, column: types.Integer) -> Typed:
    """``array[row, column]`` in every lane."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        vector = context.get_value_type(signature.return_type)
        place = builder.bitcast(_address(context, builder, signature, arguments), vector.element.as_pointer())
        first = builder.insert_element(vector(None), builder.load(place), ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))

    return Lanes(array.dtype)(array, types.intp, types.intp), write


@intrinsic
def zeros(_: Any, like: types.Array) -> Typed:
    return Lanes(like.dtype)(like), lambda context, *_: context.get_value_type(Lanes(like.dtype))(None)


@intrinsic
def total(_: Any, lanes: Lanes) -> Typed:
    """The sum of the lanes."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        vector = arguments[0].type
        kind = ir.FunctionType(vector.element, [vector.element, vector])
        function = cgutils.get_or_insert_function(builder.module, kind, _name("vector.reduce.fadd", vector))
        return builder.call(function, [vector.element(-0.0), *arguments], fastmath=("reassoc",))

    return lanes.dtype(lanes), write


def _bits(vector: ir.VectorType) -> int:
    return 64 if vector.element == ir.DoubleType() else 32


def _name(function: str, vector: ir.VectorType) -> str:
    return f"llvm.{function}.v{vector.count}f{_bits(vector)}"


def _constant(vector: ir.VectorType, value: float) -> ir.Constant:
    return vector([value] * vector.count)


def _call(function: str, builder: ir.IRBuilder, *inputs: ir.Value) -> ir.Value:
    vector = inputs[0].type
    kind = ir.FunctionType(vector, [vector] * len(inputs))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, _name(function, vector)), inputs)


def _series(degree: int) -> list[float]:
    """2^f on [-1/2, 1/2], fitted at Chebyshev points; lowest power first."""
    # The constant term is held at 1, so that a row's kernel value with itself is exact.
    points = chebyshev.chebpts1(degree + degree % 2) / 2
    return [1.0, *polynomial.polyfit(points, np.expm1(math.log(2) * points) / points, degree - 1).tolist()]


def _decay(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """exp(-x) = 2^(whole + fraction) for x >= 0: a polynomial, with ``whole`` added to its exponent bits."""
    vector, bits = x.type, _bits(x.type)
    # Values below 2^lowest are far beneath rounding, and become 0 before they can become slow subnormals.
    mantissa, degree, lowest = (52, 10, -300) if bits == 64 else (23, 6, -50)
    integers = ir.VectorType(ir.IntType(bits), vector.count)
    constant, multiply_add = partial(_constant, vector), partial(_call, "fmuladd", builder)

    def horner(coefficients: list[float], at: ir.Value) -> ir.Value:
        return reduce(lambda value, c: multiply_add(value, at, c), map(constant, coefficients))

    # Adding 1.5 * 2^mantissa rounds to a whole number, and leaves that number in the lowest bits.
    shifter, to_base_two = 1.5 * 2**mantissa, constant(-math.log2(math.e))
    shifted = multiply_add(x, to_base_two, constant(shifter))
    fraction = multiply_add(x, to_base_two, builder.fsub(constant(shifter), shifted))
    # Even and odd powers are summed apart, so that the processor works on both at once.
    series, square = _series(degree), builder.fmul(fraction, fraction)
    value = multiply_add(horner(series[1::2][::-1], square), fraction, horner(series[::2][::-1], square))
    exponent = builder.shl(builder.bitcast(shifted, integers), _constant(integers, mantissa))
    value = builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), vector)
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
    "absolute": lambda builder, x: _call("fabs", builder, x),
    "sqrt": lambda builder, x: _call("sqrt", builder, x),
    "exp": _exp,
    "decay": _decay,
}


def _define(function: Callable[..., object], name: str, arity: int) -> None:
    def typer(context: Any) -> Callable[..., Lanes | None]:
        if arity == 1:
            return lambda x: x if isinstance(x, Lanes) else None
        return lambda x, y: x if isinstance(x, Lanes) and x == y else None

    type_callable(function)(typer)
    lower_builtin(function, *[Lanes] * arity)(
        lambda context, builder, signature, arguments: OPERATIONS[name](builder, *arguments)
    )


_define(operator.add, "add", 2)
_define(operator.sub, "subtract", 2)
_define(operator.mul, "multiply", 2)
_define(operator.truediv, "divide", 2)
_define(abs, "absolute", 1)


@intrinsic(prefer_literal=True)
def evaluate(
    _: Any, formulas: types.StringLiteral, which: types.Integer, rate: Lanes, distance: Lanes
) -> Typed | None:
    """One of the formulas, which are the lines of a constant text, at ``rate * max(distance, 0)``."""
    if not isinstance(formulas, types.StringLiteral):
        return None

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        _, chosen, rates, distances = arguments
        result = cgutils.alloca_once_value(builder, distances)
        for number, formula in enumerate(formulas.literal_value.splitlines()):
            with builder.if_then(builder.icmp_signed("==", chosen, chosen.type(number))):
                clipped = OPERATIONS["maximum"](builder, distances, distances.type(None))
                values = [builder.fmul(clipped, rates)]
                for name, *operands in json.loads(formula):
                    inputs = [values[x] if isinstance(x, int) else _constant(rates.type, x) for x in operands]
                    values.append(OPERATIONS[name](builder, *inputs))
                builder.store(values[-1], result)
        return builder.load(result)

    return distance(formulas, types.intp, rate, distance), write
