"""Sixteen float32 values as one value inside numba code. LLVM maps it onto whatever registers the processor has.

Arrays must be contiguous float32, positions count their flat elements, and nothing checks bounds.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, register_model

from recsys_pipeline.arrays import Floats

intrinsic: Any = extending.intrinsic  # its annotations do not know that callers omit the first argument

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def aligned_like(array: Floats) -> Floats:
    """An empty array that starts at a cache line, since a load across two takes twice as long."""
    spare = np.empty(array.size + LANES, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LANES
    return spare[start : start + array.size].reshape(array.shape)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), generate


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))

    return _LANES(types.float32), generate


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), values)

    return _LANES(_LANES, _LANES, _LANES), generate


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(-0.0), values[0]], fastmath=["fast"])

    return types.float32(_LANES), generate


@intrinsic
def store_totals(typing: Any, array: Any, position: Any, four: Any) -> Any:
    """The `total` of each of a tuple of four. They share their additions, which takes a third of the time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def shuffle(left: Any, right: Any, places: Iterable[int]) -> Any:
            order = list(places)
            return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(order))(order))

        def add_halves(lanes: Any) -> Any:
            half = lanes.type.count // 2
            return builder.fadd(shuffle(lanes, lanes, range(half)), shuffle(lanes, lanes, range(half, 2 * half)))

        def add_neighbours(left: Any, right: Any) -> Any:
            evens = (0, 2, 8, 10, 4, 6, 12, 14)  # within each half, as x86 adds horizontally
            return builder.fadd(shuffle(left, right, evens), shuffle(left, right, (place + 1 for place in evens)))

        first, second, third, fourth = (add_halves(builder.extract_value(values[2], place)) for place in range(4))
        totals = add_halves(add_neighbours(add_neighbours(first, second), add_neighbours(third, fourth)))
        address = builder.bitcast(_address(context, builder, signature, values), totals.type.as_pointer())
        builder.store(totals, address, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, four), generate
