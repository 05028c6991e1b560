"""`bisect`."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch

from . import _events
from ._culprit import culprit
from ._events import Event, Slot, modules_of, suited
from ._judge import NoTruthError
from ._lockstep import MASKED, Judged, Lockstep, Port, is_alike
from ._model_report import Fault, Layer, ModelReport
from ._report import OUTCOMES
from ._torch_port import TorchPort

Call = tuple[str, int]
Names = Mapping[str, str | None] | Callable[[str], str | None]

# They leave no trace in an export, and nothing to judge.
IDLE = (torch.nn.Identity, torch.nn.modules.dropout._DropoutNd)
NORMS = torch.nn.modules.batchnorm._BatchNorm
PRODUCTS = (torch.nn.modules.conv._ConvNd, torch.nn.Linear)


def bisect(
    reference_model: torch.nn.Module, ported_model: Any, inputs: Any, *, names: Names | None = None
) -> ModelReport:
    """Find the first module of a port, and the op in it, that is wrong on the inputs that it really got.

    `ported_model` is a module in any dtype and on any device, compiled or not; or an ONNX file, or an
    ONNX Runtime session. `inputs` is a tuple of arguments, or a dict of keywords. Each model gets a copy
    on its own device, with the floats in its own dtype.

    `names` maps the reference's module names to the port's, as a function or as a dict. A dict's key stands
    for all below it too, `*` for any one part of a name, and None leaves a module unpaired.
    """
    if not isinstance(reference_model, torch.nn.Module):
        raise TypeError(
            f"reference_model must be a torch.nn.Module, not {type(reference_model).__name__}"
        )
    inputs = (inputs,) if isinstance(inputs, torch.Tensor) else inputs
    if not isinstance(inputs, tuple | list | Mapping):
        raise TypeError(
            f"inputs must be a tuple of arguments or a dict, not {type(inputs).__name__}"
        )
    inputs = dict(inputs) if isinstance(inputs, Mapping) else tuple(inputs)
    reference = _Reference(reference_model, inputs)
    port, unpaired = reference.port(ported_model, names)
    report = reference.bisect(port, unpaired)
    if report.agrees and (shipped := port.as_shipped()):
        whole = reference.bisect(shipped, {})
        how = "Compiled or fused, the port gives other bits, and its inner modules cannot be seen."
        if whole.agrees:
            report.notes.append(
                f"{how} Its result is then as right as that of a whole model can be told to be."
            )
        else:
            report = whole
            report.notes.append(f"{how} Run module by module, it is right.")
    report._announce()
    return report


class _Reference:
    def __init__(self, model: torch.nn.Module, inputs: Any) -> None:
        self.model, self.inputs, self.modules = model, inputs, modules_of(model)
        # Each call with those around it, and each batch norm's with that of the product that it directly follows.
        self.stacks: dict[Call, list[Call]] = {}
        self.folds: dict[Call, Call] = {}
        self.named_inputs: dict[str, torch.Tensor] = {}
        latest: list[Any] = [None, None]

        def listen(event: Event, slots: list[Slot], stack: list[Event]) -> None:
            call, module = (event.module, event.call), self.modules.get(event.module)
            if event.is_output:
                latest[:] = (
                    [call, slots[0].tensor]
                    if isinstance(module, PRODUCTS) and slots
                    else [None, None]
                )
                return
            self.stacks[call] = [(it.module, it.call) for it in stack]
            if not event.module:
                self.named_inputs = {it.name: it.tensor.clone() for it in slots}
            elif isinstance(module, NORMS) and slots and slots[0].tensor is latest[1]:
                self.folds[call] = latest[0]

        self._run(self.modules, listen)
        self.calls = Counter(name for name, _ in self.stacks)

    def _run(self, modules: dict[str, Any], listen: _events.Listener) -> None:
        with torch.compiler.set_stance("force_eager"):
            _events.run(self.model, suited(self.inputs, self.model), modules, listen)

    def port(self, model: Any, names: Names | None) -> tuple[Port, dict[str, str]]:
        """With the port's own modules that the reference lacks."""
        if isinstance(model, str | bytes | os.PathLike) or type(model).__module__.startswith(
            "onnx"
        ):
            from ._onnx_port import OnnxPort

            rename = _renaming(names, self.modules)
            return OnnxPort(model, self.named_inputs, self.stacks, self.folds, rename), {}
        if not callable(model):
            raise TypeError(
                f"ported_model must be a module or an ONNX file, not {type(model).__name__}"
            )
        rename, theirs = _renaming(names, self.modules), modules_of(model)
        paired = {new: name for name in self.modules if (new := rename(name)) in theirs}
        extra = [name for name, it in theirs.items() if name not in paired and _works(it)]
        return TorchPort(model, self.inputs, paired, is_eager=True), dict.fromkeys(
            extra, "only in the port"
        )

    def bisect(self, port: Port, unpaired: dict[str, str]) -> ModelReport:
        paired = {
            name: it
            for name, it in self.modules.items()
            if port.calls[name] == self.calls[name] > 0
        }
        for name, module in self.modules.items():
            if name not in paired and self.calls[name] + port.calls[name] and _works(module):
                unpaired[name] = (
                    "called another number of times in the port"
                    if port.calls[name]
                    else "not seen in the port"
                )
        layers: dict[Call, Layer] = {}

        def carry(event: Event, slots: list[Slot], _: list[Event]) -> None:
            if event.is_output:
                layer = layers[event.module, event.call] = Layer(event.module)
                theirs = port.tensors(event, slots[:1]).get(slots[0].name) if slots else None
                if theirs is not None and is_alike(slots[0].tensor, theirs):
                    layer.carried = _relative_error(theirs, slots[0].tensor)

        self._run(paired, carry)
        lockstep = Lockstep(self.model, port, paired)
        lockstep.run(self.inputs)
        folded: dict[Call, Call] = getattr(port, "folded", {})
        worst: dict[str, Judged] = {}
        for judged in [*lockstep.wrong, *lockstep.judged]:
            call = (judged.blamed.module, judged.blamed.call)
            layer = layers.setdefault(call, Layer(call[0]))
            layer.own = max(layer.own, judged.error)
            layer.agrees &= judged.cell.agrees
            name = folded.get(call, call)[0]
            if name not in worst or _badness(judged) > _badness(worst[name]):
                worst[name] = judged
        faults = [
            Fault(
                module,
                it.cell.call.op if it.cell.call else None,
                it.cell.name,
                it.cell.checked.cause,
            )
            for module, it in worst.items()
            if not it.cell.agrees
        ]
        if lockstep.evidence:
            first = lockstep.wrong[0]
            with contextlib.suppress(NoTruthError, RuntimeError):
                op = culprit(port.nodes(first.blamed, first.event), *lockstep.evidence)
                faults[0] = replace(faults[0], op=op or faults[0].op)
        unpaired |= {
            norm: "folded into the product before it" for norm, _ in folded
        } | lockstep.unpaired
        cells = [
            replace(it.cell, name=module or "the model itself") for module, it in worst.items()
        ]
        return ModelReport(
            cells, faults, list(layers.values()), unpaired, list(dict.fromkeys(lockstep.notes))
        )


