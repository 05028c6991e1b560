"""What a correct kernel may do to each step of a function that is evaluated in f64.

Every step errs as f32 arithmetic does. A step on 16-bit data may also be stored in 16 bits, and so may its
other operands and its constants. The limits are those of `docs/verdicts.md`.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from ._arrays import Values

ROUNDOFF = 2.0**-24
# The distance from 1 to the next value, and the least normal value.
FORMATS = {
    "float32": (2.0**-23, 2.0**-126),
    "float16": (2.0**-10, 2.0**-14),
    "bfloat16": (2.0**-7, 2.0**-126),
}
EXPONENT = np.int64(0x7FF << 52)
BLOCK = 1 << 15


class Kind(Enum):
    EXACT = auto()
    ARITHMETIC = auto()
    FUNCTION = auto()
    # Its error grows with the logarithm of its result.
    EXPONENTIAL = auto()
    # Fast versions have an absolute error.
    ABSOLUTE = auto()
    TANH = auto()
    SUM = auto()
    MEAN = auto()
    # Sums of products.
    DOT = auto()
    # Nothing is known of its steps.
    OPAQUE = auto()


SUMS = (Kind.SUM, Kind.MEAN, Kind.DOT)

# By their names in PyTorch, NumPy and JAX.
NAMES = {
    Kind.EXACT: """
        abs absolute alias amax amin arange argmax argmin argsort array_split bernoulli broadcast_arrays
        broadcast_in_dim broadcast_to cat ceil clamp clamp_max clamp_min clip clone concatenate conj conjugate
        constant_pad_nd convert_element_type copy copysign cummax cummin diag diag_embed diagonal
        diagonal_backward dynamic_slice dynamic_update_slice embedding empty empty_like empty_strided expand_dims
        eye fill flip floor fmax fmin full full_like gather hardtanh hardtanh_backward hstack im2col imag index
        index_copy index_fill index_put index_select iota isinf isnan kthvalue lift_fresh_copy masked_fill
        masked_scatter masked_select max max_pool2d_with_indices max_pool3d_with_indices maximum median min minimum
        moveaxis nan_to_num neg negative new_empty new_empty_strided new_full new_ones new_zeros ones ones_like pad
        pixel_shuffle pixel_unshuffle positive ravel real reduce_max reduce_min reduce_window_max
        reflection_pad1d reflection_pad2d relu repeat repeat_interleave replication_pad1d replication_pad2d reshape
        rev rint roll round scalar_tensor scatter select_backward select_n select_scatter sgn sign slice
        slice_backward slice_scatter sort split squeeze stack stop_gradient swapaxes take take_along_axis threshold
        threshold_backward tile to_copy top_k topk transpose tril triu trunc unsafe_index upsample_nearest1d
        upsample_nearest2d upsample_nearest3d vstack where zero zeros zeros_like""",
    Kind.ARITHMETIC: "add add_any mul multiply rsub square sub subtract",
    Kind.FUNCTION: """
        acos asin atan atan2 cbrt cosh div divide erfc expm1 integer_pow log1p reciprocal rsqrt sinh sqrt tan""",
    Kind.EXPONENTIAL: "exp exp2 pow power",
    Kind.ABSOLUTE: "cos erf log log10 log2 logistic sigmoid sin",
    Kind.TANH: "tanh",
    Kind.SUM: """
        col2im cumsum embedding_dense_backward index_add nansum reduce_sum reduce_window_sum scatter_add sum trace""",
    Kind.MEAN: "adaptive_avg_pool2d avg_pool2d avg_pool3d mean",
    Kind.DOT: """
        bmm conv_general_dilated convolution convolution_backward convolve correlate dot dot_general einsum inner
        matmul mm mv tensordot vdot""",
}
KINDS = {name: kind for kind, names in NAMES.items() for name in names.split()}


def kind_of(name: str) -> Kind:
    return KINDS.get(name.strip("_").replace("-", "_"), Kind.OPAQUE)


class Noise:
    """One evaluation's errors. With no seed it has only those that do not average out."""

    def __init__(self, seed: int | None) -> None:
        self.is_random = seed is not None
        self.stream = np.random.default_rng(seed or 0)

    def constant(self, value: float, narrow: str) -> float:
        if self.is_random or not np.isfinite(value):
            return value
        step = float(_spacing(np.array([value]), narrow)[0])
        return round(value / step) * step

    def stored(self, x: Values, dtype: str, always: bool = False) -> None:
        """Round in place, at random. A value that the dtype holds stays, unless `always`."""

        def reach(block: Values) -> Values:
            step = _spacing(block, dtype)
            steps = block / step
            moves: Values = block != 0 if always else steps != np.rint(steps)
            return np.where(moves, step / 2, 0)

        self._perturb(x, reach)

    def untied(self, x: Values) -> Values:
        """A copy in which equal values have an order of their own."""
        return x * (1 + 1e-14 * self.stream.standard_normal(x.shape)) if self.is_random else x

    def step(self, x: Values, kind: Kind, narrow: str | None, terms: float = 1.0) -> None:
        """Add in place the error of a step that is no sum. `terms` elements went into each of its own."""
        if kind is Kind.EXACT or not self.is_random or not x.size:
            return
        ulp = 2 * ROUNDOFF
        # A small result that loses its digits to an absolute error is a fault.
        size = _typical(x) if kind in (Kind.ABSOLUTE, Kind.TANH, Kind.OPAQUE) else 0.0
        floor = min(1.0, 64 * size) * (2.0**-11 if kind is Kind.TANH and narrow else 2.0**-20)
        if kind is Kind.OPAQUE:
            self._perturb(x, lambda it: (16 + terms**0.5) * ROUNDOFF * (abs(it) + size))
        elif kind in (Kind.ABSOLUTE, Kind.TANH):
            self._perturb(x, lambda it: 4 * ulp * abs(it) + floor)
        elif kind is Kind.EXPONENTIAL:
            flushed = FORMATS["float32"][1]
            self._perturb(
                x,
                lambda it: (
                    (4 + 1.2 * abs(np.log(abs(it)))) * ulp * abs(it) + np.minimum(abs(it), flushed)
                ),
            )
        elif kind is Kind.FUNCTION and not narrow:
            self._perturb(x, lambda it: 3 * _spacing(it, "float32") * (it != 0))
        self.stored(x, narrow or "float32")

    def summed(
        self,
        x: Values,
        squares: Values,
        kind: Kind,
        narrow: str | None,
        terms: float,
        operands: list[Any],
    ) -> None:
        """Add in place the error of a sum in its worst order, given the same sum over squared operands."""
        squares = np.abs(squares) / (terms if kind is Kind.MEAN else 1)
        # Tensor cores cut their accumulator toward zero.
        cuts = terms * ROUNDOFF if kind is Kind.DOT and narrow else 0.0
        with np.errstate(all="ignore"):
            variance = 0.18 * ROUNDOFF**2 * (terms + 256) * (abs(x) ** 2 / 3 + squares / 2)
            if self.is_random:
                self._perturb(x, np.sqrt(3 * (variance + (0.03 * cuts) ** 2 * squares)))
                self.stored(x, narrow or "float32")
            else:
                # Equal terms round the same way at each addition.
                alike = np.nan_to_num(abs(x) ** 2 / (terms * squares)).clip(0, 1)
                x *= 1 - cuts * (0.1 + 0.4 * np.sqrt(alike)) - (alike > 0.99) * terms * ROUNDOFF / 4
                # Sums that share terms share those roundings, so many can be off as far as one is.
                if kind is Kind.DOT and (share := max(map(_repeated, operands[:2]), default=0)):
                    x -= np.nan_to_num(3 * np.sqrt(share * variance), posinf=0) * np.sign(x)

    def _perturb(self, x: Values, reach: Callable[[Values], Values] | Values) -> None:
        """Move each value by up to its reach. Equal values move alike, as they round alike."""
        if not self.is_random:
            return
        if x.dtype.kind == "c":
            self._perturb(x.real, reach)
            self._perturb(x.imag, reach)
            return
        factor, shift = 2 * self.stream.integers(2**63, size=2, dtype=np.uint64) + 1
        operands = [x, x if callable(reach) else reach]
        modes: Any = [["readwrite"], ["readonly"]]
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        with (
            np.errstate(all="ignore"),
            np.nditer(operands, flags, modes, buffersize=BLOCK) as blocks,
        ):
            for block, given in blocks:
                # The last bits are left out, since f64's own rounding tells equal values apart there.
                mixed = ((block.view(np.uint64) << np.uint64(1)) >> np.uint64(13)) * factor + shift
                mixed ^= mixed >> np.uint64(32)
                mixed *= factor
                error = mixed.view(np.int64) * (reach(block) if callable(reach) else given)
                error *= np.copysign(2.0**-63, block)
                np.add(block, error, out=block, where=np.isfinite(error))


def _repeated(operand: Any) -> float:
    """The largest share of one slice that a nearby slice has too, as padding or a common prefix gives."""
    x, most = np.asarray(operand), 0.0
    for axis, length in enumerate(x.shape):
        if length > 1 and x.size >= 16 * length:
            slices = np.moveaxis(x, axis, 0).reshape(length, -1)
            for lag in range(1, min(length, 3)):
                # Terms that are this near round alike in a far larger sum. Zeros round nothing.
                is_same = abs(slices[lag:] - slices[:-lag]) < 2.0**-16 * abs(slices[lag:])
                most = max(most, float(np.max(is_same.mean(1))))
    return most


def _spacing(x: Values, dtype: str) -> Values:
    epsilon, least_normal = FORMATS[dtype]
    spacing: Values = (
        np.maximum((x.view(np.int64) & EXPONENT).view(np.float64), least_normal) * epsilon
    )
    return spacing


def _typical(x: Values) -> float:
    sizes = abs(x.flat[:: max(1, x.size // 4093)])
    sizes = sizes[np.isfinite(sizes) & (sizes < 1e30)]
    return float(sizes.mean()) if sizes.size else 0.0
