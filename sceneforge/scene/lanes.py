"""SIMD values for Numba: compiled code that uses them reads like scalar code and runs on `WIDTH` rays at once.

`Lanes` holds one float32 a ray, `Vec` three (`.x`, `.y`, `.z`) and `Mask` one truth value. Operators broadcast
numbers to `Lanes` and `Lanes` to `Vec`. Each becomes an LLVM vector instruction, so the code is vectorised by
construction, on AVX-512, AVX2 and NEON alike. None of this can be called from Python.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model

Lanes: TypeAlias = Any
Vec: TypeAlias = Any
Mask: TypeAlias = Any

WIDTH = 16
ROW = 4  # Where lanes stand for a block of pixels or texels, it is this wide.

_I32 = ir.IntType(32)
_FLOATS, _INTS, _BITS = (ir.VectorType(element, WIDTH) for element in (ir.FloatType(), _I32, ir.IntType(1)))


class _Simd(types.Type):
    def __init__(self, name: str, layout: ir.Type) -> None:
        super().__init__(name)
        self.layout = layout


@register_model(_Simd)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Simd) -> None:
        super().__init__(manager, kind, kind.layout)


_LANES, _VEC, _MASK = _Simd("Lanes", _FLOATS), _Simd("Vec", ir.ArrayType(_FLOATS, 3)), _Simd("Mask", _BITS)


class _Emitter:
    """Builds the instructions of one call from its arguments."""

    def __init__(self, context: Any, builder: ir.IRBuilder, call: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, call.args, values

    def splat(self, scalar: ir.Value) -> ir.Value:
        first = self.builder.insert_element(ir.VectorType(scalar.type, WIDTH)(ir.Undefined), scalar, _I32(0))
        return self.builder.shuffle_vector(first, first, _INTS(None))

    def lanes(self, index: int, axis: int = 0) -> ir.Value:
        """Argument `index` as one LLVM vector: its component `axis` if it is a `Vec`."""
        kind, value = self.kinds[index], self.values[index]
        if kind == _VEC:
            while isinstance(value, ir.InsertValue):  # Look through a fresh `Vec`, so that `_add` sees its products.
                if value.indices == [axis]:
                    return value.value
                value = value.aggregate
            return self.builder.extract_value(value, axis)
        if isinstance(kind, _Simd):
            return value
        return self.splat(self.context.cast(self.builder, value, kind, types.float32))

    def address(self) -> ir.Value:
        """The element of the array in argument 0 at the flat index in argument 1."""
        data = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0]).data
        return self.builder.gep(data, [self.context.cast(self.builder, self.values[1], self.kinds[1], types.intp)])

    def pack(self, components: list[ir.Value]) -> ir.Value:
        return cgutils.pack_array(self.builder, components) if len(components) == 3 else components[0]


def _llvm(builder: ir.IRBuilder, name: str, *args: ir.Value, returns: ir.Type = _FLOATS) -> ir.Value:
    kind = ir.FunctionType(returns, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _define(
    arity: int, result: Any, emit: Callable[[_Emitter], Any], *operators: Any, accepts: tuple[Any, ...] = ()
) -> Callable[..., Any]:
    """Make a new compiled function, or overload `operators` for calls with an argument of a kind in `accepts`."""

    def function(*_: Any) -> Any:
        raise TypeError("SIMD functions exist only in compiled code")

    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            if len(args) != arity or (accepts and not any(kind in accepts for kind in args)):
                return None
            kind = result or (_VEC if _VEC in args else _LANES)
            return signature(kind, *map(types.unliteral, args))

    def lower(context: Any, builder: ir.IRBuilder, call: Any, values: Any) -> Any:
        return emit(_Emitter(context, builder, call, values))

    patterns: list[tuple[Any, ...]] = [(types.Any,) * arity]
    if operators:
        patterns = [(_Simd,)] if arity == 1 else [(_Simd, _Simd), (_Simd, types.Number), (types.Number, _Simd)]
    for target in operators or (function,):
        infer_global(target, types.Function(type("Template", (Template,), {"key": target})))
        for pattern in patterns:
            lower_builtin(target, *pattern)(lower)
    return function


def _elementwise(
    arity: int, build: Callable[..., ir.Value], *operators: Any, result: Any = None, on: Any = (_LANES, _VEC)
) -> Callable[..., Any]:
    def emit(call: _Emitter) -> ir.Value:
        axes = range(3 if _VEC in call.kinds else 1)
        return call.pack([build(call.builder, *(call.lanes(i, axis) for i in range(arity))) for axis in axes])

    return _define(arity, result, emit, *operators, accepts=on if operators else ())


def _add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Fuse a product into its sum here, by the source's form alone, so that no optimiser's choice changes a bit."""
    for product, rest in ((b, a), (a, b)):
        if getattr(product, "opname", None) == "fmul":
            return _llvm(builder, f"fmuladd.v{WIDTH}f32", *product.operands, rest)
    return builder.fadd(a, b)


def _subtract(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    if getattr(b, "opname", None) == "fmul":
        return _add(builder, a, builder.fmul(builder.fneg(b.operands[0]), b.operands[1]))
    return _add(builder, a, builder.fneg(b))


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _unary(name: str) -> Callable[..., ir.Value]:
    return lambda builder, a: _llvm(builder, f"{name}.v{WIDTH}f32", a)


_elementwise(2, _add, operator.add, operator.iadd)
_elementwise(2, _subtract, operator.sub, operator.isub)
_elementwise(2, ir.IRBuilder.fmul, operator.mul, operator.imul)
_elementwise(2, ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)
_elementwise(1, ir.IRBuilder.fneg, operator.neg)
_elementwise(1, _unary("fabs"), abs)
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}.items():
    _elementwise(2, _comparison(_symbol), getattr(operator, _name), result=_MASK, on=(_LANES,))
