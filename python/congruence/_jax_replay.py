"""A JAX function's jaxpr, evaluated in f64."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ._arrays import NARROW, Values, arrays_in, dtype_name, is_float, mapped
from ._judge import NoTruthError
from ._noise import Kind, Noise, kind_of
from ._numpy_replay import noisy_step, widened

# The primitives that only call the jaxpr in one of their parameters.
CALLS = {"checkpoint", "closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "pjit", "remat2"}
DTYPES = ("dtype", "new_dtype", "preferred_element_type")

# A value, and whether a kernel may hold it in 16 bits.
Held = tuple[Any, bool]


class JaxReplay:
    def __init__(
        self, run: Callable[[Any], list[Any]], inputs: Any, narrow: str | None, is_wide: bool
    ) -> None:
        arrays = dict(arrays_in(inputs))

        def of_arrays(*traced: Any) -> list[Any]:
            given = dict(zip(arrays, traced, strict=True))
            return run(mapped(inputs, lambda path, _: given[path]))

        self.arrays, self.narrow, self.is_wide = list(arrays.values()), narrow, is_wide
        self.jaxpr = jax.make_jaxpr(of_arrays)(*self.arrays)
        self.seen: dict[float, None] = {}

    def operands(self, output: int) -> list[Any]:
        return [
            it for it in [*self.arrays, *self.jaxpr.consts] if np.ndim(it) and it.dtype.kind != "c"
        ]

    def numbers(self) -> list[float]:
        return list(self.seen)

    def evaluate(self, noise: Noise | None) -> list[Values]:
        inputs = [(widened(it), dtype_name(it) in NARROW) for it in self.arrays]
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            return [np.asarray(it) for it, _ in self._called(self.jaxpr, inputs, noise)]

    def _called(self, closed: Any, inputs: list[Held], noise: Noise | None) -> list[Held]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = [(widened(it), False) for it in getattr(closed, "consts", [])]
        values = dict(zip(jaxpr.constvars, constants, strict=True))
        values |= dict(zip(jaxpr.invars, inputs, strict=True))

        def read(variable: Any) -> Held:
            if not hasattr(variable, "val"):
                return values[variable]
            value = widened(np.asarray(variable.val, variable.aval.dtype))
            if not value.ndim and value.dtype.kind in "fi" and math.isfinite(value):
                self.seen[float(value)] = None
            return value, False

        for equation in jaxpr.eqns:
            results = self._equation(equation, [read(it) for it in equation.invars], noise)
            values |= dict(zip(equation.outvars, results, strict=True))
        return [read(it) for it in jaxpr.outvars]

    def _equation(self, equation: Any, operands: list[Held], noise: Noise | None) -> list[Held]:
        primitive, params = equation.primitive, dict(equation.params)
        if primitive.name in CALLS:
            return self._called(params.get("jaxpr") or params["call_jaxpr"], operands, noise)
        if primitive.name in ("bitcast_convert_type", "cond", "pallas_call", "scan", "while"):
            raise NoTruthError(f"it calls {primitive.name}")
        for name in (it for it in DTYPES if params.get(it) is not None):
            if np.dtype(params[name]).name in (*NARROW, "float32"):
                params[name] = np.dtype(np.float64)

        def compute(arrays: list[Any]) -> list[Values]:
            result = primitive.bind(*map(jax.numpy.asarray, arrays), **params)
            return [widened(it) for it in (result if primitive.multiple_results else [result])]

        arrays, are_stored = [it for it, _ in operands], [it for _, it in operands]
        dtypes = [dtype_name(it.aval) for it in equation.outvars]
        narrow = next(
            (it for it in dtypes if it in NARROW), self.narrow if any(are_stored) else None
        )
        kind = kind_of(primitive.name)
        terms = max(max(it.shape, default=1) for it in arrays) if kind is Kind.DOT else None
        results = noisy_step(noise, kind, compute, arrays, are_stored, narrow, terms)
        return [(it, narrow is not None and is_float(it)) for it in results]
