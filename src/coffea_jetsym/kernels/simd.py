"""A numba type for SIMD vectors of 16 lanes.

A jet has tens of particles, too few for LLVM's loop vectoriser: its unrolled loops would leave most of the work to the
scalar remainder. `VectorType` maps to LLVM's vector type, which LLVM lowers to the processor's instruction set.
Arithmetic and comparisons take two vectors of one dtype, or a vector and a scalar. No function here checks bounds.
"""

import operator
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import Array, jit, jit_inline

WIDTH = 16
Vector = Any  # annotates a value of VectorType
Emitter = Callable[..., Any]


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, ir.VectorType(manager.lookup(vector_type.dtype).get_value_type(), WIDTH))


_I32 = ir.IntType(32)
_INDICES = ir.Constant(ir.VectorType(_I32, WIDTH), list(range(WIDTH)))


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, WIDTH), None)
    return builder.shuffle_vector(
        builder.insert_element(zeros, scalar, _I32(0)), zeros, ir.Constant(_INDICES.type, None)
    )


def _emit_as_vector(context: Any, builder: Any, value: Any, numba_type: Any, dtype: Any) -> Any:
    if isinstance(numba_type, VectorType):
        return value
    return _emit_broadcast(builder, context.cast(builder, value, numba_type, dtype))


def _find_vector_type(*numba_types: Any) -> VectorType | None:
    """Return the single vector type among `numba_types`, or None if there is not exactly one."""
    vector_types = {numba_type for numba_type in numba_types if isinstance(numba_type, VectorType)}
    return vector_types.pop() if len(vector_types) == 1 else None


def _emit_call(builder: Any, name: str, return_type: Any, vector: Any, *arguments: Any, suffix: str = "") -> Any:
    """Call the overload of the LLVM intrinsic `name` for the type `vector`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}{suffix}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), arguments)


def _register_binary_operator(
    function: Any, float_emitter: Emitter | None, integer_emitter: Emitter | None, *, is_comparison: bool = False
) -> None:
    """Register the typing and lowering of the binary `function` for vectors."""

    @type_callable(function)
    def create_typer(context: Any) -> Any:
        def infer_type(left: Any, right: Any) -> VectorType | None:
            vector_type = _find_vector_type(left, right)
            return VectorType(types.boolean) if vector_type and is_comparison else vector_type

        return infer_type

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype = next(numba_type.dtype for numba_type in signature.args if isinstance(numba_type, VectorType))
        emit = float_emitter if isinstance(dtype, types.Float) else integer_emitter
        assert emit is not None, f"{function.__name__} is not defined for vectors of {dtype}"
        pairs = zip(arguments, signature.args, strict=True)
        return emit(
            builder, *(_emit_as_vector(context, builder, value, numba_type, dtype) for value, numba_type in pairs)
        )

    for numba_types in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *numba_types)(lower_call)


def _make_emitter(name: str, *first: str, **options: Any) -> Emitter:
    return lambda builder, left, right: getattr(builder, name)(*first, left, right, **options)


def _make_select_emitter(compare: Emitter) -> Emitter:
    return lambda builder, left, right: builder.select(compare(builder, left, right), left, right)


def minimum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise minimum, or `right` where either is NaN."""


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum, or `right` where either is NaN."""


for _name in ("add", "sub", "mul"):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _register_binary_operator(_function, _make_emitter(f"f{_name}", flags=["contract"]), _make_emitter(_name))
_register_binary_operator(operator.truediv, _make_emitter("fdiv"), None)
for _function, _name in ((operator.and_, "and_"), (operator.or_, "or_"), (operator.rshift, "ashr")):
    _register_binary_operator(_function, None, _make_emitter(_name))
for _function, _symbol in ((operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")):
    _register_binary_operator(
        _function,
        _make_emitter("fcmp_ordered", _symbol),
        _make_emitter("icmp_signed", _symbol),
        is_comparison=True,
    )
for _function, _symbol in ((minimum, "<"), (maximum, ">")):
    _register_binary_operator(
        _function,
        *(_make_select_emitter(_make_emitter(name, _symbol)) for name in ("fcmp_ordered", "icmp_signed")),
    )


def _make_elementwise_intrinsic(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        return _emit_call(builder, name, vector.type, vector.type, vector)

    return intrinsic(lambda _, operand: (operand(operand), emit))


sqrt = _make_elementwise_intrinsic("sqrt")
absolute = _make_elementwise_intrinsic("fabs")
rint = _make_elementwise_intrinsic("rint")


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    signature = VectorType(types.unliteral(scalar))(scalar)
    return signature, lambda context, builder, _, arguments: _emit_broadcast(builder, arguments[0])


@intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the vector 0, 1, ..., 15."""
    return VectorType(types.int32)(), lambda *_: _INDICES


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    result_type = _find_vector_type(if_true, if_false)
    assert result_type is not None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(
            arguments[0],
            *(_emit_as_vector(context, builder, arguments[i], signature.args[i], result_type.dtype) for i in (1, 2)),
        )

    return result_type(mask, if_true, if_false), emit


@intrinsic
def convert(_: Any, operand: Any, dtype: Any) -> Any:
    """Convert the values to `dtype`. Floats are truncated to integers, and must be in range."""
    source, target = operand.dtype, dtype.instance_type
    is_widening = target.bitwidth > source.bitwidth
    instruction = {
        (True, True): "fpext" if is_widening else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "sext" if is_widening else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

    return VectorType(target)(operand, dtype), emit


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """Reinterpret the bits of a vector or a scalar as another `dtype` of the same size."""
    result = VectorType(dtype.instance_type) if isinstance(value, VectorType) else dtype.instance_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value, dtype), emit