_elementwise(2, ir.IRBuilder.and_, operator.and_, operator.iand, result=_MASK, on=(_MASK,))
_elementwise(2, ir.IRBuilder.or_, operator.or_, operator.ior, result=_MASK, on=(_MASK,))
_elementwise(1, ir.IRBuilder.not_, operator.invert, result=_MASK, on=(_MASK,))

lanes = _elementwise(1, lambda _, a: a)
sqrt = _elementwise(1, _unary("sqrt"))
floor = _elementwise(1, _unary("floor"))
copysign = _elementwise(2, lambda builder, a, b: _llvm(builder, f"copysign.v{WIDTH}f32", a, b))
where = _elementwise(3, ir.IRBuilder.select)
# Both give their second argument where the first is NaN.
minimum = _elementwise(2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _elementwise(2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

vec = _define(3, _VEC, lambda call: call.pack([call.lanes(i) for i in range(3)]))
lane_index = _define(0, _LANES, lambda _: _FLOATS([float(i) for i in range(WIDTH)]))


def _dot(call: _Emitter) -> ir.Value:
    x, y, z = (call.builder.fmul(call.lanes(0, axis), call.lanes(1, axis)) for axis in range(3))
    return _add(call.builder, _add(call.builder, x, y), z)


def _bits(call: _Emitter) -> ir.Value:
    return call.builder.zext(call.builder.bitcast(call.values[0], ir.IntType(WIDTH)), ir.IntType(64))


def _count(call: _Emitter) -> ir.Value:
    return call.builder.ctpop(_bits(call))


def _first(call: _Emitter) -> ir.Value:
    return call.builder.cttz(_bits(call), cgutils.false_bit)


def _reduction(name: str) -> Callable[..., Any]:
    def emit(call: _Emitter) -> ir.Value:
        result = _llvm(call.builder, f"vector.reduce.{name}.v{WIDTH}f32", call.values[0], returns=ir.FloatType())
        result.fastmath.add("nnan")
        return result

    return _define(1, types.float32, emit)


def _load(call: _Emitter) -> ir.Value:
    return call.builder.load(call.builder.bitcast(call.address(), _FLOATS.as_pointer()), align=4)


def _store(call: _Emitter) -> ir.Value:
    call.builder.store(call.lanes(2), call.builder.bitcast(call.address(), _FLOATS.as_pointer()), align=4)
    return call.context.get_dummy_value()


def _shuffle(call: _Emitter, a: ir.Value, b: ir.Value, order: Iterable[int]) -> ir.Value:
    indices = list(order)
    return call.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(indices))(indices))


def _join(call: _Emitter, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        parts = [_shuffle(call, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _gather_texels(call: _Emitter) -> ir.Value:
    builder, offsets = call.builder, call.builder.fptosi(call.values[2], _INTS)
    start = builder.bitcast(call.address(), ir.VectorType(ir.FloatType(), 4).as_pointer())
    addresses = (builder.gep(start, [builder.extract_element(offsets, _I32(lane))]) for lane in range(WIDTH))
    texels = _join(call, [builder.load(address, align=4) for address in addresses])
    return call.pack([_shuffle(call, texels, texels, range(axis, 4 * WIDTH, 4)) for axis in range(3)])


def _store_texels(call: _Emitter) -> ir.Value:
    builder, start = call.builder, call.address()
    xy, zz = (_join(call, [call.lanes(3, axis) for axis in axes]) for axes in ((0, 1), (2, 2)))
    for row in range(WIDTH // ROW):
        order = (axis * WIDTH + row * ROW + lane for lane in range(ROW) for axis in range(4))
        texels = _shuffle(call, xy, zz, order)
        address = builder.gep(start, [builder.mul(call.values[2], call.values[2].type(4 * row))])
        builder.store(texels, builder.bitcast(address, texels.type.as_pointer()), align=4)
    return call.context.get_dummy_value()


dot = _define(2, _LANES, _dot)
count = _define(1, types.int64, _count)
first = _define(1, types.int64, _first)  # The index of the first lane that is true.
some = _define(1, types.boolean, lambda call: call.builder.icmp_unsigned("!=", _bits(call), ir.IntType(64)(0)))
least, greatest = _reduction("fmin"), _reduction("fmax")
lane = _define(2, types.float32, lambda call: call.builder.extract_element(*call.values))
# These take a contiguous float32 array and a flat index, and check no bounds.
load = _define(2, _LANES, _load)  # load(array, index)
store = _define(3, types.none, _store)  # store(array, index, lanes)
# A texel is four floats: a `Vec` and padding.
gather_texels = _define(3, _VEC, _gather_texels)  # gather_texels(array, index, each lane's offset in texels)
store_texels = _define(4, types.none, _store_texels)  # store_texels(array, index, texels in a map's row, vec)


@infer_getattr
class _Components(AttributeTemplate):
    key = _VEC

    def generic_resolve(self, _: Any, name: str) -> Any:  # type: ignore[override]
        return _LANES if name in ("x", "y", "z") else None


@lower_getattr_generic(_Simd)
def _component(_context: Any, builder: ir.IRBuilder, _kind: Any, value: ir.Value, name: str) -> ir.Value:
    return builder.extract_value(value, "xyz".index(name))
