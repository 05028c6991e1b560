"""A ported model in PyTorch: what each of its modules got and gave."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from . import _events
from ._arrays import arrays_in
from ._culprit import Node
from ._events import Event, Slot, is_within, modules_of, plain_name, suited, weights_of
from ._spill import Spill


class TorchPort:
    """`names` gives the reference's name for each of the port's modules that is to be watched."""

    def __init__(self, model: Any, inputs: Any, names: Mapping[str, str], is_eager: bool) -> None:
        self.model, self.inputs, self.is_eager = model, inputs, is_eager
        self.names = {**names, "": ""}
        self.calls: Counter[str] = Counter()
        self._spill = Spill()
        self._seen: dict[Event, dict[Any, Callable[[], torch.Tensor]]] = {}
        self._run(self._keep)

    def _run(self, listen: _events.Listener) -> None:
        modules = {
            self.names[it]: module
            for it, module in modules_of(self.model).items()
            if it in self.names
        }
        with (
            torch.compiler.set_stance("force_eager") if self.is_eager else contextlib.nullcontext()
        ):
            _events.run(self.model, suited(self.inputs, self.model), modules, listen)

    def _keep(self, event: Event, slots: list[Slot], _: list[Event]) -> None:
        self.calls[event.module] += event.is_output
        kept = [
            (slot, self._kept(slot.tensor)) for slot in slots if slot.tensor.layout == torch.strided
        ]
        self._seen[event] = {key: get for slot, get in kept for key in slot.keys}

    def _kept(self, x: torch.Tensor) -> Callable[[], torch.Tensor]:
        x = x.dequantize() if x.is_quantized else x.detach()
        dense = x.cpu().resolve_conj().resolve_neg().contiguous()
        dtype, shape = dense.dtype, dense.shape
        if not dense.numel():
            return lambda: torch.empty(shape, dtype=dtype)
        get = self._spill.keep(dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy())
        return lambda: torch.from_numpy(np.array(get())).view(dtype).view(shape)

    def tensors(self, event: Event, slots: list[Slot]) -> dict[str, torch.Tensor]:
        seen = self._seen.get(event, {})
        keys = {slot.name: next((it for it in slot.keys if it in seen), None) for slot in slots}
        return {name: seen[key]() for name, key in keys.items() if key is not None}

    def weights(self) -> dict[str, torch.Tensor]:
        """By the reference's names."""
        parts = ((*name.rpartition("."), it) for name, it in weights_of(self.model).items())
        return {f"{self.names.get(module, module)}{dot}{own}": it for module, dot, own, it in parts}

    def same_outputs(self, other: TorchPort) -> bool:
        ours, theirs = (it._seen[Event("", 0, True)] for it in (self, other))
        return ours.keys() == theirs.keys() and all(
            torch.equal(get(), theirs[key]()) for key, get in ours.items()
        )

    def as_shipped(self) -> TorchPort | None:
        """The same port with its compiled parts and fused paths, which hooks undo, if that gives other bits."""
        named = self.model.named_modules() if isinstance(self.model, torch.nn.Module) else []
        wrapper = getattr(sys.modules.get("torch._dynamo"), "OptimizedModule", ())
        compiled = {
            name: it for name, it in named if isinstance(it, wrapper) or it._compiled_call_impl
        }
        inner = [plain_name(name) for name in compiled]
        edges = [plain_name(name) for name, it in compiled.items() if isinstance(it, wrapper)]
        names = {
            it: name
            for it, name in self.names.items()
            if inner and (it in edges or not is_within(it, inner))
        }
        shipped = TorchPort(self.model, self.inputs, names, is_eager=False)
        return None if shipped.same_outputs(self) else shipped

    def nodes(self, blamed: Event, until: Event) -> list[Node]:
        """The functions that one call of a module runs by itself, up to an event."""
        graph = _Graph()

        def listen(event: Event, _: list[Slot], stack: list[Event]) -> None:
            graph.is_on = (stack[-1:] if event.is_output else [event]) == [
                blamed._replace(is_output=False)
            ]
            if event == until:
                raise _DoneError

        if self.is_eager:
            with contextlib.suppress(_DoneError), graph:
                self._run(listen)
        return graph.nodes


class _DoneError(Exception):
    pass


class _Graph(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_on = False
        self.nodes: list[Node] = []
        self.makers = WeakIdKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if self.is_on:
            makers = [self.makers[it] for _, it in arrays_in((args, kwargs)) if it in self.makers]
            name = str(getattr(func, "__name__", func)).strip("_")
            for _, x in arrays_in(args[0] if name == "setitem" else result):
                if isinstance(x, torch.Tensor) and x.is_floating_point():
                    self.makers[x] = Node(name, makers, x.detach().to("cpu", copy=True))
                    self.nodes.append(self.makers[x])
        return result
