"""Which op of a wrong module is the first whose result the reference never has."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ._noise import Kind, Noise, kind_of
from ._replay import Replay

# They change no value, beyond those that `kind_of` knows.
MOVES = """
    bfloat16 cast chunk concat contiguous detach dropout expand flatten float get getitem half identity
    narrow permute t to type type_as unbind unflatten unsqueeze view view_as"""
# They round nothing, and can still be wrong.
SELECTS = "abs clamp clip hardtanh masked_fill maximum minimum neg relu where"


@dataclass(eq=False)
class Node:
    """One op of the port."""

    name: str
    inputs: list[Node]
    value: torch.Tensor


def _computes(name: str) -> bool:
    name = name.lower()
    return (
        name in SELECTS.split()
        or "pool" in name
        or (name not in MOVES.split() and kind_of(name) is not Kind.EXACT)
    )


def _flat(x: torch.Tensor) -> torch.Tensor:
    """Masked places count as zeros, whatever low value they hold."""
    x = x.double().flatten()
    return torch.where(x.abs() < 6e4, x, 0)


def culprit(nodes: list[Node], wrong: torch.Tensor, replay: Replay) -> str | None:
    """The port's name for the op, or the reference's if the port lacks it or its ops cannot be seen."""
    steps: list[tuple[str, torch.Tensor]] = []
    noisy: list[torch.Tensor] = []
    [truth] = replay.evaluate(None, lambda name, x: steps.append((name, _flat(x.real))))
    replay.evaluate(Noise(1), lambda _, x: noisy.append(_flat(x.real)))
    known = [(x, float((x - it).norm())) for (_, x), it in zip(steps, noisy, strict=True)]
    given = [
        (_flat(it.source.cpu().real), 0.0)
        for it in replay.leaves
        if it.is_data and it.source is not None
    ]
    last = next((name for name, _ in reversed(steps) if _computes(name)), None)

    def is_among(node: Node, values: list[tuple[torch.Tensor, float]]) -> bool:
        ours = _flat(node.value)
        rounding = torch.finfo(node.value.dtype).eps * float(ours.norm()) / 2
        return any(
            x.shape == ours.shape and float((x - ours).norm()) <= 2 * noise + rounding
            for x, noise in values
        )

    # A second run of an ONNX file fuses other nodes, and gives slightly other bits.
    near = 0.1 * float((_flat(wrong.real) - _flat(torch.tensor(truth).real)).norm())
    ends = [
        it
        for it in nodes
        if it.value.shape == wrong.shape
        and float((_flat(it.value) - _flat(wrong.real)).norm()) <= near
    ]
    if not ends or (is_among(ends[-1], known + given) and not is_among(ends[-1], known[-1:])):
        return last
    # The wrong tensor is wrong however near it comes, and so is what it was merely moved from.
    suspects, left = set(), [(ends[-1], True)]
    while left:
        node, is_wrong = left.pop()
        if node not in suspects and (is_wrong or not is_among(node, known + given)):
            suspects.add(node)
            left += [(it, is_wrong and not _computes(node.name)) for it in node.inputs]
    ordered = [it for it in nodes if it in suspects and it.value.numel() > 1] or ends[-1:]
    return next((it.name for it in ordered if _computes(it.name)), last or ordered[0].name)
