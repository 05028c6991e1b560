"""`compare`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._arrays import arrays_in, is_array, is_jax, is_torch, tensor_of
from ._case import Case, Run, seeded
from ._core import Checked
from ._function import Function
from ._guards import other_strides, row_alone
from ._judge import described
from ._report import Cell, Report
from ._search import Trial, shrunk, sizes_of, trials


def compare(
    kernel: Callable[..., Any],
    reference_fn: Callable[..., Any],
    inputs: Any,
    *,
    backward: bool = False,
    sizes: Mapping[str, int] | None = None,
    special: bool = True,
    strides: bool = True,
    recognise: bool = True,
) -> Report:
    """Hold every output of `kernel` to `reference_fn`, and to that function's result in f64.

    `inputs` is a list of arguments or a dict of keywords. It may also be a function that makes them from
    `sizes`, which default to its own defaults. Ragged sizes are then tried too, and special values unless
    `special` is false, and a failure is shrunk.

    `backward` also compares every gradient. `strides` also tries the inputs in another layout.
    `recognise` looks for the function in the catalogue, whose ops have tighter bounds and proven causes.
    """
    for name, function in (("kernel", kernel), ("reference_fn", reference_fn)):
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    pair = _Pair(Function(kernel, backward), Function(reference_fn, backward), strides, recognise)
    if callable(inputs):
        report = pair.search(inputs, sizes_of(inputs, sizes), special)
    elif sizes is not None:
        raise ValueError("sizes needs inputs to be a function that makes them")
    else:
        report = pair.guarded(pair.arguments(inputs))
    report._announce()
    return report


@dataclass
class _Pair:
    kernel: Function
    reference: Function
    strides: bool
    recognise: bool
    # Whether the reference function has been seen to be random.
    is_random: bool = False

    def arguments(self, inputs: Any) -> Any:
        inputs = [inputs] if is_array(inputs) else inputs
        if not isinstance(inputs, list | tuple | Mapping):
            raise TypeError(
                f"inputs must be a list of arguments or a dict, not {type(inputs).__name__}"
            )
        if self.kernel.backward and not any(
            is_torch(it) or is_jax(it) for _, it in arrays_in(inputs)
        ):
            raise ValueError("backward needs inputs that are PyTorch's or JAX's")
        return inputs

    def guarded(self, inputs: Any) -> Report:
        case, notes = Case(self.reference, inputs, self.recognise), list[str]()
        if not case.expected:
            raise ValueError("reference_fn returns no array and changes no input")
        if self.kernel.backward and not any(it.startswith("grad") for it in case.expected):
            raise ValueError("backward was asked for, and no output of reference_fn has a gradient")
        self.is_random = case.is_random()
        if self.is_random:
            return _with_inputs(self._random(inputs), inputs)
        ours = Run(self.kernel, inputs)
        cells = case.cells(ours, Run(self.kernel, inputs))
        # Other bits mean nothing in a kernel that never gives the same twice.
        if all(it.agrees and not it.checked.has("nondeterminism") for it in cells):
            cells += row_alone(self.kernel, case, ours, cells)
        if self.strides and all(it.agrees for it in cells):
            cells += other_strides(self.kernel, case, ours, notes)
        return _with_inputs(Report(cells, notes), inputs)

    def _random(self, inputs: Any) -> Report:
        """Two random functions can be compared only if they draw the same numbers from the same seed."""
        with seeded():
            case = Case(self.reference, inputs, recognise=False)
        with seeded():
            ours = Run(self.kernel, inputs)
        case.why_no_truth = "it is random"
        cells = case.cells(ours)
        if all(it.agrees for it in cells):
            return Report(cells, ["The reference function is random, so both ran from one seed."])
        why = (
            "There is no truth, since the reference function is random, and from one seed the kernel gives"
            " other values. Make the random numbers an input of both."
        )
        return Report([Cell(name, Checked.error(why)) for name in case.names])

    def search(self, make: Callable[..., Any], sizes: dict[str, int], special: bool) -> Report:
        first = self.arguments(make(**sizes))
        report, failing = self.guarded(first), Trial(sizes)
        if self.is_random:
            return report
        latest, skipped = report, []

        def fails(trial: Trial) -> bool:
            nonlocal latest
            found = self._tried(make, trial)
            if found is None:
                skipped.append(trial)
            elif not found.agrees:
                latest = found
            elif latest.agrees:
                report._cells += found._cells
            return found is not None and not found.agrees

        if report.agrees:
            others = (it for it in trials(sizes, first, special) if fails(it))
            if (found := next(others, None)) is None:
                if skipped:
                    report.notes.append(
                        f"The reference has no answer for: {'; '.join(map(str, skipped))}."
                    )
                return report
            failing = found
        smallest = shrunk(failing, fails)
        latest.sizes = smallest.sizes
        latest.notes.append(
            f"It fails first at {failing}, and the smallest case found is {smallest}."
        )
        return latest

    def _tried(self, make: Callable[..., Any], trial: Trial) -> Report | None:
        """None, if the reference function itself refuses the case or is wrong on it."""
        try:
            inputs = trial.planted(self.arguments(make(**trial.sizes)))
            case = Case(self.reference, inputs, self.recognise)
        except Exception:  # noqa: BLE001
            return None
        try:
            ours = Run(self.kernel, inputs)
        except Exception as error:  # noqa: BLE001
            cells = [Cell("output", Checked.error(f"The kernel raised {described(error)}"))]
        else:
            cells = case.cells(ours, is_special=trial.special is not None)
        if not cells or any(
            not it.agrees
            and (
                it.checked.has("oracle_outside_bound")
                and trial.special
                or it.checked.has("no_content")
            )
            for it in cells
        ):
            return None
        for cell in cells:
            cell.name += f", at {trial}"
        return _with_inputs(Report(cells), inputs)


def _with_inputs(report: Report, inputs: Any) -> Report:
    if not report.agrees:
        report.inputs = inputs
        report._inputs = {name: tensor_of(it) for name, it in arrays_in(inputs, "inputs")}
    return report
