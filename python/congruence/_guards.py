"""Whether a kernel's result depends on the rest of its batch, or on its inputs' strides."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ._arrays import arrays_in, is_torch, mapped
from ._case import Case, Run, same
from ._core import Tensor, check
from ._function import Function, copied
from ._judge import described
from ._report import Cell


def _first_row(tensor: Tensor) -> Tensor:
    contents = np.frombuffer(tensor.to_bytes(), np.uint8)
    return Tensor(
        contents[: contents.size // tensor.shape[0]], tensor.dtype, (1, *tensor.shape[1:])
    )


def row_alone(kernel: Function, case: Case, ours: Run, cells: list[Cell]) -> list[Cell]:
    """Flags the cells whose first row has other bits by itself. Gives more, if it is then wrong."""
    arrays = {name: it for name, it in arrays_in(case.inputs) if getattr(it, "shape", ())}
    batch = next((it.shape[0] for it in arrays.values()), 0)
    batched = [name for name, it in arrays.items() if it.shape[0] == batch]
    rank = max((len(arrays[name].shape) for name in batched), default=0)
    names = [
        it
        for it in case.names
        if it.startswith("output") and case.expected[it].shape[:1] == [batch]
    ]
    if batch < 2 or not names:
        return []
    forward = Function(case.reference.function, backward=False)
    # A weight may happen to be as long as the batch, so the reference says which inputs have rows.
    choices = [batched, [it for it in batched if len(arrays[it].shape) == rank], batched[:1]]
    for chosen in dict.fromkeys(map(tuple, choices)):

        def cut(inputs: Any, chosen: tuple[str, ...] = chosen) -> Any:
            return mapped(inputs, lambda path, x: x[:1] if path in chosen else x)

        row = cut(case.inputs)
        try:
            stock = Run(forward, row)
            rows = ((_first_row(case.expected[name]), stock.tensors[name]) for name in names)
            if not all(a.shape == b.shape and check(a, b, diagnosed=False).agrees for a, b in rows):
                continue
            # Views of whole copies, since a kernel of fixed size would read past a smaller array.
            alone = Run(Function(kernel.function, backward=False), row, cut(copied(case.inputs)))
        except Exception:  # noqa: BLE001, S112
            continue
        if any(
            alone.tensors.get(it) is None or alone.tensors[it].shape != stock.tensors[it].shape
            for it in names
        ):
            return []
        moved = [it for it in names if not same(_first_row(ours.tensors[it]), alone.tensors[it])]
        for cell in (it for it in cells if it.name in names):
            seen = "The first row has other bits by itself than in its batch."
            cell.checked.guard("row_alone", seen if cell.name in moved else None)
        judged = Case(forward, row, case.recognises, stock).cells(alone) if moved else []
        return _failing(judged, "the first row by itself")
    return []


def _strided(_: str, x: Any) -> Any:
    """The same values in every other element of a column-major array."""
    if isinstance(x, np.ndarray) and x.size > 1:
        return np.stack([x.T, np.zeros_like(x.T)], -1).copy()[..., 0].T
    if is_torch(x) and x.numel() > 1 and x.layout == sys.modules["torch"].strided:
        axes = list(reversed(range(x.dim())))
        room = x.new_zeros((*reversed(x.shape), 2))
        return room[..., 0].permute(axes).copy_(x.detach()).detach().requires_grad_(x.requires_grad)
    return x


def other_strides(kernel: Function, case: Case, ours: Run, notes: list[str]) -> list[Cell]:
    """The cells that fail when the same inputs are not contiguous."""
    given = mapped(case.inputs, _strided)
    if given is case.inputs:
        return []
    try:
        strided = Run(kernel, case.inputs, given)
    except Exception as error:  # noqa: BLE001
        notes.append(f"The kernel refuses inputs that are not contiguous, with {described(error)}")
        return []
    if all(
        name in strided.tensors and same(it, strided.tensors[name])
        for name, it in ours.tensors.items()
    ):
        return []
    failing = _failing(case.cells(strided), "inputs that are not contiguous")
    for cell in failing:
        cell.checked.note(
            "The kernel is right on the inputs as given. If it never gets other strides, give strides=False."
        )
    if not failing:
        notes.append("Inputs that are not contiguous give other bits, which are as right.")
    return failing


def _failing(cells: list[Cell], how: str) -> list[Cell]:
    failing = [cell for cell in cells if not cell.agrees]
    for cell in failing:
        cell.name += f", on {how}"
    return failing
