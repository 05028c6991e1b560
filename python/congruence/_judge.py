"""From a function's evaluations to a verdict on one of its outputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ._arrays import FLOATS, NARROW, Values, tensor_of, values_of
from ._core import SAMPLES, Call, Checked, Tensor, check
from ._noise import FORMATS, Noise
from ._report import Cell, Session
from ._spill import Spill

# A pass with few samples stands, and a failure asks for the next number.
STAGES = (4, 12, SAMPLES)

# Their ops' bounds are worst cases of a long formula, so only the function's own evaluations can pass a kernel.
WIDELY_BOUNDED = ("backward", "loss", "scan")

# The orders of more would be too many to try.
MAX_OPERANDS = 4


class NoTruthError(Exception):
    """Holds why a function cannot be evaluated in f64, as a clause."""


class Evaluator(Protocol):
    """A function and its inputs."""

    # Whether it does all its arithmetic in f64, so that errors of f32's size must be scaled down.
    is_wide: bool

    def evaluate(self, noise: Noise | None) -> list[Values]:
        """Its outputs in f64, or as integers."""

    def operands(self, output: int) -> list[Any]:
        """The arrays that an output may depend on."""

    def numbers(self) -> list[float]:
        """The constants that it uses."""


def _real(x: Values) -> Values:
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


class Ensemble:
    """Truth, and the errors of correct evaluations, made as they are needed."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._spill = Spill()
        self._samples: list[list[Callable[[], Values]]] = []
        self._seeds = 0
        self._settled: dict[int, Values] = {}
        try:
            with np.errstate(all="ignore"):
                self.truth = [np.array(_real(it), order="C") for it in evaluator.evaluate(None)]
        except NoTruthError:
            raise
        except Exception as error:
            raise NoTruthError(f"in f64 it raises {described(error)}") from error

    def _errors(self, seed: int | None) -> list[Callable[[], Values]] | None:
        """None, if the noise took the function another way, to other shapes."""
        # Truth then has an error of that size too.
        scale = 2.0**-28 if self.evaluator.is_wide else 1.0
        try:
            with np.errstate(all="ignore"):
                pairs = zip(self.evaluator.evaluate(Noise(seed)), self.truth, strict=True)
                errors = [(_real(x).reshape(it.shape).astype(np.float64) - it) for x, it in pairs]
                for output, places in self._settled.items():
                    errors[output] = np.where(places, 0, errors[output])
                held = np.float64 if self.evaluator.is_wide else np.float32
                return [self._spill.keep(np.asarray(it * scale, held)) for it in errors]
        except (IndexError, NoTruthError, RuntimeError, ValueError):
            return None

    def settle(self, output: int, places: Values, values: Values) -> None:
        """Takes these values for truth in some places, whatever the function gives there."""
        self.truth[output][places] = values[places]
        self._settled[output] = places

    def samples(self, output: int, count: int) -> list[Values]:
        while len(self._samples) < count and self._seeds < 2 * count:
            self._seeds += 1
            if errors := self._errors(self._seeds):
                self._samples.append(errors)
        if len(self._samples) < count:
            raise NoTruthError("a rounding changes the shapes of its steps")
        return [errors[output]() for errors in self._samples[:count]]

    @cached_property
    def drift(self) -> list[Callable[[], Values]] | None:
        return self._errors(None)

    def recognise(self, output: int) -> Call | None:
        truth, operands = self.truth[output], self.evaluator.operands(output)
        if (
            truth.dtype.kind != "f"
            or self.evaluator.is_wide
            or not 0 < len(operands) <= MAX_OPERANDS
        ):
            return None
        tensors, numbers = [tensor_of(it) for it in operands], self.evaluator.numbers()
        return Call.recognise(tensors, tensor_of(truth), list(dict.fromkeys(numbers))[:24])

    def check(
        self,
        output: int,
        reference: Tensor,
        candidate: Tensor,
        rerun: Tensor | None = None,
        stages: tuple[int, ...] = STAGES,
        diagnoses_a_pass: bool = True,
    ) -> Checked:
        for count in stages:
            drift = self.drift if count > STAGES[0] else None
            ensemble = (
                tensor_of(self.truth[output]),
                [tensor_of(it) for it in self.samples(output, count)],
                tensor_of(drift[output]()) if drift else None,
            )
            options: Any = {"ensemble": ensemble, "rerun": rerun, "hashed": Session.hashed}
            checked = check(reference, candidate, diagnosed=False, **options)
            if checked.agrees:
                break
        if diagnoses_a_pass or not checked.agrees:
            checked = check(reference, candidate, **options)
        if ops := ", ".join(sorted(getattr(self.evaluator, "in_f32", ()))):
            checked.note(f"Truth takes {ops} from f32, since PyTorch does not have it in f64.")
        return checked

    def accounts_for(self, output: int, reference: Tensor) -> bool:
        """Whether the reference is anywhere near to what correct evaluations give."""
        truth = self.truth[output]
        if reference.dtype not in FLOATS:
            return True
        epsilon = FORMATS.get(
            reference.dtype, (2.0**-52 if reference.dtype == "float64" else 0.25,)
        )[0]
        with np.errstate(all="ignore"):
            noise = sum(abs(it) for it in self.samples(output, STAGES[0])) / STAGES[0]
            room = noise + epsilon * abs(truth) + FORMATS.get(reference.dtype, (0, 0))[1]
            return not np.mean(abs(values_of(reference) - truth) > 30 * room) > 0.01


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def by_catalogue(
    call: Call, reference: Tensor, candidate: Tensor, rerun: Tensor | None = None
) -> Checked | None:
    try:
        return check(reference, candidate, call=call, rerun=rerun, hashed=Session.hashed)
    except ValueError:
        return None


def without_truth(
    reference: Tensor, candidate: Tensor, why: str, rerun: Tensor | None = None
) -> Checked:
    checked = check(reference, candidate, rerun=rerun, hashed=Session.hashed)
    checked.note(f"There is no truth, since {why}. The two outputs were compared by themselves.")
    return checked


def judge(
    cell: Cell,
    ensemble: Ensemble,
    output: int,
    reference: Tensor,
    candidate: Tensor,
    rerun: Tensor | None,
) -> Checked:
    """By the cell's op if it has one, and else by the ensemble."""
    listed = cell.call and by_catalogue(cell.call, reference, candidate, rerun)
    if listed and cell.call and listed.agrees and cell.call.domain in WIDELY_BOUNDED:
        listed = None
    # The reference is a correct evaluation of itself, even if it is none of the op.
    if listed and (listed.agrees or not listed.has("oracle_outside_bound")):
        return listed
    try:
        if not ensemble.accounts_for(output, reference):
            truth = tensor_of(ensemble.truth[output])
            if not ensemble.check(output, truth, candidate, rerun, diagnoses_a_pass=False).agrees:
                raise NoTruthError("neither side is near to the reference function's result in f64")
        checked = ensemble.check(output, reference, candidate, rerun)
    except NoTruthError as why:
        checked = without_truth(reference, candidate, str(why), rerun)
    if listed and cell.call:
        if not checked.agrees:
            return listed
        checked.note(
            f"As {cell.call.op}, both sides are further from truth than correct kernels are"
            f" ({listed.cause}). The candidate was held to the reference function's own error."
        )
    return checked


def narrowest(dtypes: list[str]) -> str | None:
    """The 16-bit dtype that steps may be stored in, if any of these is one."""
    return next((it for it in NARROW if it in dtypes), None)
