"""The steps of a tape that lead to some tensors, run again in f64 on the CPU."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ._arrays import NARROW, Values, dtype_name
from ._aten import computes, form_of
from ._composites import composites, stand_ins
from ._core import Call
from ._judge import NoTruthError
from ._noise import SUMS, Kind, Noise, kind_of
from ._tape import Buffer, Step, Window, each, found, written_by

# Leaves and sums are kept between evaluations, up to so many elements.
CACHED = 1 << 27

PICKS = {"argmax", "argmin", "max", "min", "sort", "topk"}
TAKES_CONSTANTS = {"add", "div", "mul", "rsub", "sub"}


def _is_real(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _widened(dtype: torch.dtype) -> torch.dtype:
    """A cast to fp8 is part of the function, and no rounding of it."""
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point and dtype.itemsize > 1 else dtype


def _is_wide(x: torch.Tensor) -> bool:
    return x.dtype in (torch.float64, torch.complex128)


def name_of(op: Any) -> str:
    return str(op.overloadpacket.__name__).strip("_")


def _seen(flat: torch.Tensor, window: Window) -> torch.Tensor:
    held, dtype = window.buffer.dtype, window.dtype
    if dtype.to_real() != held.to_real() and (_widened(dtype) != dtype or _widened(held) != held):
        raise NoTruthError("it reads the bits of floats")
    x = flat.view(_widened(dtype)).as_strided(window.shape, window.strides, window.offset)
    x = x.conj().resolve_conj() if window.is_conj else x
    return -x if window.is_neg else x


def _filled(window: Window, values: torch.Tensor) -> torch.Tensor:
    """The whole of a buffer, given the tensor that it was made for."""
    buffer = window.buffer
    if tuple(values.shape) != window.shape:
        raise NoTruthError("the shapes of its steps depend on how they round")
    count = (buffer.end - buffer.start) // buffer.dtype.itemsize
    dtype = _widened(buffer.dtype)
    is_dense = count == values.numel() and values.stride() == window.strides and not window.offset
    if is_dense and not (values.is_conj() or values.is_neg()):
        return values.to("cpu", dtype).as_strided((count,), (1,))
    flat = torch.zeros(count, dtype=dtype)
    # A broadcast axis has one element in memory.
    once = tuple(slice(0, 1) if step == 0 else slice(None) for step in window.strides)
    values = values.conj() if window.is_conj else values
    flat.as_strided(window.shape, window.strides, window.offset)[once].copy_(values[once])
    return flat


class Replay:
    """`narrow` is the 16-bit dtype that steps on data may be stored in."""

    def __init__(self, targets: list[Window], narrow: str | None = None) -> None:
        self.targets, self.narrow = targets, narrow
        self.steps, self.leaves = _ancestry(targets)
        self._cache: dict[Any, Any] = {}
        self._cached = 0
        self.in_f32: set[str] = set()
        windows = [*targets, *(it for step in self.steps for it in step.outputs if it)]
        real = {it.dtype.to_real() for it in windows if _is_real(it.dtype)}
        self.is_wide = real == {torch.float64}

    def operands(self, output: int) -> list[Any]:
        sources = (it.source for it in _ancestry([self.targets[output]])[1])
        return [it for it in sources if it is not None and it.dim() and not it.is_complex()]

    def numbers(self) -> list[float]:
        given = [(step.args, step.kwargs) for step in self.steps]
        scalars = [it.source for it in self.leaves if it.source is not None and not it.source.dim()]
        reals = [*found(given, float), *(it.real.item() for it in scalars)]
        return [float(it) for it in reals + found(given, int) if math.isfinite(it)]

    def call(self) -> Call | None:
        """The op of the catalogue that it is, if only one step computes and that reads the given tensors."""
        steps = [it for it in self.steps if computes(it.op)]
        if len(steps) != 1 or any(it.after or it.buffer.source is None for it in steps[0].reads):
            return None
        [step], run = steps, _Run(self, None, None)
        args, kwargs = each((step.args, step.kwargs), Window, run.as_given)
        with contextlib.suppress(ValueError):
            form = form_of(step.op, args, kwargs)
            return form.call() if form else None
        return None

    def remembered(self, key: Any, make: Callable[[], list[torch.Tensor]]) -> list[torch.Tensor]:
        made: list[torch.Tensor] = self._cache.get(key) or make()
        size = sum(it.numel() for it in made)
        if key not in self._cache and self._cached + size <= CACHED:
            self._cache[key], self._cached = made, self._cached + size
        return made

    def evaluate(
        self, noise: Noise | None, watch: Callable[[str, torch.Tensor], None] | None = None
    ) -> list[Values]:
        default = torch.get_default_dtype()
        # Integers become floats of the default dtype.
        torch.set_default_dtype(torch.float64)
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                return _Run(self, noise, watch).outputs()
        finally:
            torch.set_default_dtype(default)


def _ancestry(targets: list[Window]) -> tuple[list[Step], list[Buffer]]:
    steps: set[Step] = set()
    leaves: dict[Buffer, None] = {}
    left = targets[::-1]
    while left:
        window = left.pop()
        if window.buffer.source is not None:
            leaves[window.buffer] = None
        if window.after and window.after not in steps:
            steps.add(window.after)
            left += window.after.reads[::-1]
    return sorted(steps, key=lambda it: it.number), list(leaves)


class _Run(TorchDispatchMode):
    """One evaluation. As a mode, it gives noise to the steps inside a composite op."""

    def __init__(self, replay: Replay, noise: Noise | None, watch: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.replay, self.noise, self.watch = replay, noise, watch
        self.flat: dict[Buffer, torch.Tensor] = {}
        # The 16-bit dtype of each buffer that a kernel may hold in one, and those that noise has reached.
        self.stored: dict[Buffer, str] = {}
        self.noisy: set[Buffer] = set()
        self.written = {it.buffer for step in replay.steps for it in step.writes}
        # Of the step under way.
        self.narrow: str | None = None
        self.key, self.is_clean = (0, 0), True

    def outputs(self) -> list[Values]:
        steps, targets = self.replay.steps, self.replay.targets
        last_use = {it.buffer: step for step in steps for it in step.reads}
        kept = {it.buffer for it in targets}
        for step in steps:
            self._step(step)
            for buffer in {it.buffer for it in step.reads} - kept:
                if last_use[buffer] is step:
                    del self.flat[buffer]
        results = (self._read(it) for it in targets)
        return [(it.double() if it.is_floating_point() else it).numpy() for it in results]

    def _read(self, window: Window) -> torch.Tensor:
        buffer = window.buffer
        if buffer not in self.flat:
            source, layout = buffer.source, buffer.layout
            assert source is not None and layout is not None
            [flat] = self.replay.remembered(buffer, lambda: [_filled(layout, source)])
            self.flat[buffer] = flat.clone() if buffer in self.written else flat
            if buffer.is_data and dtype_name(source) in NARROW:
                self.stored[buffer] = dtype_name(source)
            if buffer.is_rounded and self.noise:
                self.flat[buffer] = flat.clone()
                self.noise.stored(self.flat[buffer].numpy(), dtype_name(source), always=True)
                self.noisy.add(buffer)
        return _seen(self.flat[buffer], window)

    def as_given(self, window: Window) -> torch.Tensor:
        """What a step reads of a leaf, in the dtype that the leaf came in."""
        assert window.buffer.source is not None
        return self._read(window).to(window.buffer.source.dtype)

    def _operand(self, window: Window) -> torch.Tensor:
        """As a step that runs in 16 bits gets it."""
        x, buffer = self._read(window), window.buffer
        is_held = buffer in self.stored or (
            buffer.source is not None
            and not window.after
            and dtype_name(buffer.source) == self.narrow
        )
        self.is_clean &= buffer not in self.noisy
        if not (self.noise and self.narrow and _is_wide(x)) or is_held:
            return x
        x, self.is_clean = x.clone(), False
        if x.numel() == 1 and buffer not in self.noisy and not x.is_complex():
            # It rounds one way only. As noise, that would excuse a factor several times as large.
            return x.fill_(self.noise.constant(x.item(), self.narrow))
        self.noise.stored(x.numpy(), self.narrow)
        return x

    def _step(self, step: Step) -> None:
        if step.problem:
            raise NoTruthError(step.problem)
        for window in step.reads:
            self._read(window)
        made = [it for it in step.outputs if it] + step.writes
        is_on_data = any(it.buffer.is_data and _is_real(it.dtype) for it in step.reads)
        dtypes = [dtype_name(it) for it in made] + [self.stored.get(it.buffer) for it in step.reads]
        dtypes += [self.replay.narrow] * is_on_data
        self.narrow = next((it for it in dtypes if it in NARROW), None)
        if not self.replay.narrow and not any(dtype_name(it) in NARROW for it in made):
            self.narrow = None
        self.key, self.is_clean = (step.number, 0), not step.writes

        given = (step.args, step.kwargs)
        operands = {
            it: self._read(it) if it in step.writes else self._operand(it) for it in step.reads
        }
        given = each(each(given, Window, operands.get), torch.dtype, _widened)
        args, kwargs = each(given, torch.device, lambda _: torch.device("cpu"))
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        if name_of(step.op).endswith("softmax") and args[-1] is True:
            # Only a half becomes a float.
            args = (*args[:-1], False)
        result = (self._apply if self.noise else self._exactly)(step.op, args, kwargs)

        results = found(result, torch.Tensor)
        for output, x in zip(step.outputs, results, strict=False):
            if output:
                if x.dtype != _widened(output.dtype) and x.numel():
                    raise NoTruthError(f"{step.op} does not compute in f64")
                is_alias = any(x is it for it in operands.values())
                self.flat[output.buffer] = _filled(output, x.clone() if is_alias else x)
        for window in made:
            self.noisy.add(window.buffer)
            if self.narrow and _is_real(window.dtype):
                self.stored[window.buffer] = self.narrow
        if self.watch and results:
            self.watch(name_of(step.op), results[0])

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (
            func(*args, **kwargs or {}) if func.is_view else self._apply(func, args, kwargs or {})
        )

    def _exactly(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """An op that has no kernel in f64 runs in f32."""
        try:
            return stand_ins().get(op, op)(*args, **kwargs)
        except RuntimeError:
            if op._schema.is_mutable or op in stand_ins() or self.replay.is_wide:
                raise
        given = each(
            (args, kwargs),
            torch.Tensor,
            lambda x: x.float() if _is_wide(x) and not x.is_complex() else x,
        )
        result = op(*given[0], **given[1])
        self.replay.in_f32.add(name_of(op))
        return each(result, torch.Tensor, lambda x: x.to(_widened(x.dtype)))

    def _apply(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """One op with the errors that a correct kernel may give it."""
        noise, name = self.noise, name_of(op)
        assert noise is not None
        if op in composites():
            with self:
                if (result := composites()[op](*args, **kwargs)) is not NotImplemented:
                    return result
        operands = [it for it in found((args, kwargs), torch.Tensor) if _is_wide(it)]
        writes = found(written_by(op, args, kwargs), torch.Tensor)
        kind = kind_of(name)
        if name in ("index_put", "index_put_impl") and True in found(args[3:4], bool):
            kind = Kind.SUM
        elif kind is Kind.OPAQUE and torch.Tag.pointwise in op.tags:
            kind = Kind.ABSOLUTE
        elif name == "pow" and found(args[1:], int | float) in ([2], [3]):  # type: ignore[arg-type]
            kind = Kind.ARITHMETIC
        is_clean, self.is_clean = self.is_clean, False
        self.key = (self.key[0], self.key[1] + 1)
        if kind in SUMS and operands:
            return self._sum(op, args, kwargs, kind, is_clean and not writes)

        def changed(x: torch.Tensor) -> torch.Tensor:
            if not _is_wide(x) or any(x is it for it in writes):
                return x
            if name in PICKS:
                return torch.as_tensor(noise.untied(x.numpy()))
            # The result of a backward stable algorithm is exact for inputs that are a rounding off.
            x = x.clone()
            noise.stored(x.numpy(), self.narrow or "float32", always=True)
            return x

        if name in TAKES_CONSTANTS and (narrow := self.narrow):
            args = each(args, float, lambda it: noise.constant(it, narrow))
        if kind is Kind.OPAQUE or (
            name in PICKS and len(op._schema.returns) + name.count("arg") > 1
        ):
            args = each(args, torch.Tensor, changed)
        result = self._exactly(op, args, kwargs)
        for x in filter(_is_wide, found(result, torch.Tensor)):
            terms = max((it.numel() for it in operands), default=1) / max(x.numel(), 1)
            if kind is not Kind.EXACT and 0 not in x.stride():
                noise.step(x.numpy(), kind, self.narrow, terms)
        return result

    def _sum(self, op: Any, args: Any, kwargs: dict[str, Any], kind: Kind, is_clean: bool) -> Any:
        assert self.noise is not None

        def of_squares() -> list[torch.Tensor]:
            squared = each(
                (args, kwargs), torch.Tensor, lambda x: x * x.conj() if _is_wide(x) else x.clone()
            )
            return found(op(*squared[0], **squared[1]), torch.Tensor)

        tensors = found(args, torch.Tensor)
        # A rounding may send a token to another expert.
        shapes = tuple(it.shape for it in tensors)
        squares = self.replay.remembered(("squares", self.key, shapes), of_squares)
        if is_clean and len(op._schema.returns) == 1:
            result = self.replay.remembered(("sum", self.key), lambda: [op(*args, **kwargs)])[
                0
            ].clone()
        else:
            result = op(*args, **kwargs)
        operands = [it.numpy(force=True) for it in tensors if _is_wide(it)]
        for x, square in zip(found(result, torch.Tensor), squares, strict=True):
            if _is_wide(x) and x.numel():
                terms = _terms(name_of(op), tensors, x)
                self.noise.summed(x.numpy(), square.numpy(), kind, self.narrow, terms, operands)
        return result


def _terms(name: str, operands: list[torch.Tensor], result: torch.Tensor) -> float:
    """About how many terms each element of a sum has."""
    first = operands[0]
    if name == "convolution":
        return operands[1][0].numel()
    if name == "convolution_backward":
        return max(first.numel() / first.shape[1], operands[2].numel() / operands[2].shape[1])
    if name == "cumsum":
        return max(first.shape, default=1)
    if kind_of(name) is Kind.DOT:
        return max(first.shape[-1], 1)
    return max(1, max(it.numel() for it in operands) / result.numel())
