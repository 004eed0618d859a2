"""Decorators that turn formulas into compiled, broadcasting, threaded functions of arrays.

Nothing is compiled, and Numba is not imported, until the first call.
"""

import functools
import math
import threading
from collections.abc import Callable
from itertools import chain, repeat
from operator import getitem
from typing import Any, TypeVar

import numpy as np

from infogeo.numerics import Array, Shape
from infogeo.numerics.threads import run_all

Formula = TypeVar("Formula", bound=Callable[..., Any])

# Numbers in the largest operand of one block: it stays in cache, yet outweighs a Python call.
_BLOCK_SIZE = 1 << 16

# Constant arguments for `map`.
_CONSTANTS: list[Any] = ["ndim", None, np.dtype(float), "C"]
_NDIM, _NONE, _FLOAT, _C = map(repeat, _CONSTANTS)

# Pairs of a name that compiled code may call and the formula behind it, not yet shown to Numba.
_unregistered: list[tuple[Any, ...]] = []
_registering = threading.Lock()


def fill(out: Array, formula: Callable[..., float], inputs: tuple[Any, ...]) -> None:
    """Apply a formula across contiguous arrays of one size, and scalars, in compiled code."""
    raise NotImplementedError("only compiled code can call fill")


def fill_any_size(
    out: Array, formula: Callable[..., float], inputs: tuple[Any, ...], sizes: tuple[Array, ...]
) -> None:
    """Do `fill` with a formula whose last argument tells it if `sizes` are all moderate.

    That is, in [2^−128, 2^128), where a product of several is still a normal float.
    """
    raise NotImplementedError("only compiled code can call fill_any_size")


def fma(a: float, b: float, c: float) -> float:
    """Give a·b + c with a single rounding, in compiled code."""
    raise NotImplementedError("only compiled code can call fma")


def add_freely(total: float, term: float) -> float:
    """Add a term to a sum, in compiled code, in whichever order lets the loop vectorise."""
    raise NotImplementedError("only compiled code can call add_freely")


def prefetch(values: Array, index: int) -> None:
    """Start to fetch the entry at a flat index, which need not exist, in compiled code."""
    raise NotImplementedError("only compiled code can call prefetch")


def horner(coefficients: tuple[float, ...], nodes: tuple[float, ...]) -> tuple[float, ...]:
    """Give P(x₀) and the divided differences P[x₀, x₁], ... of a polynomial, in compiled code.

    The coefficients start with the highest power. P[x, x] is P′(x).
    """
    raise NotImplementedError("only compiled code can call horner")


def inlined(formula: Formula) -> Formula:
    """Let compiled code call `formula`."""
    _unregistered.append((formula, formula))
    return formula


def subroutine(formula: Formula) -> Formula:
    """Do `inlined` for a long formula, by a plain call: that compiles sooner."""
    _unregistered.append((formula, formula, False))
    return formula


def elementwise(formula: Callable[..., float]) -> Callable[..., Any]:
    """Make a formula of floats broadcast over arrays. Compiled code can still call it on floats."""
    operands = ",".join(["()"] * (formula.__code__.co_argcount - len(formula.__defaults__ or ())))
    function = _broadcasting(formula, f"{operands}->()", is_scalar=True)
    _unregistered.append((function, formula))
    return function


def kernel(signature: str) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Make a loop over rows broadcast, given a signature such as ``"(k),(k)->(),(k)"``.

    The loop gets its inputs and then its outputs, as contiguous float64 arrays that have one
    leading axis of rows. Callers pass the inputs, and by keyword the length of any axis that
    only outputs have, and get back the outputs.
    """
    return lambda loop: _broadcasting(loop, signature, is_scalar=False)


def procedure(source: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that takes its arrays and numbers as they are, and releases the GIL."""
    compiled = functools.cache(lambda: _backend().jit(source, source))
    return functools.wraps(source)(lambda *arguments: compiled()(*arguments))


def _backend() -> Any:
    from infogeo.numerics import backend

    with _registering:
        while _unregistered:
            backend.register(*_unregistered.pop())
    return backend


