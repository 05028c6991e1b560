"""The reference model, run on the port's own tensors.

At each event that the port has too, the reference's tensors are judged against the port's and then replaced
by them. So each stretch between two events starts from what the port really had, and carries no error in.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from . import _events
from ._arrays import NARROW, dtype_name, place_of, tensor_of
from ._core import Checked, check
from ._culprit import Node
from ._events import Event, Slot, suited, weights_of
from ._judge import (
    STAGES,
    WIDELY_BOUNDED,
    Ensemble,
    NoTruthError,
    by_catalogue,
    narrowest,
    without_truth,
)
from ._noise import Kind, kind_of
from ._replay import Replay, name_of
from ._report import Cell, Session
from ._tape import Buffer, Tape, Window, span

# How many wrong tensors get the full ensemble and the catalogue's diagnosis.
DIAGNOSED = 3

# Masks use whatever low value their dtype has.
MASKED = -1e4


class Port(Protocol):
    # How often each module is called, by the reference's names.
    calls: Counter[str]

    def tensors(self, event: Event, slots: list[Slot]) -> dict[str, torch.Tensor]: ...
    def weights(self) -> dict[str, torch.Tensor]: ...
    def as_shipped(self) -> Port | None: ...
    def nodes(self, blamed: Event, until: Event) -> list[Node]: ...


@dataclass
class Judged:
    """One tensor of the port."""

    # The call that made it, and the event at which it was seen.
    blamed: Event
    event: Event
    cell: Cell
    error: float


def is_alike(x: torch.Tensor, ported: torch.Tensor) -> bool:
    kinds = ((it.is_floating_point(), it.is_complex()) for it in (x, ported))
    return x.shape == ported.shape and len(set(kinds)) == 1 and x.layout == torch.strided


class Lockstep:
    def __init__(self, reference: Any, port: Port, modules: dict[str, Any]) -> None:
        self.reference, self.port, self.modules = reference, port, modules
        self.tape = Tape()
        self.judged: list[Judged] = []
        self.wrong: list[Judged] = []
        # Of the first wrong tensor: the port's, and the reference's steps to it.
        self.evidence: tuple[torch.Tensor, Replay] | None = None
        self.unpaired: dict[str, str] = {}
        self.notes: list[str] = []
        self._other_weights: dict[Buffer, str] = {}
        self._narrowed: dict[Buffer, str] = {}
        # The inputs of each call under way that the port may have cast down for that call alone.
        self._cast: dict[Event, list[torch.Tensor]] = {}

    def run(self, inputs: Any) -> None:
        self._share_weights()
        inputs = suited(inputs, self.reference)
        with self.tape.recording():
            _events.run(self.reference, inputs, self.modules, self._event)

    def _share_weights(self) -> None:
        """A weight that was only cast is no fault, so truth has the port's."""
        ported, buffers = self.port.weights(), dict(self.reference.named_buffers())
        for name, ours in weights_of(self.reference).items():
            theirs = ported.get(name)
            if theirs is None or not is_alike(ours, theirs) or theirs.is_quantized or ours.is_meta:
                continue
            here = theirs.to(ours.device)
            narrower = min(ours.dtype, theirs.dtype, key=lambda it: it.itemsize)
            if ours.dtype.itemsize == theirs.dtype.itemsize or narrower.itemsize == 1:
                narrower = theirs.dtype if theirs.dtype.itemsize > 1 else ours.dtype
            if not torch.equal(ours.to(narrower), here.to(narrower)):
                self._other_weights[self.tape.leaf(ours, ours, is_data=False)] = name
            elif ours.dtype != theirs.dtype:
                leaf = self.tape.leaf(ours, theirs, is_data=False)
                self._narrowed |= {leaf: name} if name in buffers else {}

    def _event(
        self, event: Event, slots: list[Slot], stack: list[Event]
    ) -> dict[str, torch.Tensor]:
        with self.tape.paused():
            blamed = event if event.is_output or not stack else stack[-1]
            ported, others = self.port.tensors(event, slots), {}
            for slot in slots:
                x, theirs = slot.tensor, ported.get(slot.name)
                others[slot.name] = x
                if theirs is None or not is_alike(x, theirs):
                    self._lacks(event, slot, theirs)
                elif x.numel():
                    is_right = (not event.module and not event.is_output) or self._judge(
                        blamed, event, slot, theirs
                    )
                    if event.module and not event.is_output and self._may_be_cast(x, theirs):
                        self._cast.setdefault(event._replace(is_output=True), []).append(x)
                    others[slot.name] = self._replaced(x, theirs, in_place=is_right)
            for window in map(self.tape.window, self._cast.pop(event, [])):
                source = window.buffer.source
                window.buffer.is_rounded = source is not None and dtype_name(source) in NARROW
            return others

    def _may_be_cast(self, x: torch.Tensor, theirs: torch.Tensor) -> bool:
        """`norm(residual.to(dtype))` makes no copy in an f32 reference, and the port's residual keeps its digits."""
        is_narrower = dtype_name(theirs) in NARROW and x.dtype != theirs.dtype
        return is_narrower and (
            self.tape.window(x).buffer.is_rounded or not torch.equal(x.cpu(), theirs.to(x.dtype))
        )

    def _lacks(self, event: Event, slot: Slot, theirs: torch.Tensor | None) -> None:
        if not event.is_output:
            return
        x = slot.tensor
        found = "none" if theirs is None else f"{dtype_name(theirs)} {list(theirs.shape)}"
        problem = f"its {slot.name} is {dtype_name(x)} {list(x.shape)}, and the port has {found}"
        if not event.module and (theirs is not None or "first" in slot.keys):
            cell = Cell(slot.name, Checked.error(f"The models differ: {problem}."))
            self._add(Judged(event, event, cell, np.inf))
        elif not event.module or theirs is not None:
            self.unpaired[event.module] = problem

    def _add(self, judged: Judged) -> None:
        self.judged.append(judged)
        self.wrong += [judged] * (not judged.cell.agrees)

    def _replaced(self, x: torch.Tensor, theirs: torch.Tensor, in_place: bool) -> torch.Tensor:
        """In place, whoever else holds the tensor gets the port's values too, as a residual path should."""
        buffer = self.tape.window(x).buffer
        is_whole = x.numel() == span(x) == (buffer.end - buffer.start) // x.element_size()
        if not (in_place and is_whole and (buffer.source is None or buffer.is_data)):
            x = torch.empty_like(x)
        self.tape.leaf(x.copy_(theirs), theirs, is_data=True)
        return x

    def _judge(self, blamed: Event, event: Event, slot: Slot, theirs: torch.Tensor) -> bool:
        x, window = slot.tensor.cpu(), self.tape.window(slot.tensor)
        theirs = theirs if x.is_floating_point() or x.is_complex() else theirs.to(x.dtype)
        is_same = torch.equal(x.to(theirs.dtype), theirs)
        if is_same and not window.after and not event.is_output:
            return True
        name = slot.name if event.is_output else f"{slot.name} of {event.module}"
        if is_same:
            checked = check(
                tensor_of(x.to(theirs.dtype)),
                tensor_of(theirs),
                hashed=Session.hashed,
                diagnosed=False,
            )
            cell = Cell(name, checked, passes=True)
        else:
            cell = self._against_truth(name, window, x, theirs)
        cell.place = place_of(theirs)
        self._add(Judged(blamed, event, cell, cell.checked.relative_error))
        return cell.agrees

    def _against_truth(
        self, name: str, window: Window, x: torch.Tensor, theirs: torch.Tensor
    ) -> Cell:
        replay = Replay([window])
        data = [dtype_name(it.source) for it in replay.leaves if it.is_data]
        replay.narrow = narrowest([dtype_name(theirs), *data])
        if self.tape.is_random:
            raise ValueError("reference_model draws random numbers. Call its eval() first")
        is_masked = (
            (theirs.float() <= MASKED) & (x.float() <= MASKED) if x.is_floating_point() else None
        )
        if is_masked is not None and is_masked.any() and not _has_lowest(x, theirs):
            is_masked = None
        x = x if is_masked is None else torch.where(is_masked, theirs.to(x.dtype), x)
        candidate, real = tensor_of(theirs), tensor_of(x.to(theirs.dtype))
        cell = Cell(name, Checked.error("It was not compared."))
        try:
            ensemble = Ensemble(replay)
            if is_masked is not None and is_masked.any():
                ensemble.settle(0, is_masked.numpy(), theirs.double().numpy())
            self._by_ensemble(
                cell, ensemble, replay, real if x.dtype == theirs.dtype else None, candidate
            )
            if not cell.agrees and not ensemble.accounts_for(0, real):
                alone = without_truth(
                    real, candidate, "the reference's steps do not give its result"
                )
                cell.checked = alone if alone.agrees else cell.checked
            self._note_narrowed(replay, ensemble, real, candidate.dtype)
        except NoTruthError as why:
            cell.checked = without_truth(
                real, candidate, f"the reference cannot be replayed: {why}"
            )
        if not cell.agrees:
            for weight in filter(None, map(self._other_weights.get, replay.leaves)):
                cell.checked.note(f"The port's {weight} has other values than the reference's.")
            if not self.wrong:
                self.evidence = theirs, replay
                cell.tensors = {"reference": real, "candidate": candidate}
        return cell

    def _by_ensemble(
        self, cell: Cell, ensemble: Ensemble, replay: Replay, real: Any, candidate: Any
    ) -> None:
        # In another dtype the reference's own result is no evaluation at the port's precision.
        reference = real or tensor_of(ensemble.truth[0])
        is_early = len(self.wrong) < DIAGNOSED
        stages = STAGES if is_early else STAGES[:-1]
        cell.checked = ensemble.check(
            0, reference, candidate, stages=stages, diagnoses_a_pass=False
        )
        # A look-alike formula can hide among 16-bit roundings, and replay by the catalogue still proves it.
        is_subtle = (
            candidate.dtype in NARROW
            and (cell.checked.diverged_count or 0) > 0.002 * ensemble.truth[0].size
            and not any(it.is_rounded for it in replay.leaves)
            and not any(
                kind_of(name_of(it.op)) is Kind.DOT or "addmm" in name_of(it.op)
                for it in replay.steps
            )
        )
        if (
            is_early
            and (is_subtle or not cell.agrees)
            and (call := replay.call() or ensemble.recognise(0))
        ):
            listed = by_catalogue(call, reference, candidate)
            is_excused = listed and listed.agrees and call.domain in WIDELY_BOUNDED
            if listed and not is_excused and not listed.has("oracle_outside_bound"):
                cell.call, cell.checked = call, listed

    def _note_narrowed(self, replay: Replay, ensemble: Ensemble, real: Any, dtype: str) -> None:
        names = list(filter(None, map(self._narrowed.get, replay.leaves)))
        if names and dtype in NARROW and not ensemble.accounts_for(0, real):
            self.notes.append(
                f"The port holds {', '.join(names)} in 16 bits, which moves its module's result by far more than"
                " one rounding. Truth has the port's values. Casting a model casts its buffers too."
            )


def _has_lowest(*tensors: torch.Tensor) -> bool:
    return any(float(it.nan_to_num().min()) <= torch.finfo(it.dtype).min / 2 for it in tensors)
