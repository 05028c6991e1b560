"""What `bisect` found, as text and as a page."""

from __future__ import annotations

import html
import math
import os
from dataclasses import dataclass
from pathlib import Path

from ._report import LISTED, Cell, Report, line, printable

WIDTH, HEIGHT, MARGIN = 960, 340, 56
STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2rem auto; max-width: 62rem; padding: 0 1rem; color-scheme: light dark }
pre { white-space: pre-wrap } table { border-collapse: collapse } th, td { padding: 2px 12px; text-align: left }
svg { width: 100% } svg text { fill: currentColor; font-size: 12px } .grid { stroke: #8884 }
.own { fill: #2a7ab9 } .carried { fill: none; stroke: #c77700; stroke-width: 2 } .wrong { fill: #d62f2f; color: #d62f2f }
"""


@dataclass(frozen=True)
class Fault:
    """A module that is wrong on the inputs that it really got."""

    module: str
    """As the reference's `named_modules()` spells it. The model itself is ""."""
    op: str | None
    """The op in it. Only the first fault's is looked for."""
    tensor: str
    cause: str | None


@dataclass
class Layer:
    """One call of a module. Each error is a relative RMS error."""

    module: str
    own: float = 0.0
    """Of its own steps, on the inputs that it got and against truth."""
    carried: float | None = None
    """Of its output, against the reference model's on the same first inputs."""
    agrees: bool = True


class ModelReport(Report):
    """It has a cell for each module, which is that of the module's worst tensor."""

    def __init__(
        self,
        cells: list[Cell],
        faults: list[Fault],
        layers: list[Layer],
        unpaired: dict[str, str],
        notes: list[str],
    ) -> None:
        super().__init__(cells, notes)
        self.faults = faults
        """In the order of execution."""
        self.layers = layers
        """In the order in which they end."""
        self.unpaired = unpaired
        """Why each of these modules could not be judged by itself. Its work counts as its parent's."""

    @property
    def first(self) -> Fault | None:
        return self.faults[0] if self.faults else None

    def _lines(self) -> list[str]:
        count = len(self._cells)
        if self.first:
            where = f"{self.first.module or 'the model itself'}{f', at {self.first.op}' if self.first.op else ''}"
            lines = [f"FAIL  {len(self.faults)} of {count} modules are wrong on their own inputs"]
            lines += [line("first", where), line("tensor", self.first.tensor)]
            lines += [
                line("also", _listed([it.module or "the model itself" for it in self.faults[1:]]))
            ] * bool(self.faults[1:])
        else:
            lines = [
                f"PASS  all {count} modules are right on their own inputs"
                if count
                else "ERROR  nothing was compared"
            ]
        if self.layers and self.layers[-1].carried is not None:
            lines.append(line("carried error", f"{self.layers[-1].carried:.2e} at the output"))
        for why in dict.fromkeys(self.unpaired.values()):
            names = [name or "the model itself" for name, it in self.unpaired.items() if it == why]
            lines.append(line("unpaired", f"{_listed(names)}: {why}"))
        return lines + [
            part for cell in self._failing()[:1] for part in ("", str(cell.checked).rstrip())
        ]

    def html(self) -> str:
        """One page that loads nothing else."""
        rows = "".join(
            f'<tr class="{"" if it.agrees else "wrong"}"><td>{_text(it.module or "the model itself")}</td>'
            f"<td>{it.own:.2e}</td><td>{'' if it.carried is None else f'{it.carried:.2e}'}</td>"
            f"<td>{'right' if it.agrees else 'wrong'}</td></tr>"
            for it in self.layers
        )
        return (
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>Congruence: bisect</title>'
            f"<style>{STYLE}</style><h1>Bisect</h1><pre>{_text(str(self))}</pre>{_plot(self.layers)}"
            "<table><tr><th>Module</th><th>Own error</th><th>Carried error</th><th>Verdict</th></tr>"
            f"{rows}</table></html>"
        )

    def save_html(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html(), encoding="utf-8")


def _text(text: str) -> str:
    return html.escape(printable(text))


def _listed(names: list[str]) -> str:
    shown = LISTED // 4
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if names[shown:] else "")


def _plot(layers: list[Layer]) -> str:
    """Both errors of each call, on a logarithmic scale. Zero lies at the bottom, and infinity at the top."""
    errors = [
        error for it in layers for error in (it.own, it.carried) if error and math.isfinite(error)
    ]
    top = math.ceil(math.log10(max(errors, default=1.0)) + 0.1)
    bottom = max(math.floor(math.log10(min(errors, default=1e-8))) - 1, top - 12)

    def point(at: int, error: float) -> tuple[float, float]:
        power = (
            min(max(math.log10(error), bottom), top) if error > 0 else bottom if error == 0 else top
        )
        across = MARGIN + (WIDTH - MARGIN - 12) * (at + 0.5) / max(len(layers), 1)
        return round(across, 1), round(28 + (HEIGHT - 60) * (top - power) / (top - bottom), 1)

    parts = []
    for power in range(bottom, top + 1):
        y = point(0, 10.0**power)[1]
        parts.append(
            f'<path class="grid" d="M{MARGIN} {y}H{WIDTH}"/><text x="8" y="{y + 4}">{"≤ " * (power == bottom)}1e{power}</text>'
        )
    carried = (point(at, it.carried) for at, it in enumerate(layers) if it.carried is not None)
    parts.append(f'<polyline class="carried" points="{" ".join(f"{x},{y}" for x, y in carried)}"/>')
    for at, layer in enumerate(layers):
        (x, y), (kind, radius) = (
            point(at, layer.own),
            ("own", 2.5) if layer.agrees else ("wrong", 6),
        )
        parts.append(
            f'<circle class="{kind}" cx="{x}" cy="{y}" r="{radius}"><title>{_text(layer.module)}</title></circle>'
        )
    legend = (
        '<circle class="own" cx="64" cy="10" r="3"/><text x="72" y="14">own error</text>'
        '<circle class="wrong" cx="160" cy="10" r="6"/><text x="170" y="14">wrong on its own inputs</text>'
        '<path class="carried" d="M330 10h20"/><text x="356" y="14">carried error</text>'
        f'<text x="{MARGIN}" y="{HEIGHT - 8}">Relative RMS error of each call, in the order of execution</text>'
    )
    label = "Own and carried error of each module, which the table below lists"
    return f'<svg role="img" aria-label="{label}" viewBox="0 0 {WIDTH} {HEIGHT}">{"".join(parts)}{legend}</svg>'