def _works(module: torch.nn.Module) -> bool:
    return not isinstance(module, (*IDLE, torch.nn.ModuleList, torch.nn.ModuleDict))


def _badness(judged: Judged) -> int:
    """Of several wrong tensors, the first stays."""
    return OUTCOMES.index(judged.cell.checked.outcome) if judged.cell.agrees else len(OUTCOMES)


def _relative_error(x: torch.Tensor, reference: torch.Tensor) -> float:
    x, reference = (
        it.cpu().to(torch.promote_types(it.dtype, torch.float32)) for it in (x, reference)
    )
    is_kept = (reference.real > MASKED) | (x.real > MASKED)
    gap, size = (float(torch.where(is_kept, it, 0).norm()) for it in (x - reference, reference))
    return gap / size if size else gap


def _renaming(names: Any, modules: Mapping[str, Any]) -> Callable[[str], str | None]:
    if names is None or callable(names):
        return names or (lambda name: name)
    if not isinstance(names, Mapping) or not all(
        isinstance(k, str) and isinstance(v, str | None) for k, v in names.items()
    ):
        raise TypeError("names must be a function, or a dict from module names to module names")
    rules = []
    for old in sorted(names, key=len, reverse=True):
        pattern = re.compile(
            re.escape(old).replace(r"\*", "([^.]+)") + (r"(?=\.|$)" if old else "")
        )
        if not any(map(pattern.match, modules)):
            raise ValueError(f"names has {old!r}, and reference_model has no such module")
        if (names[old] or "").count("*") > pattern.groups:
            raise ValueError(f"names maps {old!r} to a name with more stars")
        rules.append((pattern, names[old]))

    def rename(name: str) -> str | None:
        for pattern, new in rules:
            if match := pattern.match(name):
                if new is None:
                    return None
                for part in match.groups():
                    new = new.replace("*", part, 1)
                return ".".join(filter(None, (new, name[match.end() :].lstrip("."))))
        return name

    return rename