def _make_reduction_intrinsic(combine: Emitter) -> Any:
    """Return an intrinsic that reduces a vector pairwise, in the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], WIDTH
        while count > 1:
            count //= 2
            halves = (
                ir.Constant(ir.VectorType(_I32, count), list(range(first, first + count))) for first in (0, count)
            )
            vector = combine(builder, *(builder.shuffle_vector(vector, vector, half) for half in halves))
        return builder.extract_element(vector, _I32(0))

    return intrinsic(lambda _, operand: (operand.dtype(operand), emit))


reduce_sum = _make_reduction_intrinsic(_make_emitter("fadd"))
reduce_min = _make_reduction_intrinsic(_make_select_emitter(_make_emitter("fcmp_ordered", "<")))


@intrinsic
def reduce_sums(_: Any, vectors: Any) -> Any:
    """Return a vector whose lane k is the sum of `vectors[k]`, for up to 16 vectors. The other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        partial_sums, count = cgutils.unpack_tuple(builder, arguments[0]), WIDTH
        while count > 1:  # merge pairs of vectors; afterwards each partial sum occupies `count` lanes
            count //= 2
            halves = [_INDICES.type([i for i in range(2 * WIDTH) if i // count % 2 == half]) for half in (0, 1)]
            pairs = zip_longest(partial_sums[::2], partial_sums[1::2], fillvalue=partial_sums[0].type(None))
            partial_sums = [builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves)) for pair in pairs]
        return partial_sums[0]

    return vectors.dtype(vectors), emit


@intrinsic
def pack_mask(_: Any, mask: Any) -> Any:
    """Return an integer whose bit k is lane k of `mask`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_trailing_zeros(_: Any, integer: Any) -> Any:
    """Return the index of the lowest set bit of `integer`."""
    return integer(integer), lambda context, builder, _, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """Return a vector pointer to `array[index]`, and the vector type. The array's last axis must be contiguous."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True))
    else:
        pairs = [(arguments[1], index_type)]
    index = [context.cast(builder, value, value_type, types.intp) for value, value_type in pairs]
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, context.make_array(array_type)(context, builder, arguments[0]), index
    )
    vector = context.get_value_type(VectorType(array_type.dtype))
    return builder.bitcast(pointer, vector.as_pointer()), vector


def _emit_prefix_mask(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INDICES, _emit_broadcast(builder, builder.trunc(count, _I32)))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load 16 items, starting at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature, arguments)[0], align=1)

    return (VectorType(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic
def transpose_block(_: Any, array: Any, source: Any, target: Any, stride: Any) -> Any:
    """Store the transpose of the 16 × 16 block at `array[source]` at `array[target]`. Rows are `stride` items apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def emit_row_pointer(first: Any, row: int) -> Any:
            index = builder.add(first, builder.mul(arguments[3], first.type(row)))
            return _emit_vector_pointer(context, builder, signature, (arguments[0], index))[0]

        rows = [builder.load(emit_row_pointer(arguments[1], row), align=1) for row in range(WIDTH)]
        for bit in (1 << k for k in range(WIDTH.bit_length() - 1)):  # swap this bit of the row and the lane index
            rows = [
                builder.shuffle_vector(
                    rows[row & ~bit],
                    rows[row | bit],
                    _INDICES.type([(lane & ~bit | row & bit) + (WIDTH if lane & bit else 0) for lane in range(WIDTH)]),
                )
                for row in range(WIDTH)
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, emit_row_pointer(arguments[2], row), align=1)

    return (types.void(array, types.intp, types.intp, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, operand: Any) -> Any:
    """Store 16 items, starting at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_vector_pointer(context, builder, signature, arguments)[0], align=1)

    return (types.void(array, index, operand), emit) if array.layout == "C" and array.dtype == operand.dtype else None


@intrinsic
def load_masked(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """Load up to 16 items of `array[start:stop]`, padded with zeros. No memory from `stop` on is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector = _emit_vector_pointer(context, builder, signature, arguments)
        mask = _emit_prefix_mask(builder, builder.sub(arguments[2], arguments[1]))
        return _emit_call(builder, "masked.load", vector, vector, address, _I32(1), mask, vector(None), suffix=".p0")

    return (VectorType(array.dtype)(array, types.intp, types.intp), emit) if array.layout == "C" else None


@intrinsic
def store_masked(_: Any, array: Any, start: Any, stop: Any, operand: Any) -> Any:
    """Store up to 16 items in `array[start:stop]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, vector = _emit_vector_pointer(context, builder, signature, arguments)
        mask = _emit_prefix_mask(builder, builder.sub(arguments[2], arguments[1]))
        _emit_call(builder, "masked.store", ir.VoidType(), vector, arguments[3], address, _I32(1), mask, suffix=".p0")

    is_supported = array.layout == "C" and array.dtype == operand.dtype
    return (types.void(array, types.intp, types.intp, operand), emit) if is_supported else None


@jit_inline
def pad_length(count: int) -> int:
    """Round `count` up to a multiple of the SIMD width."""
    return (count + WIDTH - 1) & -WIDTH


@jit_inline
def get_buffer_length(offsets: Array) -> int:
    """Return the padded particle count of the largest jet in `offsets`."""
    max_count = 1
    for jet in range(len(offsets) - 1):
        max_count = max(max_count, offsets[jet + 1] - offsets[jet])
    return pad_length(max_count)


@jit
def allocate_aligned_floats(count: int) -> Array:
    """Allocate uninitialised float32 values aligned to a cache line, so that no vector load spans two lines."""
    buffer = np.empty(count + WIDTH, np.float32)
    offset = -(np.int64(buffer.ctypes.data) // 4) % WIDTH
    return buffer[offset : offset + count]
