"""A record of the ATen ops that PyTorch runs, by the memory that each reads and writes.

Views are no steps. A tensor is a window on a buffer, so writes through a view need no more care.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes


@dataclass(eq=False)
class Buffer:
    """A stretch of one storage, in bytes."""

    start: int
    end: int
    dtype: torch.dtype
    # If no step made it: its values, and where they lie in it.
    source: torch.Tensor | None = None
    layout: Window | None = None
    # Whether it is data, which a kernel may hold in 16 bits. Weights and tables are not.
    is_data: bool = False
    # Whether the kernel may have had it with more digits than `source` has.
    is_rounded: bool = False


@dataclass(frozen=True, eq=False)
class Window:
    """A tensor, as it was after one step."""

    buffer: Buffer
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conj: bool
    is_neg: bool
    after: Step | None


@dataclass(eq=False)
class Step:
    number: int
    op: Any
    # With a window for each tensor.
    args: Any
    kwargs: dict[str, Any]
    reads: list[Window]
    writes: list[Window]
    outputs: list[Window | None] = field(default_factory=list)
    # Why it cannot be replayed.
    problem: str | None = None


def each(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """An op's arguments, with those of one type changed."""
    if isinstance(tree, kind):
        return change(tree)
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(each(it, kind, change) for it in tree)
    if type(tree) is dict:
        return {name: each(it, kind, change) for name, it in tree.items()}
    return tree


def found(tree: Any, kind: type) -> list[Any]:
    items: list[Any] = []
    each(tree, kind, items.append)
    return items


def written_by(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    given = dict(zip((it.name for it in op._schema.arguments), args, strict=False)) | kwargs
    is_written = (it for it in op._schema.arguments if it.alias_info and it.alias_info.is_write)
    return [given.get(it.name) for it in is_written]


def is_dense(x: torch.Tensor) -> bool:
    return x.layout == torch.strided and not x.is_nested


def span(x: torch.Tensor) -> int:
    """How many elements lie from a tensor's first to its last."""
    return (
        1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
        if x.numel()
        else 0
    )


def _extent(x: torch.Tensor) -> tuple[int, int]:
    start = int(x.storage_offset()) * x.element_size()
    return start, start + span(x) * x.element_size()


def _window(x: torch.Tensor, buffer: Buffer, after: Step | None = None) -> Window:
    offset = (_extent(x)[0] - buffer.start) // x.element_size()
    return Window(
        buffer, x.dtype, tuple(x.shape), x.stride(), offset, x.is_conj(), x.is_neg(), after
    )


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # The buffers of each storage, with the step that wrote to each last. Nothing refers to itself, so
        # a step is freed with the last tensor that depends on it.
        self._buffers = weakref.WeakKeyDictionary[Any, dict[Buffer, Step | None]]()
        self._numbers = itertools.count()
        self.is_random = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Attention and compiled functions are run step by step, so that each step can be replayed."""
        with torch.compiler.set_stance("force_eager"), sdpa_kernel(SDPBackend.MATH), self:
            yield

    @staticmethod
    def paused() -> contextlib.AbstractContextManager[Any]:
        return _disable_current_modes()

    def window(self, x: torch.Tensor) -> Window:
        """Memory that no step made is a leaf, with the values that it has now."""
        start, end = _extent(x)
        known = self._buffers.setdefault(x.untyped_storage(), {})
        buffer = next((it for it in reversed(known) if it.start <= start and end <= it.end), None)
        buffer = buffer or self.leaf(x, x.detach(), is_data=False)
        return _window(x, buffer, known[buffer])

    def leaf(self, x: torch.Tensor, source: torch.Tensor, is_data: bool) -> Buffer:
        """From now on a replay takes `source` for `x`, whatever made it."""
        layout = _window(x, Buffer(*_extent(x), x.dtype))
        buffer = Buffer(*_extent(x), x.dtype, source, layout, is_data)
        known = self._buffers.setdefault(x.untyped_storage(), {})
        for covered in [it for it in known if buffer.start <= it.start and it.end <= buffer.end]:
            del known[covered]
        known[buffer] = None
        return buffer

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and not func.is_view:
            # Autograd is what takes composite ops apart, and this mode skips it.
            with self:
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        tensors = found((args, kwargs), torch.Tensor)
        if any(
            type(it) not in (torch.Tensor, torch.nn.Parameter) or not is_dense(it) for it in tensors
        ):
            result = func(*args, **kwargs)
            step = Step(
                next(self._numbers),
                func,
                (),
                {},
                [],
                [],
                problem=f"{func} takes a sparse, nested or wrapped tensor",
            )
            return self._made(step, [], result)
        windows: tuple[Any, Any] = each((args, kwargs), torch.Tensor, self.window)
        is_reshaping = torch.Tag.inplace_view in func.tags
        writes = [] if is_reshaping else found(written_by(func, *windows), Window)
        for window in writes:
            if window.buffer.source is not None and window.after is None:
                window.buffer.source = window.buffer.source.clone()
        result = func(*args, **kwargs)
        step = Step(next(self._numbers), func, *windows, found(windows, Window), writes)
        if torch.Tag.nondeterministic_seeded in func.tags:
            # A function that seeds itself has a truth, with these very draws.
            self.is_random = True
            for drawn in found(result, torch.Tensor):
                self.leaf(drawn, drawn.clone(), is_data=False)
            return result
        for x, window in zip(
            found(written_by(func, args, kwargs), torch.Tensor), writes, strict=False
        ):
            self._buffers[x.untyped_storage()][window.buffer] = step
        return self._made(step, tensors, result)

    def _made(self, step: Step, operands: list[torch.Tensor], result: Any) -> Any:
        old = {id(it.untyped_storage()) for it in operands}
        for x in found(result, torch.Tensor):
            if not is_dense(x) or id(storage := x.untyped_storage()) in old:
                step.outputs.append(None)
                continue
            buffer = Buffer(0, storage.nbytes(), x.dtype)
            self._buffers[storage] = {buffer: step}
            step.outputs.append(_window(x, buffer))
        return result
