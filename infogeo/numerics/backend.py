"""Everything that touches Numba. `compiled` imports this at the first call."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, overload, type_callable

from infogeo.numerics.compiled import add_freely, fill, fill_any_size, fma, horner, prefetch

# No fast-math: the formulas depend on their order of operations, and on infinities.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's cache misses an edit to a function in another file, so names carry a hash of them all.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def register(name: Callable[..., Any], formula: Callable[..., Any], inline: bool = True) -> None:
    """Make a call to `name` in compiled code a call to `formula`."""
    overload(name, strict=False, jit_options={**_OPTIONS, "forceinline": inline})(
        lambda *_: formula
    )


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


# These two are emitted in the caller, since Numba optimises a loop anew at each level of calls.
type_callable(fill)(lambda _: lambda out, formula, inputs: types.void)
type_callable(fill_any_size)(lambda _: lambda out, formula, inputs, sizes: types.void)


@contextmanager
def _filling(
    context: Any, builder: Any, kinds: Any, values: Any, overlap: int, *flags: Any
) -> Iterator[Callable[[Any, Any], list[Any]]]:
    """Emit `fill` by hand, since Numba can neither index a tuple of arrays nor mark a loop.

    The body of the `with` goes into the loop, and gets a function that reads a tuple of operands.
    """

    def read(kinds: Any, operands: Any) -> list[Any]:
        return [
            builder.load(address(kind, value)) if isinstance(kind, types.Array) else value
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, operands), strict=True)
        ]

    def address(kind: Any, array: Any) -> Any:
        return builder.gep(context.make_array(kind)(context, builder, array).data, [loop.index])

    out, formula, inputs = kinds[:3]
    scalars = [getattr(kind, "dtype", types.unliteral(kind)) for kind in inputs]
    scalars += [types.boolean] * len(flags)
    signature = context.typing_context.resolve_function_type(formula, tuple(scalars), {})
    count = context.make_array(out)(context, builder, values[0]).nitems
    with cgutils.for_range(builder, count) as loop:
        yield read
        items = [*read(inputs, values[2]), *flags]
        items += map(context.get_constant_null, signature.args[len(items) :])  # left at defaults
        result = context.get_function(formula, signature)(builder, items)
        builder.store(result, address(out, values[0]))
        last_block = builder.block
    # Formulas are long chains, which LLVM would run one vector at a time.
    module = builder.module
    hint = module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(overlap)])
    marker = module.add_metadata([hint, last_block.name])
    marker.operands = (marker, hint)
    last_block.terminator.set_metadata("llvm.loop", marker)


@lower_builtin(fill, types.VarArg(types.Any))
def _fill(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    with _filling(context, builder, signature.args, values, 4):
        return context.get_dummy_value()


@lower_builtin(fill_any_size, types.VarArg(types.Any))
def _fill_any_size(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Fill as if the sizes were moderate, checking them on the way. If they are not, fill again."""
    word = cgutils.ir.IntType(64)
    strays = cgutils.alloca_once(builder, word)
    builder.store(word(0), strays)
    with _filling(context, builder, signature.args, values, 4, cgutils.true_bit) as read:
        for size in read(signature.args[3], values[3]):
            # The 256 moderate exponents leave the top four bits of this clear.
            above = builder.sub(builder.bitcast(size, word), word(1023 - 128 << 52))
            builder.store(builder.or_(builder.load(strays), above), strays)
    with (
        builder.if_then(builder.icmp_unsigned(">=", builder.load(strays), word(1 << 60))),
        _filling(context, builder, signature.args, values, 1, cgutils.false_bit),
    ):
        return context.get_dummy_value()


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


register(fma, lambda a, b, c: _fused(a, b, c))
register(add_freely, lambda total, term: _reordered_sum(total, term))
register(prefetch, lambda values, index: _prefetch(values, index))
register(horner, lambda coefficients, nodes: _unrolled_horner(coefficients, nodes))
