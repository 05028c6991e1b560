"""What a worker needs of NumPy, JAX or PyTorch: arrays from bytes and back, and their device."""

from __future__ import annotations

import ctypes
import importlib
import os
import platform
import sys
from collections.abc import Callable
from typing import Any

Header = dict[str, Any]
# Stops a timer on the device, and gives its nanoseconds.
Timer = Callable[[], int]


class UnavailableError(Exception):
    """Holds what is missing, and how to get it."""


def _imported(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"{name} cannot be imported by {sys.executable}: {error}.",
            f"Run `pip install {module}` there, or name another Python in CONGRUENCE_PYTHON or as"
            " `python` under [collector].",
        ) from error


def _processor() -> str:
    return os.environ.get("CONGRUENCE_CPU") or platform.machine()


def _is_exclusive(ordinal: int) -> bool:
    """Ask NVIDIA's driver whether a GPU admits one process at a time."""
    compute_mode, exclusive_process = 20, 3
    device, mode = ctypes.c_int(), ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        # PyTorch calls AMD's GPUs `cuda` too.
        return False
    driver.cuDeviceGet(ctypes.byref(device), ordinal)
    driver.cuDeviceGetAttribute(ctypes.byref(mode), compute_mode, device)
    return mode.value == exclusive_process


def tf32_settings(torch: Any) -> dict[str, tuple[Any, str, Any]]:
    """Give, for matmul and for convolutions, where TF32 is set and the value that turns it off.

    Once `fp32_precision` has been set, PyTorch raises an error for reading `allow_tf32`.
    """
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    if hasattr(cudnn, "conv"):
        off = ("fp32_precision", "ieee")
        return {"matmul": (matmul, *off), "convolutions": (cudnn.conv, *off)}
    return {"matmul": (matmul, "allow_tf32", False), "convolutions": (cudnn, "allow_tf32", False)}


def _versions(*modules: str) -> list[str]:
    loaded = (name for name in modules if name in sys.modules)
    return [f"{name} {sys.modules[name].__version__}" for name in loaded]


class NumPy:
    def __init__(self) -> None:
        self.numpy = _imported("numpy", "NumPy")
        self.jax_device = sys.modules["jax"].devices()[0] if "jax" in sys.modules else None
        self.device: str = self.jax_device.platform if self.jax_device else "cpu"

    def describe(self) -> tuple[str, str]:
        model = self.jax_device.device_kind if self.jax_device and self.device != "cpu" else ""
        versions = [*_versions("jax", "numpy"), f"Python {platform.python_version()}"]
        return model or _processor(), ", ".join(versions)

    def is_exclusive(self) -> bool:
        return (
            self.jax_device is not None
            and self.device == "gpu"
            and _is_exclusive(self.jax_device.id)
        )

    def echo(self, data: bytes) -> bytes:
        return self.contents(sys.modules["jax"].device_put(self.upload(data)) + 0)

    def upload(self, data: bytes) -> Any:
        room = self.numpy.empty(len(data) + 64, "uint8")
        store = room[-room.ctypes.data % 64 :][: len(data)]
        store[:] = self.numpy.frombuffer(data, "uint8")
        return store

    def view(self, store: Any, tensor: Header) -> Any:
        if tensor["dtype"].startswith(("bfloat", "float8")):
            # Importing it teaches NumPy those names.
            importlib.import_module("ml_dtypes")
        flat, view = store.view(tensor["dtype"]), tensor.get("view")
        if view is None:
            return flat.reshape(tensor["shape"])
        strides = [it * flat.itemsize for it in view["strides"]]
        offset = view["offset"] * flat.itemsize
        return self.numpy.ndarray(tensor["shape"], flat.dtype, store, offset, strides)

    def download(self, store: Any) -> bytes:
        return bytes(store.tobytes())

    def contents(self, result: Any) -> bytes:
        return self.download(self.numpy.asarray(result))

    def wait(self, result: Any) -> None:
        """JAX returns before its work is done."""
        for it in result if isinstance(result, tuple) else [result]:
            if hasattr(it, "block_until_ready"):
                it.block_until_ready()

    def start_timer(self) -> Timer | None:
        return None


class Torch:
    def __init__(self, device: str) -> None:
        self.torch = torch = _imported("torch", "PyTorch")
        self.device = device
        backends = {"cuda": torch.cuda, "mps": torch.backends.mps}
        if device in backends and not backends[device].is_available():
            raise UnavailableError(
                f"PyTorch {torch.__version__} has no {device} device.",
                "It needs that kind of GPU, and a build of PyTorch for it.",
            )

    def describe(self) -> tuple[str, str]:
        torch, model = self.torch, _processor()
        facts = [f"PyTorch {torch.__version__} on {self.device}", *_versions("triton")]
        if self.device == "cuda":
            model = torch.cuda.get_device_name()
            facts += [
                f"CUDA {torch.version.cuda}",
                "compute capability {}.{}".format(*torch.cuda.get_device_capability()),
                f"cuDNN {torch.backends.cudnn.version()}",
            ]
            for what, (owner, name, _) in tf32_settings(torch).items():
                facts.append(
                    f"TF32 in {what} {'on' if getattr(owner, name) in ('tf32', True) else 'off'}"
                )
        elif self.device == "mps":
            facts.append(f"macOS {platform.mac_ver()[0]}")
        else:
            facts += [
                f"threads: {torch.get_num_threads()}",
                torch.backends.cpu.get_cpu_capability(),
            ]
            facts += ["MKL"] * torch.backends.mkl.is_available()
            facts += ["oneDNN"] * (
                torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
            )
        # These move its bits too.
        settings = ["MKL_CBWR", "ONEDNN_MAX_CPU_ISA", "NVIDIA_TF32_OVERRIDE", "TRITON_INTERPRET"]
        facts += [f"{name}={os.environ[name]}" for name in settings if name in os.environ]
        return model, ", ".join(facts)

    def is_exclusive(self) -> bool:
        return self.device == "cuda" and _is_exclusive(self.torch.cuda.current_device())

    def echo(self, data: bytes) -> bytes:
        return self.download(self.upload(data) + 0)

    def upload(self, data: bytes) -> Any:
        host = self.torch.frombuffer(bytearray(data), dtype=self.torch.uint8)
        return host.to(self.device, copy=True)

    def view(self, store: Any, tensor: Header) -> Any:
        flat, view = store.view(getattr(self.torch, tensor["dtype"])), tensor.get("view")
        if view is None:
            return flat.view(tensor["shape"])
        offset = flat.storage_offset() + view["offset"]
        return flat.as_strided(tensor["shape"], view["strides"], offset)

    def download(self, store: Any) -> bytes:
        data = bytearray(len(store))
        self.torch.frombuffer(data, dtype=self.torch.uint8).copy_(store)
        return bytes(data)

    def contents(self, result: Any) -> bytes:
        flat = result.detach().reshape(-1).clone(memory_format=self.torch.contiguous_format)
        return self.download(flat.view(self.torch.uint8))

    def wait(self, _: Any) -> None:
        if self.device != "cpu":
            getattr(self.torch, self.device).synchronize()

    def start_timer(self) -> Timer | None:
        if self.device != "cuda":
            return None
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()

        def stop() -> int:
            end.record()
            end.synchronize()
            return int(start.elapsed_time(end) * 1e6)

        return stop
