"""What a kernel engineer would write in Congruence's place. Each is run as a process of its own."""

import statistics
import sys
import time

import numpy as np


def make(reference: str, candidate: str, rows: str) -> None:
    """Save rows of 8,192 normal samples, and a copy in which a third are one step up or down."""
    random, shape = np.random.default_rng(0), (int(rows), 8192)
    sides = [
        np.lib.format.open_memmap(it, "w+", np.float32, shape) for it in (reference, candidate)
    ]
    for first in range(0, shape[0], 512):
        values = random.standard_normal((512, shape[1]), np.float32)
        dice = random.integers(0, 6, values.shape, np.uint8)
        toward = np.where(dice == 0, np.float32(np.inf), np.float32(-np.inf))
        sides[0][first : first + 512] = values
        sides[1][first : first + 512] = np.where(dice < 2, np.nextafter(values, toward), values)


def allclose(reference: str, candidate: str) -> None:
    np.testing.assert_allclose(np.load(candidate), np.load(reference), rtol=1.3e-6, atol=1e-5)


def sweep(bits: str) -> None:
    """Print exp's worst error in ULP over every f32, in blocks of 2^bits."""
    np.seterr(all="ignore")
    worst, steps = 0.0, np.arange(1 << int(bits), dtype=np.uint32)
    for first in range(0, 1 << 32, len(steps)):
        x = (steps + np.uint32(first)).view(np.float32)
        truth = np.exp(x.astype(np.float64))
        error = np.abs(np.exp(x) - truth) / np.spacing(truth.astype(np.float32))
        worst = np.fmax(worst, np.fmax.reduce(error))
    print(worst)


def matmul() -> None:
    """Print the median seconds of PyTorch's 512-cubed product, on its default threads."""
    import torch

    a, b, times = torch.randn(512, 512), torch.randn(512, 512), []
    for _ in range(220):
        began = time.perf_counter()
        a @ b
        times.append(time.perf_counter() - began)
    print(statistics.median(times[20:]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
