"""Everything that touches Numba. `compiled` imports this at the first call."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from infogeo.numerics.compiled import add_freely, fill, fma, horner, prefetch

# No fast-math: the formulas depend on their order of operations, and on infinities.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's cache misses an edit to a function in another file, so names carry a hash of them all.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def register(name: Callable[..., Any], formula: Callable[..., Any]) -> None:
    """Make a call to `name` in compiled code an inlined call to `formula`."""
    overload(name, strict=False, jit_options={**_OPTIONS, "forceinline": True})(lambda *_: formula)


def jit(function: Callable[..., Any], source: Callable[..., Any]) -> Any:
    """Make a function compile at its first call, and be cached under the name of `source`."""
    function.__qualname__ = f"{source.__module__}.{source.__name__}_{_FINGERPRINT}"
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(nogil=True, **_OPTIONS)(function)


def compile_loop(
    source: Callable[..., Any], inputs: Sequence[int], outputs: Sequence[int], is_scalar: bool
) -> Callable[..., None]:
    """Compile a loop, or a loop over a scalar formula, given the axes of each operand's rows."""
    operands = [types.Array(types.float64, ndim + 1, "C", readonly=True) for ndim in inputs]
    operands += [types.Array(types.float64, ndim + 1, "C") for ndim in outputs]
    loop = _loop_over(source) if is_scalar else source
    signature = (types.Tuple(operands),) if is_scalar else tuple(operands)
    # The entry point skips Numba's dispatch on types, which `compiled` has already fixed.
    entry_point: Callable[..., None] = jit(loop, source).compile(signature)
    return (lambda *arrays: entry_point(arrays)) if is_scalar else entry_point


def _loop_over(formula: Callable[..., float]) -> Callable[..., None]:
    def loop(arrays: Any) -> None:
        fill(arrays[-1], formula, arrays[:-1])

    return loop


@intrinsic
def _interleaved_fill(typing_context: Any, out: Any, formula: Any, inputs: Any) -> Any:
    """Emit the loop by hand, since Numba can neither index a tuple of arrays nor mark a loop."""
    kinds = tuple(getattr(kind, "dtype", types.unliteral(kind)) for kind in inputs)
    scalar = typing_context.resolve_function_type(formula, kinds, {})

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def item(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.Array):
                return value
            data = context.make_array(kind)(context, builder, value).data
            return builder.load(builder.gep(data, [loop.index]))

        target = context.make_array(out)(context, builder, arguments[0])
        with cgutils.for_range(builder, target.nitems) as loop:
            items = list(map(item, inputs, cgutils.unpack_tuple(builder, arguments[2])))
            items += map(context.get_constant_null, scalar.args[len(items) :])  # left at defaults
            result = context.get_function(formula, scalar)(builder, items)
            builder.store(result, builder.gep(target.data, [loop.index]))
            last_block = builder.block
        # Formulas are long chains, which LLVM would run one vector at a time. Four overlap.
        module = builder.module
        hint = module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(4)])
        marker = module.add_metadata([hint, last_block.name])
        marker.operands = (marker, hint)
        last_block.terminator.set_metadata("llvm.loop", marker)

    return types.void(out, formula, inputs), emit


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@intrinsic
def _reordered_sum(_: Any, a: Any, b: Any) -> Any:
    def emit(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=["reassoc"])

    return types.float64(types.float64, types.float64), emit


@intrinsic
def _prefetch(_: Any, values: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(values)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, arguments[1:]), cgutils.voidptr_t)
        hints = map(cgutils.int32_t, (1, 3, 1))  # for writing, to keep, as data
        kind = cgutils.ir.FunctionType(
            cgutils.ir.VoidType(), [address.type, *[cgutils.int32_t] * 3]
        )
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(fetch, [address, *hints])

    return types.void(values, index), emit


@intrinsic
def _unrolled_horner(_: Any, coefficients: Any, nodes: Any) -> Any:
    """Emit straight-line code: left as a loop, it stops the loop around it from vectorising."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        terms, points = (cgutils.unpack_tuple(builder, argument) for argument in arguments)
        sums: list[Any] = []
        for term in terms:
            carried = [term, *sums]
            updated = map(builder.fma, sums, points, carried)
            sums = [*updated, carried[-1]][: len(points)]
        return context.make_tuple(builder, nodes, sums)

    return nodes(coefficients, nodes), emit


register(fill, lambda out, formula, inputs: _interleaved_fill(out, formula, inputs))
register(fma, lambda a, b, c: _fused(a, b, c))
register(add_freely, lambda total, term: _reordered_sum(total, term))
register(prefetch, lambda values, index: _prefetch(values, index))
register(horner, lambda coefficients, nodes: _unrolled_horner(coefficients, nodes))
