"""A kernel and its reference function, on one set of inputs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._arrays import (
    FLOATS,
    arrays_in,
    dtype_name,
    is_float,
    is_torch,
    mapped,
    place_of,
    tensor_of,
    values_of,
)
from ._core import Call, Checked, Tensor, check
from ._function import Function, copied
from ._judge import Ensemble, NoTruthError, judge, narrowest, without_truth
from ._report import Cell, Session


def same(a: Tensor, b: Tensor) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.to_bytes() == b.to_bytes()


class Run:
    """The results of one call, and the inputs that it changed. A later call may write to the same memory."""

    def __init__(self, function: Function, inputs: Any, given: Any = None) -> None:
        given = copied(inputs) if given is None else given
        results = function.run(given)
        self.places = {name: place_of(it) for name, it in results.items()}
        self.tensors = {name: tensor_of(copied(it), name) for name, it in results.items()}
        self.inputs = {name: tensor_of(it, name) for name, it in arrays_in(given, "inputs")}
        before = dict(arrays_in(inputs, "inputs"))
        self.changed = [
            name for name, it in self.inputs.items() if not same(it, tensor_of(before[name]))
        ]

    def get(self, name: str) -> Tensor | None:
        return self.tensors.get(name) or self.inputs.get(name)


class Case:
    """What the reference function says of some inputs. Any run of the kernel on them can be held to it."""

    def __init__(
        self, reference: Function, inputs: Any, recognise: bool, stock: Run | None = None
    ) -> None:
        self.reference, self.inputs, self.recognises = reference, inputs, recognise
        self.stock = stock or Run(reference, inputs)
        # An input that the reference writes to is one of its results.
        self.expected = self.stock.tensors | {
            name: self.stock.inputs[name] for name in self.stock.changed
        }
        self.names = [name for name, it in self.expected.items() if 0 not in it.shape]
        self.ensemble: Ensemble | None = None
        self.calls: dict[str, Call] = {}
        self.why_no_truth: str | None = None

    def is_random(self) -> bool:
        again = Run(self.reference, self.inputs)
        pairs = ((self.expected[name], again.get(name)) for name in self.names)
        return any(
            b is None
            or a.shape != b.shape
            or not (same(a, b) or check(a, b, tolerance="rms:0.05", diagnosed=False).agrees)
            for a, b in pairs
        )

    def _evaluate(self, ours: Run) -> None:
        dtypes = [it.dtype for it in (*ours.tensors.values(), *self.expected.values())]
        try:
            evaluator = self.reference.evaluator(self.inputs, self.names, narrowest(dtypes))
            self.ensemble = Ensemble(evaluator)
        except NoTruthError as why:
            self.why_no_truth = str(why)
            return
        for at, name in enumerate(self.names if self.recognises else []):
            if name not in self.calls and (call := self.ensemble.recognise(at)):
                self.calls[name] = call
                if (
                    len(call.outputs) == 2 == len(self.names)
                    and not at
                    and self.expected[self.names[1]].dtype not in FLOATS
                ):
                    self.calls[self.names[1]] = call.for_output(call.outputs[1])

    def cells(self, ours: Run, again: Run | None = None, is_special: bool = False) -> list[Cell]:
        if not (self.ensemble or self.why_no_truth):
            self._evaluate(ours)
        cells = []
        for name, expected in self.expected.items():
            candidate = ours.get(name)
            if problem := self._mismatch(name, candidate, expected):
                cells.append(Cell(name, Checked.error(problem)))
            elif candidate and name in self.names:
                rerun = again.get(name) if again else None
                if rerun and (rerun.dtype, rerun.shape) != (candidate.dtype, candidate.shape):
                    cells.append(
                        Cell(name, Checked.error("A second run gave another dtype or shape."))
                    )
                    continue
                candidate = _lost_alike(candidate, expected) if is_special else candidate
                cells.append(
                    self._cell(name, candidate, rerun, ours.places.get(name, ("cpu", "cpu")))
                )
        extra = [
            name for name in ours.tensors if name not in self.expected and name.startswith("output")
        ]
        cells += [Cell(name, Checked.error(f"The reference has no {name}.")) for name in extra]
        changed = [name for name in ours.changed if name not in self.stock.changed]
        seen = f"The kernel changed {', '.join(changed)}, and the reference does not."
        for cell in cells[:1]:
            cell.checked.guard("input_hashes", seen if changed else None)
        return cells

    def _mismatch(self, name: str, candidate: Tensor | None, expected: Tensor) -> str | None:
        if candidate is None:
            return f"The kernel gives no {name}."
        if candidate.shape != expected.shape:
            return f"The kernel's {name} has the shape {candidate.shape}, and the reference's {expected.shape}."
        working = {it.dtype for it in self.stock.inputs.values()} & FLOATS
        is_wider = expected.dtype == "float64" or (
            expected.dtype == "float32" and candidate.dtype != "float64"
        )
        is_index = (candidate.dtype, expected.dtype) == ("int32", "int64")
        if (
            candidate.dtype == expected.dtype
            or (is_wider and candidate.dtype in working)
            or is_index
        ):
            return None
        return f"The kernel's {name} is {candidate.dtype}, and the reference's {expected.dtype}."

    def _cell(
        self, name: str, candidate: Tensor, rerun: Tensor | None, place: tuple[str, str]
    ) -> Cell:
        reference, at = self.expected[name], self.names.index(name)
        cell = Cell(name, Checked.error("It was not compared."), place, self.calls.get(name))
        if self.ensemble:
            cell.checked = judge(cell, self.ensemble, at, reference, candidate, rerun)
        else:
            cell.checked = self._beside_f64(name, reference, candidate, rerun)
        if rerun:
            seen = "A second run on the same inputs gave other bits."
            cell.checked.guard("second_run", None if same(candidate, rerun) else seen)
        if not cell.agrees:
            cell.tensors = {"reference": reference, "candidate": candidate}
            if self.ensemble:
                cell.tensors["truth"] = tensor_of(self.ensemble.truth[at])
        return cell

    def _beside_f64(
        self, name: str, reference: Tensor, candidate: Tensor, rerun: Tensor | None
    ) -> Checked:
        """A function whose steps cannot be seen may still take f64 inputs, which clears a better kernel."""
        checked = without_truth(
            reference,
            candidate,
            f"the reference function cannot be replayed: {self.why_no_truth}",
            rerun,
        )
        if checked.agrees or reference.dtype == "float64":
            return checked
        with contextlib.suppress(Exception):
            wide = mapped(
                self.inputs,
                lambda _, x: (
                    x
                    if not is_float(x) or "complex" in dtype_name(x)
                    else x.double()
                    if is_torch(x)
                    else x.astype(np.float64)
                ),
            )
            truth = Run(self.reference, wide).get(name)
            if truth and truth.dtype == "float64":
                beside = check(truth, candidate, rerun=rerun, hashed=Session.hashed)
                beside.note(
                    "The reference is the wrong side, so this is against the reference function on f64 inputs."
                )
                return beside if beside.agrees else checked
        return checked


def _lost_alike(candidate: Tensor, expected: Tensor) -> Tensor:
    """From an infinite input, correct kernels differ in whether an infinity or a NaN comes out."""
    if candidate.dtype not in FLOATS:
        return candidate
    ours, stock = values_of(candidate), values_of(expected)
    is_lost = (np.isnan(ours) & np.isinf(stock)) | (np.isinf(ours) & np.isnan(stock))
    return (
        tensor_of(np.where(is_lost, stock, ours)).cast(candidate.dtype)
        if is_lost.any()
        else candidate
    )


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Gives PyTorch's and NumPy's global generators one state, and then their own again."""
    state, torch = np.random.get_state(), sys.modules.get("torch")
    with torch.random.fork_rng() if torch else contextlib.nullcontext():
        np.random.seed(0)
        if torch:
            torch.manual_seed(0)
        try:
            yield
        finally:
            np.random.set_state(state)
