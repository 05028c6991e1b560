"""What a comparison found."""

from __future__ import annotations

import json
import os
import shlex
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._core import Call, Checked, Tensor

LISTED = 20
OUTCOMES = ("skipped", "identical", "close", "inconclusive", "error", "failed")
SAFETENSORS = {
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "bool": "BOOL",
}


class Session:
    """What the pytest plugin asks of every comparison."""

    listener: Callable[[Report], None] | None = None
    # Gets the outcome of each pass that has no report.
    counter: Callable[[str], None] | None = None
    hashed = False


@dataclass
class Cell:
    """One compared array."""

    name: str
    checked: Checked
    place: tuple[str, str] = ("cpu", "cpu")
    call: Call | None = None
    # The reference and the candidate, and truth if there is one. Only a cell that fails keeps them.
    tensors: dict[str, Tensor] = field(default_factory=dict)
    # Whether it passes, where PyTorch's rule and not the verdict says so.
    passes: bool | None = None

    @property
    def agrees(self) -> bool:
        return self.checked.agrees if self.passes is None else self.passes

    def as_dict(self) -> dict[str, Any]:
        cell: dict[str, Any] = json.loads(self.checked.json())
        if self.call and not cell["op"]:
            cell["op"] = self.call.op
        named = {"kernel": self.name, "backend": self.place[0], "device": self.place[1]}
        return cell | named | {"outcome": self.checked.outcome}


def line(label: str, text: str) -> str:
    return f"{label:<16}{text}"


def printable(text: str) -> str:
    """Names and messages are the user's, and must not steer a terminal."""
    return "".join(it if it.isprintable() or it == "\n" else repr(it)[1:-1] for it in text)


class Report:
    """The result of a comparison. It is true if it agrees, and prints as the report of `congruence check`."""

    def __init__(self, cells: list[Cell], notes: list[str] | None = None) -> None:
        self._cells = cells
        self._inputs: dict[str, Tensor] = {}
        self.notes: list[str] = notes or []
        """What was assumed, or could not be checked."""
        self.sizes: dict[str, int] | None = None
        """The sizes of the smallest failing case, if the inputs came from a function."""
        self.inputs: Any = None
        """The inputs of the failing case."""

    @property
    def agrees(self) -> bool:
        """Whether something was compared, and nothing shows or suggests that the candidate is wrong."""
        return bool(self._cells) and all(cell.agrees for cell in self._cells)

    @property
    def cause(self) -> str | None:
        """The name of the first cause, of the first cell that fails if any does."""
        telling = self._failing() or self._cells
        return next((cell.checked.cause for cell in telling if cell.checked.cause), None)

    @property
    def outcome(self) -> str:
        """The worst cell's: identical, close, inconclusive, error or failed."""
        outcomes = (cell.checked.outcome for cell in self._cells)
        return max(outcomes, key=OUTCOMES.index, default="error")

    @property
    def cells(self) -> list[dict[str, Any]]:
        """A runtime cell for each array that was compared, as `congruence check --json` prints it."""
        return [cell.as_dict() for cell in self._cells]

    def _failing(self) -> list[Cell]:
        return [cell for cell in self._cells if not cell.agrees]

    def _announce(self) -> None:
        if Session.listener:
            Session.listener(self)

    def __bool__(self) -> bool:
        return self.agrees

    def _lines(self) -> list[str]:
        failing = self._failing()
        if len(self._cells) == 1:
            return [str(self._cells[0].checked).rstrip()]
        if not self._cells:
            return ["ERROR  nothing was compared"]
        worst = max(failing or self._cells, key=lambda it: OUTCOMES.index(it.checked.outcome))
        count = f"{len(failing)} of {len(self._cells)} do not agree"
        lines = [f"{worst.checked.word}  {count if failing else f'all {len(self._cells)} agree'}"]
        shown = (failing + [cell for cell in self._cells if cell.agrees])[:LISTED]
        width = max(len(cell.name) for cell in shown)
        lines += [f"{it.name:<{width}}  {it.checked.word}  {it.checked.headline}" for it in shown]
        if len(self._cells) > LISTED:
            lines.append(f"and {len(self._cells) - LISTED} more")
        telling = (failing or [worst])[0]
        return [*lines, "", telling.name, str(telling.checked).rstrip()]

    def __str__(self) -> str:
        return printable("\n".join(self._lines() + [line("note", it) for it in self.notes]))

    __repr__ = __str__

    def save(self, folder: str | os.PathLike[str]) -> str:
        """Write the first failing cell's tensors as safetensors, and return the command that checks them."""
        cell = next((cell for cell in self._failing() if cell.tensors), None)
        if cell is None:
            raise ValueError("the report has no failing comparison to save")
        Path(folder).mkdir(parents=True, exist_ok=True)
        files = {name: {name: tensor} for name, tensor in cell.tensors.items()}
        files["inputs"] = cell.call.inputs if cell.call else self._inputs
        paths = {name: str(Path(folder, f"{name}.safetensors")) for name in files}
        for name, tensors in files.items():
            _write_safetensors(Path(paths[name]), tensors)
        words = ["congruence", "check", paths["reference"], paths["candidate"]]
        if cell.call:
            words += ["--op", cell.call.op, "--input", paths["inputs"]]
            for name, value in json.loads(cell.call.attributes).items():
                words += ["--attr", f"{name}={str(value).lower()}"]
        return shlex.join(words)


def _write_safetensors(path: Path, tensors: dict[str, Tensor]) -> None:
    header, contents, end = {}, [], 0
    for name, tensor in tensors.items():
        contents.append(tensor.to_bytes())
        short = tensor.dtype[0].upper() + tensor.dtype.lstrip("floatuin")
        header[name] = {
            "dtype": SAFETENSORS.get(tensor.dtype, short),
            "shape": tensor.shape,
            "data_offsets": [end, end := end + len(contents[-1])],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(b"".join([struct.pack("<Q", len(text)), text, *contents]))
