"""The vector type, its operators, and the LLVM instructions behind the functions of vector.py."""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
INSTRUCTION_SET = next((s for s in ("avx512", "avx2") if f"+{s}" in CPU_FEATURES), "baseline")
_NEON = binding.get_process_triple().startswith(("aarch64", "arm64"))
TILE_ROWS = {"avx512": 8, "avx2": 2, "baseline": 2 if _NEON else 1}[INSTRUCTION_SET]
HALF_TILE = TILE_ROWS // 2
FLOAT_LANES = {"avx512": 16, "avx2": 8, "baseline": 4}[INSTRUCTION_SET]  # in one register

INT32, INT64 = ir.IntType(32), ir.IntType(64)
Type: TypeAlias = types.Type  # Numba's, of an argument of an intrinsic
Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Emit: TypeAlias = Callable[..., Value]  # (builder, *values) -> value
Lowered: TypeAlias = tuple[Signature, Emit] | None  # an intrinsic's code; None for unfit types


class VectorType(types.Type):
    def __init__(self, dtype: Type, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or 1024 // dtype.bitwidth
        scalars = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        self.llvm = ir.VectorType(scalars.get(dtype, ir.IntType(1)), self.lanes)
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def typed(result: Type, parameters: Sequence[Type], emit: Emit) -> Lowered:
    return result(*parameters), lambda context, builder, _, values: emit(builder, *values)


def call(builder: Builder, name: str, result: ir.Type, *values: Value) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _suffix(vector: ir.Type) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def emit_math(name: str) -> Emit:
    return lambda b, *xs: call(b, f"llvm.{name}.{_suffix(xs[0].type)}", xs[0].type, *xs)


def emit_shuffle(builder: Builder, a: Value, b: Value, lanes: list[int]) -> Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(lanes)), lanes))


def emit_splat(builder: Builder, value: Value, lanes: int) -> Value:
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return emit_shuffle(builder, builder.insert_element(empty, value, INT32(0)), empty, [0] * lanes)


def emit_either(
    builder: Builder, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]
) -> Value:
    """A branch, whose value is that of the side taken."""
    sides = []
    with builder.if_else(condition) as blocks:
        for block, emit in zip(blocks, (yes, no), strict=True):
            with block:
                sides.append((emit(), builder.block))
    if isinstance(sides[0][0].type, ir.VoidType):
        return None
    merged = builder.phi(sides[0][0].type)
    for side in sides:
        merged.add_incoming(*side)
    return merged


def _partial(
    builder: Builder, count: Value, lanes: int, whole: Callable[[], Value], masked: Emit
) -> Value:
    def first_lanes() -> Value:
        numbers = ir.Constant(ir.VectorType(INT64, lanes), list(range(lanes)))
        return masked(builder.icmp_signed("<", numbers, emit_splat(builder, count, lanes)))

    if count is None:
        return whole()
    return emit_either(builder, builder.icmp_signed(">=", count, INT64(lanes)), whole, first_lanes)


def emit_load(builder: Builder, pointer: Value, vector: ir.Type, count: Value = None) -> Value:
    pointer = builder.bitcast(pointer, vector.as_pointer())
    name = f"llvm.masked.load.{_suffix(vector)}.p0"
    return _partial(
        builder,
        count,
        vector.count,
        lambda: builder.load(pointer, align=4),
        lambda mask: call(builder, name, vector, pointer, INT32(4), mask, vector(None)),
    )


def emit_store(builder: Builder, pointer: Value, value: Value, count: Value = None) -> Value:
    """Store a vector, as float32 if the pointer says so."""
    if pointer.type.pointee != value.type.element:
        value = builder.fptrunc(value, ir.VectorType(ir.FloatType(), value.type.count))
    # LLVM would turn the store of a choice between new and old into a masked one, and halve its speed.
    value = emit_math("arithmetic.fence")(builder, value)
    pointer = builder.bitcast(pointer, value.type.as_pointer())
    name = f"llvm.masked.store.{_suffix(value.type)}.p0"
    return _partial(
        builder,
        count,
        value.type.count,
        lambda: builder.store(value, pointer, align=4),
        lambda mask: call(builder, name, ir.VoidType(), value, pointer, INT32(4), mask),
    )


def emit_by_size(
    builder: Builder, rows: Value, size: Value, at: Value, emit: Callable[[Value], Value]
) -> Value:
    """Branch on the item size of untyped rows; ``emit`` gets a typed pointer to item ``at``."""

    def side(element: ir.Type) -> Callable[[], Value]:
        return lambda: emit(builder.gep(builder.bitcast(rows, element.as_pointer()), [at]))

    single = builder.icmp_signed("==", size, INT64(4))
    return emit_either(builder, single, side(ir.FloatType()), side(ir.DoubleType()))


def lanewise(operands: Sequence[Type], emit: Emit, compares: bool = False) -> Lowered:
    """An operation on vectors, in which scalars stand for vectors of themselves."""
    vectors = [operand for operand in operands if isinstance(operand, VectorType)]
    if not vectors:
        return None
    vector = vectors[-1]
    parameters = [o if isinstance(o, VectorType) else vector.dtype for o in operands]
    result = VectorType(types.boolean, vector.lanes) if compares else vector
    return typed(
        result, parameters, lambda b, *xs: emit(b, *(emit_splat(b, x, vector.lanes) for x in xs))
    )


def _define(
    symbol: object, patterns: Sequence[Sequence[type]], resolve: Callable[..., Lowered]
) -> None:
    """Give an operator a meaning; ``resolve`` is written like an intrinsic."""

    def result(*operands: Type) -> Type:
        resolved = resolve(*operands)
        return resolved and resolved[0].return_type

    def lower(
        context: BaseContext, builder: Builder, given: Signature, values: Sequence[Value]
    ) -> Value:
        lowered = resolve(*given.args)
        assert lowered
        wanted, generate = lowered
        cast = zip(values, given.args, wanted.args, strict=True)
        return generate(context, builder, wanted, [context.cast(builder, *c) for c in cast])

    typer = (lambda a: result(a)) if len(patterns[0]) == 1 else (lambda a, b: result(a, b))
    type_callable(symbol)(lambda context: typer)
    for pattern in patterns:
        lower_builtin(symbol, *pattern)(lower)


def _define_lanewise(
    symbol: object, emit: Emit, compares: bool = False, unary: bool = False
) -> None:
    pairs = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    _define(symbol, [(VectorType,)] if unary else pairs, lambda *xs: lanewise(xs, emit, compares))


def _comparison(sign: str) -> Emit:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _advance(pointer: Type, items: Type) -> Lowered:
    if isinstance(pointer, types.CPointer) and isinstance(items, types.Integer):
        return typed(pointer, (pointer, types.int64), lambda builder, p, n: builder.gep(p, [n]))
    return None


_METHODS = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "truediv": "fdiv",
    "and": "and_",
    "or": "or_",
}
for _name, _method in _METHODS.items():
    for _symbol in (f"__{_name}__", f"__i{_name}__"):
        _define_lanewise(getattr(operator, _symbol), getattr(ir.IRBuilder, _method))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_lanewise(getattr(operator, _name), _comparison(_sign), compares=True)
_define_lanewise(operator.neg, ir.IRBuilder.fneg, unary=True)
_define_lanewise(operator.invert, ir.IRBuilder.not_, unary=True)
_define(operator.add, [(types.CPointer, types.Integer)], _advance)
