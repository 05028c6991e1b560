"""A user's function, run on copies of its inputs so that every result has a name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import arrays_in, dtype_name, is_array, is_float, is_jax, is_torch, mapped
from ._judge import Evaluator, NoTruthError, described


def copied(inputs: Any) -> Any:
    """With the same strides. An array that is given twice is copied once."""
    copies: dict[int, Any] = {}

    def copy(x: Any) -> Any:
        if is_torch(x):
            from ._tape import span

            if x.layout != sys.modules["torch"].strided or x.is_quantized:
                return x.detach().clone()
            flat = x.detach().as_strided((span(x),), (1,)).clone()
            return flat.as_strided(x.shape, x.stride()).detach().requires_grad_(x.requires_grad)
        if isinstance(x, np.ndarray) and x.size and min(x.strides, default=0) >= 0:
            length = sum((n - 1) * step for n, step in zip(x.shape, x.strides, strict=True))
            strided = np.lib.stride_tricks.as_strided
            return strided(
                strided(x, (length // x.itemsize + 1,), (x.itemsize,)).copy(), x.shape, x.strides
            )
        return x.copy() if hasattr(x, "copy") and not is_jax(x) else x

    return mapped(
        inputs, lambda _, x: copies[id(x)] if id(x) in copies else copies.setdefault(id(x), copy(x))
    )


def called(function: Callable[..., Any], inputs: Any) -> Any:
    return function(**inputs) if isinstance(inputs, Mapping) else function(*inputs)


def _as_arrays(result: Any) -> Any:
    if isinstance(result, bool | int | float | complex):
        return np.asarray(result)
    if isinstance(result, Mapping):
        return {key: _as_arrays(it) for key, it in result.items()}
    return [_as_arrays(it) for it in result] if isinstance(result, list | tuple) else result


def _cotangent(number: int, output: Any) -> Any:
    """Normal samples that every float dtype of 16 bits or more holds, so that both sides get the same."""
    drawn = np.random.default_rng(number).standard_normal(tuple(output.shape))
    fraction, exponent = np.frexp(drawn)
    return np.asarray(np.ldexp(np.rint(fraction * 256), np.maximum(exponent, -10) - 8), np.float32)


@dataclass
class Function:
    function: Callable[..., Any]
    backward: bool

    def run(self, inputs: Any, note: Callable[[Any], None] = lambda _: None) -> dict[str, Any]:
        """The outputs and gradients by name. `note` is given each cotangent before it is used."""
        if not self.backward:
            return self._outputs(inputs)
        if any(is_jax(it) for _, it in arrays_in(inputs)):
            return self._with_jax_gradients(inputs)
        return self._with_torch_gradients(inputs, note)

    def _outputs(self, inputs: Any) -> dict[str, Any]:
        return dict(arrays_in(_as_arrays(called(self.function, inputs)), "output"))

    def _with_torch_gradients(self, inputs: Any, note: Callable[[Any], None]) -> dict[str, Any]:
        import torch

        floats = {
            name: it for name, it in arrays_in(inputs, "inputs") if is_torch(it) and is_float(it)
        }
        marked = {name: it for name, it in floats.items() if it.requires_grad}
        wanted = {name: it.requires_grad_() for name, it in (marked or floats).items()}
        if isinstance(self.function, torch.nn.Module):
            wanted |= {
                name: it for name, it in self.function.named_parameters() if it.requires_grad
            }
        with torch.enable_grad():
            outputs = self._outputs(inputs)
        ends = [
            (at, it) for at, it in enumerate(outputs.values()) if is_torch(it) and it.requires_grad
        ]
        cotangents = [
            torch.from_numpy(_cotangent(at, it)).to(it.device, it.dtype) for at, it in ends
        ]
        for cotangent in cotangents:
            note(cotangent)
        if not ends or not wanted:
            return outputs
        gradients = torch.autograd.grad(
            [it for _, it in ends], list(wanted.values()), cotangents, materialize_grads=True
        )
        return outputs | {f"grad of {name}": it for name, it in zip(wanted, gradients, strict=True)}

    def _with_jax_gradients(self, inputs: Any) -> dict[str, Any]:
        import jax

        def of_floats(floats: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
            outputs = self._outputs(mapped(inputs, lambda name, x: floats.get(name, x), "inputs"))
            return {name: it for name, it in outputs.items() if is_float(it)}, outputs

        floats = {name: it for name, it in arrays_in(inputs, "inputs") if is_float(it)}
        ends, pull_back, outputs = jax.vjp(of_floats, floats, has_aux=True)
        drawn = {
            name: jax.numpy.asarray(_cotangent(at, it), it.dtype)
            for at, (name, it) in enumerate(ends.items())
        }
        [gradients] = pull_back(drawn)
        return dict(outputs) | {f"grad of {name}": it for name, it in gradients.items()}

    def evaluator(self, inputs: Any, names: list[str], narrow: str | None) -> Evaluator:
        """For the results of these names, among which may be inputs that it writes to."""
        arrays = [it for _, it in arrays_in(inputs)]

        def results(given: Any, note: Callable[[Any], None] = lambda _: None) -> list[Any]:
            named = self.run(given, note) | dict(arrays_in(given, "inputs"))
            return [named[name] for name in names]

        is_wide = all(dtype_name(it) in ("float64", "complex128") for it in arrays if is_float(it))
        try:
            if any(map(is_torch, arrays)):
                return _taped(results, copied(inputs), narrow)
            if any(map(is_jax, arrays)):
                from ._jax_replay import JaxReplay

                return JaxReplay(results, inputs, narrow, is_wide)
        except NoTruthError:
            raise
        except Exception as error:
            raise NoTruthError(f"tracing it raises {described(error)}") from error
        if not all(isinstance(it, np.ndarray | np.generic) for it in arrays):
            raise NoTruthError("its inputs are not PyTorch's, NumPy's or JAX's")
        from ._numpy_replay import NumPyReplay

        return NumPyReplay(results, inputs, narrow, is_wide)


def _taped(
    results: Callable[[Any, Callable[[Any], None]], list[Any]], inputs: Any, narrow: str | None
) -> Evaluator:
    import torch

    from ._replay import Replay
    from ._tape import Tape

    tape, exits = Tape(), []
    ways_out = {
        getattr(torch.Tensor, it)
        for it in ("numpy", "__array__", "__dlpack__", "data_ptr", "tolist")
    }

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func in ways_out and is_float(args[0]):
                exits.append(func.__name__)
            return func(*args, **kwargs or {})

    def given(x: Any) -> None:
        if is_torch(x):
            with tape.paused():
                tape.leaf(x, x.detach(), is_data=dtype_name(x) == narrow)

    for _, x in arrays_in(inputs):
        given(x)
    with tape.recording(), Watch():
        outputs = results(inputs, given)
    if exits or not all(is_torch(it) or not is_array(it) for it in outputs):
        raise NoTruthError(f"it leaves PyTorch{f' through {exits[0]}' if exits else ''}")
    return Replay([tape.window(it) for it in outputs], narrow)
