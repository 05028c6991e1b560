"""A NumPy function, run on arrays that stay in f64 whatever they are cast to."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import NARROW, Values, arrays_in, is_float, mapped
from ._judge import NoTruthError
from ._noise import SUMS, Kind, Noise, kind_of


def widened(x: Any) -> Values:
    held: Values = np.asarray(x)
    wide = np.complex128 if held.dtype.kind == "c" else np.float64
    return held.astype(wide) if is_float(held) else held


def noisy_step(
    noise: Noise | None,
    kind: Kind,
    compute: Callable[[list[Any]], Any],
    operands: list[Any],
    are_stored: list[bool],
    narrow: str | None,
    terms: float | None = None,
) -> Any:
    """One step on operands in f64. `are_stored` says which a kernel already holds in `narrow`."""
    if noise is None:
        return compute(operands)

    def given(x: Any, is_stored: bool) -> Any:
        if narrow and is_float(x) and not np.ndim(x) and not is_stored and x.dtype.kind == "f":
            return np.float64(noise.constant(float(x), narrow))
        if is_float(x) and (kind is Kind.OPAQUE or (narrow and not is_stored)):
            x = np.array(x)
            noise.stored(x, narrow or "float32", always=kind is Kind.OPAQUE)
        return x

    operands = [given(*it) for it in zip(operands, are_stored, strict=True)]
    result = compute(operands)
    if kind is Kind.EXACT:
        return result
    largest = max((np.size(it) for it in operands), default=1)
    squares = (
        compute([it * np.conj(it) if is_float(it) else it for it in operands])
        if kind in SUMS
        else None
    )
    squared = dict(arrays_in(squares))

    def moved(path: str, x: Any) -> Any:
        if not is_float(x) or not x.size:
            return x
        x, count = widened(x), terms or max(1, largest / x.size)
        if kind in SUMS:
            noise.summed(
                x, np.asarray(squared[path]), kind, narrow, count, list(filter(is_float, operands))
            )
        else:
            noise.step(x, kind, narrow, count)
        return x

    return mapped(result, moved)


class NumPyReplay:
    def __init__(
        self, run: Callable[[Any], list[Any]], inputs: Any, narrow: str | None, is_wide: bool
    ) -> None:
        self.run, self.inputs, self.narrow, self.is_wide = run, inputs, narrow, is_wide
        self.noise: Noise | None = None
        self.seen: dict[float, None] = {}

    def operands(self, output: int) -> list[Any]:
        return [it for _, it in arrays_in(self.inputs) if it.ndim and it.dtype.kind != "c"]

    def numbers(self) -> list[float]:
        return list(self.seen)

    def evaluate(self, noise: Noise | None) -> list[Values]:
        def wide(_: str, x: Any) -> Any:
            return _Wide.of(widened(x), x.dtype.name in NARROW) if is_float(x) else x.copy()

        self.noise = noise
        token = _REPLAY.set(self)
        try:
            outputs = self.run(mapped(self.inputs, wide))
        finally:
            _REPLAY.reset(token)
        if any(is_float(it) and not isinstance(it, _Wide) for it in outputs):
            raise NoTruthError("it copies its arrays into plain ones, whose steps cannot be seen")
        return [np.asarray(it) for it in outputs]


_REPLAY: contextvars.ContextVar[NumPyReplay] = contextvars.ContextVar("replay")


class _Wide(np.ndarray[Any, Any]):
    # Whether a kernel may hold it in 16 bits.
    is_stored = False

    @staticmethod
    def of(x: Any, is_stored: bool) -> Any:
        if not is_float(x):
            return x
        wide = np.asarray(x).view(_Wide)
        wide.is_stored = is_stored
        return wide

    def __array_finalize__(self, parent: Any) -> None:
        self.is_stored = getattr(parent, "is_stored", False)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        name = np.dtype(dtype).name
        if name in (*NARROW, "float32", "float64"):
            return _step("copy", np.array, (self,), {"dtype": dtype})
        cast = np.asarray(self).astype(dtype, *args, **kwargs)
        return _Wide.of(widened(cast), self.is_stored)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method in ("reduce", "accumulate") and kind_of(name) is not Kind.EXACT:
            name = "sum" if ufunc is np.add else "prod"
        if method == "at":
            raise NoTruthError(f"it calls {name}.at")
        [out] = kwargs.pop("out", [None])
        result = _step(name, getattr(ufunc, method), args, kwargs)
        if out is None or (is_float(out) and not isinstance(out, _Wide)):
            # `total += x` then keeps every digit, though `total` was made in f32.
            if out is not None:
                np.copyto(out, np.asarray(result), "unsafe", kwargs.get("where", True))
            return result
        np.copyto(np.asarray(out), np.asarray(result), "unsafe", kwargs.get("where", True))
        return _Wide.of(out, getattr(result, "is_stored", False))

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func in (np.var, np.std, np.mean, np.copyto, np.put_along_axis, np.fill_diagonal):
            return super().__array_function__(func, types, args, kwargs)
        return _step(func.__name__, func, args, dict(kwargs))


def _step(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    replay, kind = _REPLAY.get(), kind_of(name)
    nominal = np.dtype(kwargs.get("dtype") or np.bool_)
    if "float" in nominal.name:
        kwargs["dtype"] = np.float64
    replay.seen |= {
        float(it): None
        for it in args
        if isinstance(it, int | float | np.floating) and math.isfinite(it)
    }
    if name != "power":
        args = [np.float64(it) if isinstance(it, float) else it for it in args]
    arrays = dict(arrays_in((args, kwargs)))
    are_stored = [getattr(it, "is_stored", False) for it in arrays.values()]
    narrow = nominal.name if nominal.name in NARROW else replay.narrow if any(are_stored) else None

    def plain(x: Any) -> Any:
        if isinstance(x, _Wide) or not is_float(x):
            return np.asarray(x) if isinstance(x, _Wide) else x
        x = widened(x)
        # Steps that were not seen may have made it.
        if replay.noise and x.ndim:
            replay.noise.step(x, Kind.FUNCTION, None)
        return x

    def compute(operands: list[Any]) -> Any:
        given = dict(zip(arrays, operands, strict=True))
        positional, named = mapped((args, kwargs), lambda path, _: given[path])
        return function(*positional, **named)

    longest = max(
        (max(np.shape(it), default=1) for it in map(np.asarray, arrays.values())), default=1
    )
    terms = longest if kind is Kind.DOT or name == "cumsum" else None
    operands = [plain(it) for it in arrays.values()]
    result = noisy_step(replay.noise, kind, compute, operands, are_stored, narrow, terms)
    return mapped(result, lambda _, x: _Wide.of(x, narrow is not None))
