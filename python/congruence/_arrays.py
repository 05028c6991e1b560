"""Any library's array as the judge reads it: on the host, dense, and not copied if it is so already."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Tensor

Values = NDArray[Any]

NARROW = ("bfloat16", "float16")
FLOATS = frozenset({*NARROW, "float32", "float64", "float8_e4m3fn", "float8_e5m2"})
WHOLES = frozenset({"bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))})

# The type codes and widths of dlpack.h for the floats that NumPy lacks.
DLPACK_FLOATS = {(4, 16): "bfloat16", (10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2"}


def is_torch(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_jax(x: object) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def is_array(x: object) -> bool:
    return hasattr(x, "__dlpack__") or hasattr(x, "__array__")


def dtype_name(x: Any) -> str:
    return str(getattr(x.dtype, "name", x.dtype)).rpartition(".")[2]


def is_float(x: Any) -> bool:
    return hasattr(x, "dtype") and ("float" in dtype_name(x) or "complex" in dtype_name(x))


def tensor_of(x: Any, name: str = "an array") -> Tensor:
    """A complex array gets a last axis of two. A float that the judge lacks is widened exactly."""
    if is_torch(x):
        return _of_torch(x, name)
    if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray) and not is_jax(x):
        lent = _Lent(x)
        try:
            on_host = x.__dlpack_device__()[0] == 1
            words = np.from_dlpack(lent) if on_host else np.from_dlpack(lent, device="cpu")
        except (BufferError, RuntimeError, TypeError) as error:
            raise TypeError(f"{name} cannot be read through DLPack: {error}") from error
        return _of_numpy(words, name, lent.dtype)
    return _of_numpy(np.asarray(x), name)


def lent_alike(a: Any, b: Any) -> tuple[Tensor, Tensor] | None:
    """In a few microseconds, two dense float arrays on the host of one type, dtype and strides."""
    kind, torch = type(a), sys.modules.get("torch")
    if kind is not type(b) or not (kind is np.ndarray or (torch and kind is torch.Tensor)):
        return None
    dtype = a.dtype
    if dtype != b.dtype or (name := _lent_dtype(dtype)) is None:
        return None
    try:
        if torch and kind is not np.ndarray:
            if name == "bfloat16":
                a, b = a.view(torch.int16), b.view(torch.int16)
            a, b = a.detach().numpy(), b.detach().numpy()
        return (
            (Tensor(a, name, a.shape), Tensor(b, name, b.shape)) if a.strides == b.strides else None
        )
    except (BufferError, RuntimeError, TypeError, ValueError):
        # It is sparse, strided or on a device.
        return None


@functools.cache
def _lent_dtype(dtype: Any) -> str | None:
    name = str(dtype).removeprefix("torch.")
    return name if name in (*NARROW, "float32") else None


def _of_torch(x: Any, name: str) -> Tensor:
    torch = sys.modules["torch"]
    if x.is_meta or x.is_nested:
        raise ValueError(f"{name} is a {'meta' if x.is_meta else 'nested'} tensor")
    x = x.full_tensor() if hasattr(x, "full_tensor") else x
    if x.is_quantized or x.layout != torch.strided:
        x = x.dequantize() if x.is_quantized else x.to_dense()
    x = x.detach().cpu().resolve_neg()
    x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
    dtype = dtype_name(x)
    if dtype not in FLOATS and dtype not in WHOLES:
        if not dtype.startswith("float8"):
            raise TypeError(f"{name} has the dtype {dtype}, which cannot be compared")
        x, dtype = x.float(), "float32"
    if x.data_ptr() % x.element_size():
        x = x.clone()
    flat = x.contiguous().as_strided((x.numel(),), (1,))
    return Tensor(flat.view(torch.uint8).numpy(), dtype, x.shape)


def _of_numpy(x: Values, name: str, dtype: str | None = None) -> Tensor:
    if x.dtype.kind == "c":
        x = np.stack([x.real, x.imag], -1)
    if not x.dtype.isnative:
        x = x.astype(x.dtype.newbyteorder("="))
    dtype = dtype or x.dtype.name
    if dtype not in FLOATS and dtype not in WHOLES:
        if not dtype.startswith(("float", "int", "uint")):
            raise TypeError(f"{name} holds {x.dtype}, and not numbers")
        x = x.astype(np.float64 if "float" in dtype else np.int64)
        dtype = x.dtype.name
    dense = x if x.flags.c_contiguous and x.flags.aligned else x.copy()
    return Tensor(dense.reshape(-1).view(np.uint8), dtype, x.shape)


class _Lent:
    """A DLPack array whose bf16 or fp8 elements reach NumPy as unsigned integers."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype: str | None = None

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        python, text = ctypes.py_object, ctypes.c_char_p
        name_of = ctypes.PYFUNCTYPE(text, python)(("PyCapsule_GetName", ctypes.pythonapi))
        address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, python, text)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        name = name_of(capsule)
        # On a 64-bit host a DLTensor has its type at byte 20, and a versioned one starts at byte 32.
        start = {b"dltensor": 20, b"dltensor_versioned": 52}[name]
        code_and_bits = (ctypes.c_uint8 * 2).from_address(address_of(capsule, name) + start)
        self.dtype = DLPACK_FLOATS.get((code_and_bits[0], code_and_bits[1]))
        if self.dtype:
            code_and_bits[0] = 1
        return capsule


def values_of(tensor: Tensor) -> Values:
    wide = tensor if tensor.dtype == "float64" else tensor.cast("float64")
    return np.frombuffer(wide.to_bytes(), np.float64).reshape(tensor.shape)


def place_of(x: Any) -> tuple[str, str]:
    """The backend and the device that an array lies on, as a cell has them."""
    if is_torch(x) and x.is_cuda:
        return "cuda", sys.modules["torch"].cuda.get_device_name(x.device)
    if is_torch(x) and x.is_mps:
        return "metal", "mps"
    if is_jax(x) and (device := next(iter(x.devices()))).platform == "gpu":
        return "cuda", device.device_kind
    return "cpu", x.device.type if is_torch(x) else "cpu"


def arrays_in(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array in nested lists, tuples and dicts, with its path."""
    if is_array(tree):
        yield path, tree
    elif isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from arrays_in(branch, f"{path}[{key!r}]")
    elif isinstance(tree, list | tuple):
        for at, branch in enumerate(tree):
            yield from arrays_in(branch, f"{path}[{at}]")


def mapped(tree: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """The same tree with each array changed. A part in which none changes is the same object."""
    if is_array(tree):
        return change(path, tree)
    if isinstance(tree, Mapping):
        items = {key: mapped(it, change, f"{path}[{key!r}]") for key, it in tree.items()}
        if all(items[key] is it for key, it in tree.items()):
            return tree
        kind: Any = type(tree)
        return kind(**items) if hasattr(tree, "__dataclass_fields__") else items
    if isinstance(tree, list | tuple):
        parts = [mapped(it, change, f"{path}[{at}]") for at, it in enumerate(tree)]
        if all(new is old for new, old in zip(parts, tree, strict=True)):
            return tree
        return getattr(tree, "_make", type(tree))(parts)
    return tree
