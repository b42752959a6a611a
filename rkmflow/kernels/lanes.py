"""A Numba type for a run of numbers that sits in vector registers, with its arithmetic.

Numba vectorises only simple loops, and has no vector ``exp``. With this type the tile loop says
itself what stays in registers, and LLVM picks the instructions for whichever processor it runs on.
Each intrinsic takes Numba's typing context first, which its callers do not pass.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from rkmflow.kernels.instructions import (
    AVX512,
    OPERATIONS,
    add_up,
    add_where_unequal,
    profile_of,
    subtract_overlap,
)

LANE_BYTES = 256 if AVX512 else 64
"""Four of these fill half of the processor's vector registers."""

intrinsic: Any = extending.intrinsic  # its declared type counts the context among the caller's arguments

Typed: TypeAlias = tuple[Any, Callable[..., ir.Value | None]]
"""What an intrinsic returns: its Numba signature, and the function that writes its instructions."""


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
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
def load_listed(_: Any, panel: types.Array, left: Any, i: types.Integer, k: types.Integer) -> Typed:
    """Row k + ahead of a panel, where the bits of ``left[i, k]`` are the integer ``ahead``."""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        entry = _address(context, builder, signature.replace(args=signature.args[1:]), arguments[1:])
        ahead = builder.load(builder.bitcast(entry, ir.IntType(left.dtype.bitwidth).as_pointer()))
        start = context.make_array(panel)(context, builder, arguments[0]).data
        rows = builder.bitcast(start, context.get_value_type(signature.return_type).as_pointer())
        return builder.load(builder.gep(builder.gep(rows, [arguments[3]]), [ahead]), align=1)

    return Lanes(panel.dtype)(panel, left, types.intp, types.intp), write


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
    return lanes.dtype(lanes), lambda context, builder, signature, arguments: add_up(builder, *arguments)


@intrinsic
def keep_rolled(_: Any) -> Typed:
    """Stop LLVM from unrolling the loop that this is in. It costs no instruction.

    Unrolled, a loop over 16 registers loads ahead and pushes its sums out to memory, at half the speed.
    """

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        if not AVX512:  # a loop of unknown length is never unrolled around a convergent call
            kind = ir.FunctionType(ir.VoidType(), [])
            nothing = cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
            builder.call(nothing, [], attrs=("convergent",))

    return types.none(), write


@intrinsic
def less_overlap(_: Any, sums: Lanes, x: Lanes, z: Lanes) -> Typed:
    """sums - 2 min(x, z)"""
    return sums(sums, x, z), lambda context, builder, signature, inputs: subtract_overlap(builder, *inputs)


@intrinsic
def plus_where_unequal(_: Any, sums: Lanes, x: Lanes, z: Lanes, amounts: Lanes) -> Typed:
    """sums + amounts (x != z)"""

    def write(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        return add_where_unequal(builder, *arguments)

    return sums(sums, x, z, amounts), write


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
                builder.store(profile_of(builder, formula, rates, distances), result)
        return builder.load(result)

    return distance(formulas, types.intp, rate, distance), write
