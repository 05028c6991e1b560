"""The catalogue's ops as stock PyTorch computes them, and NumPy's sums and products."""

from __future__ import annotations

import contextlib
import importlib
import pkgutil
import sys

from congruence._libraries import tf32_settings
from congruence._worker import Function, serve

NUMPY: dict[str, Function] = {
    "reduce_sum": lambda x, axis: x.sum(int(axis)),
    "matmul": lambda a, b: a @ b,
    "vecmat": lambda a, b: a @ b,
}


def torch_ops() -> dict[str, Function]:
    names = (it.name for it in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return {op: function for it in modules for op, function in getattr(it, "OPS", {}).items()}


def main() -> None:
    """Serve `numpy` or `torch:DEVICE`, on so many threads."""
    arrays, threads = sys.argv[1:]
    ops = NUMPY
    # `serve` says how to get PyTorch.
    with contextlib.suppress(ImportError):
        if arrays != "numpy":
            import torch

            torch.set_num_threads(int(threads))
            # By default cuDNN rounds an f32 convolution's inputs to TF32.
            for owner, name, off in tf32_settings(torch).values():
                setattr(owner, name, off)
            ops = torch_ops()
    # A tensor among canaries is a view, and stock PyTorch should get what its users give it.
    serve(ops, arrays, canaries=False)