def _broadcasting(
    source: Callable[..., Any], signature: str, is_scalar: bool
) -> Callable[..., Any]:
    inputs, outputs = (
        [tuple(filter(None, axes.split(","))) for axes in side[1:-1].split("),(")]
        for side in signature.split("->")
    )
    ndims = [len(axes) for axes in inputs]
    gives_number = outputs == [()]

    @functools.cache
    def compiled() -> Callable[..., None]:
        body = function if is_scalar else source
        return _backend().compile_loop(body, ndims, [len(axes) for axes in outputs], is_scalar)

    @functools.lru_cache(256)
    def layout(*shapes: Shape, **lengths: int) -> tuple[Any, ...]:
        """Give the batch shape, and each operand's core shape, whole shape, and shape as rows.

        The last are left out if the rows do not fit in one block.
        """
        pairs = [(shape, len(shape) - ndim) for shape, ndim in zip(shapes, ndims, strict=True)]
        batch = np.broadcast_shapes(*(shape[:split] for shape, split in pairs))
        cores = [shape[split:] for shape, split in pairs]
        if any(outputs):
            lengths.update(zip(chain(*inputs), chain(*cores), strict=True))
        cores += [tuple(lengths[axis] for axis in axes) for axes in outputs]
        rows = math.prod(batch)
        flat = [(rows, *core) for core in cores] if rows <= _most_rows(cores) else None
        return batch, cores, [batch + core for core in cores], flat

    @functools.wraps(source)
    def function(*arguments: Any, **lengths: int) -> Any:
        if gives_number and [*map(getattr, arguments, _NDIM, _NONE)] == ndims:
            # One row, where even a comprehension would outweigh the formula.
            out: Array = np.empty(())
            operands: Any = map(np.asarray, arguments, _FLOAT, _C)
            compiled()(*map(getitem, operands, _NONE), out[None])
            return out
        arrays = [np.asarray(argument, float) for argument in arguments]
        if is_scalar and len({a.shape for a in arrays}) == 1 and arrays[0].size <= _BLOCK_SIZE:
            # One block of like arrays, where the work below would outweigh the formula.
            out = np.empty(arrays[0].shape)
            compiled()(*[a.ravel() for a in arrays], out.ravel())
            return out
        given = [a.shape for a in arrays]
        batch, cores, shapes, flat = layout(*given, **lengths)
        if given != shapes[: len(given)]:
            arrays = list(map(np.broadcast_to, arrays, shapes))
        results = list(map(np.empty, shapes[len(arrays) :]))
        if flat:
            compiled()(*map(np.ndarray.reshape, map(np.ndarray.ravel, arrays + results), flat))
        else:
            _run(compiled(), arrays + results, batch, cores)
        return results[0] if len(results) == 1 else tuple(results)

    return function


def _most_rows(cores: list[Shape]) -> int:
    return max(1, _BLOCK_SIZE // max(1, *map(math.prod, cores)))


def _run(loop: Callable[..., None], arrays: list[Array], batch: Shape, cores: list[Shape]) -> None:
    """Run `loop` on blocks of the batch, copying only one block at a time of a strided input."""
    most_rows = _most_rows(cores)
    # Cut along the first axis whose slices fit. Blocks of the results are then contiguous.
    axis = next(i for i in range(len(batch)) if math.prod(batch[i + 1 :]) <= most_rows)
    slice_rows = math.prod(batch[axis + 1 :])
    step = most_rows // slice_rows
    grid = (*batch[:axis], -(-batch[axis] // step))

    def run_block(number: int) -> None:
        number, start = divmod(number, grid[-1])
        outer = np.unravel_index(number, grid[:-1]) if axis else ()
        index: Any = (*outer, slice(start * step, (start + 1) * step))
        parts = [array[index] for array in arrays]
        rows = len(parts[0]) * slice_rows
        loop(*[a.ravel().reshape(rows, *core) for a, core in zip(parts, cores, strict=True)])

    run_all(run_block, math.prod(grid), "infogeo")
