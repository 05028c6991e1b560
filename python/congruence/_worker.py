"""`serve`, which makes a Python function a kernel of a collector.

A collector puts this module on the path of every command that it starts. It needs only the
standard library, and NumPy or PyTorch for the arrays.
"""

from __future__ import annotations

import array
import functools
import hashlib
import importlib.machinery
import inspect
import json
import math
import os
import queue
import site
import socket
import struct
import sys
import sysconfig
import threading
import time
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ._libraries import Header, NumPy, Torch, UnavailableError

PROTOCOL = 1

# Each canary is a NaN in f32, f16 and bf16, so a value that is read from one spoils the output.
MARGIN = 4096
BESIDE_INPUTS = struct.pack("<I", 0x7FB77F9D)
BESIDE_OUTPUT = struct.pack("<I", 0xFFE9FFCB)

ITEM_SIZES = {"64": 8, "32": 4, "16": 2}

Function = Callable[..., Any]


def serve(
    function: Function | Mapping[str, Function], arrays: str = "numpy", *, canaries: bool = True
) -> NoReturn:
    """Answer a collector until it hangs up, with one function or with one for each op.

    The function gets the op's inputs in order. It also gets, by name, whichever it has a parameter
    for of `out`, the attributes and the sizes. It returns the output, or fills `out`. An op's
    several outputs are returned as a tuple or a dict, or filled in under their own names.

    `arrays` is "numpy", which JAX takes too, or "torch", "torch:cuda" or "torch:mps".
    """
    channel = _Channel()
    try:
        library = Torch(arrays.partition(":")[2] or "cpu") if arrays != "numpy" else NumPy()
    except UnavailableError as why:
        channel.send({"protocol": PROTOCOL, "reason": why.args[0], "help": why.args[1]})
        sys.exit(0)
    model, driver = library.describe()
    device = {"device": model, "driver": driver, "software_device": False}
    channel.send({"protocol": PROTOCOL, **device, "exclusive": library.is_exclusive()})
    while True:
        request, contents = channel.requests.get()
        try:
            chosen = function.get(request["op"]) if isinstance(function, Mapping) else function
            if chosen is None:
                raise _RefusedError(f"The worker has no function for {request['op']}.")
            channel.send(*_answer(chosen, library, request, contents, MARGIN if canaries else 0))
        except _RefusedError as why:
            channel.send({"error": str(why), "healthy": True})
        except Exception as error:  # noqa: BLE001
            channel.send({"error": _described(error), "healthy": _is_healthy(library)})


def _is_healthy(library: NumPy | Torch) -> bool:
    """Try the device. An error that has spoiled a GPU's context is raised again by every call."""
    try:
        return library.device == "cpu" or library.echo(b"probe") == b"probe"
    except Exception:  # noqa: BLE001
        return False


class _RefusedError(Exception):
    """Holds a sentence for the cell."""


class _Channel:
    """The socket that is this process's standard input."""

    def __init__(self) -> None:
        try:
            self.socket = socket.socket(fileno=os.dup(0))
        except OSError:
            sys.exit("error: only `congruence collect` can start a worker; name it in [[kernel]]")
        self.requests: queue.SimpleQueue[tuple[Header, list[bytes]]] = queue.SimpleQueue()
        # Reading on a thread of its own notices a dead collector even while a kernel hangs.
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, header: Header, contents: bytes = b"") -> None:
        text = json.dumps({**header, "modules_sha256": _modules_sha256(len(sys.modules))}).encode()
        self.socket.sendall(struct.pack("<I", len(text)) + text)
        self.socket.sendall(contents)

    def _listen(self) -> None:
        stream = self.socket.makefile("rb")
        try:
            while True:
                request = json.loads(stream.read(*struct.unpack("<I", stream.read(4))))
                tensors = [*request["inputs"], *_outputs(request)]
                self.requests.put((request, [stream.read(_length(it)) for it in tensors]))
        finally:
            os._exit(0)


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    paths = [sysconfig.get_path(it) for it in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths += [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[1])]
    return tuple(os.path.realpath(it) + os.sep for it in paths)


def _is_users(file: object) -> bool:
    """Tell a file that the user edits from Python's own, an installed package's, and this one."""
    return isinstance(file, str) and not os.path.realpath(file).startswith(_installed_folders())


_HASHES: dict[str, bytes] = {}


@functools.lru_cache(maxsize=1)
def _modules_sha256(_count: int) -> str:
    """Hash the user's modules that are loaded. Their count says when to look again."""
    for name, module in list(sys.modules.items()):
        if name not in _HASHES:
            # Asking a lazy module for an attribute would load it.
            file = inspect.getattr_static(module, "__file__", None)
            is_source = _is_users(file) and os.path.isfile(str(file))
            _HASHES[name] = (
                hashlib.sha256(Path(str(file)).read_bytes()).digest() if is_source else b""
            )
    return hashlib.sha256(b"".join(_HASHES[name] for name in sorted(_HASHES))).hexdigest()


class _FreshLoader(importlib.machinery.SourceFileLoader):
    """Python's cache goes by a file's length and second, and so can hold code from before an edit."""

    def get_code(self, fullname: str) -> types.CodeType | None:
        if _is_users(self.path):
            return self.source_to_code(self.get_data(self.path), self.path)
        return super().get_code(fullname)


def _outputs(request: Header) -> list[Header]:
    return [request["output"], *request.get("more_outputs", [])]


def _item_size(tensor: Header) -> int:
    return ITEM_SIZES.get(tensor["dtype"][-2:], 1)


def _length(tensor: Header) -> int:
    count = tensor["view"]["storage"] if "view" in tensor else math.prod(tensor["shape"])
    return _item_size(tensor) * int(count)


def _answer(
    function: Function,
    library: NumPy | Torch,
    request: Header,
    contents: list[bytes],
    margin: int,
) -> tuple[Header, bytes]:
    wanted, count = _outputs(request), len(request["inputs"])
    tensors = [*request["inputs"], *wanted]
    canaries = [BESIDE_INPUTS] * count + [BESIDE_OUTPUT] * len(wanted)
    fences = [canary * (margin // 4) for canary in canaries]
    began = time.perf_counter_ns()
    stores = [library.upload(fences[at] + data + fences[at]) for at, data in enumerate(contents)]
    views = [
        library.view(stores[at][margin : margin + _length(it)], it) for at, it in enumerate(tensors)
    ]
    outs = {it["name"]: views[count + at] for at, it in enumerate(wanted)}

    args, keywords = _arguments(function, request, views[:count], outs)
    library.wait(None)
    uploaded = time.perf_counter_ns()
    stop = library.start_timer() if request.get("timed") else None
    result = function(*args, **keywords)
    on_device = stop() if stop else None
    library.wait(result)
    ran = time.perf_counter_ns()
    wholes = [library.download(store) for store in stores]
    spent = {
        "transfer_ns": uploaded - began + time.perf_counter_ns() - ran,
        "kernel_ns": on_device or ran - uploaded,
        "clock": "device" if on_device else "host",
    }

    header: Header = {
        "output": wanted[0],
        "more_outputs": wanted[1:],
        "input_sha256": {},
        "spent": spent,
    }
    breaches, filled = [], []
    for at, tensor in enumerate(tensors):
        whole = wholes[at]
        data = whole[margin : len(whole) - margin]
        if at < count:
            header["input_sha256"][tensor["name"]] = hashlib.sha256(data).hexdigest()
        else:
            filled.append(data)
        breaches += _breach(tensor, whole, fences[at])
    # An output that the function makes for itself has no canaries.
    if breaches or (margin and outs.keys() <= keywords.keys()):
        header["breaches"] = breaches
    results = _each_result(result, list(outs))
    for at, name in enumerate(outs):
        returned = results[at]
        if name not in keywords or (returned is not outs[name] and hasattr(returned, "dtype")):
            filled[at] = _result_bytes(library, returned, wanted[at])
    return header, b"".join(filled)


def _each_result(result: Any, names: list[str]) -> list[Any]:
    if isinstance(result, Mapping) and result.keys() >= set(names):
        return [result[name] for name in names]
    if len(names) == 1 or result is None:
        return [result] * len(names)
    if isinstance(result, (tuple, list)) and len(result) == len(names):
        return list(result)
    raise _RefusedError(
        f"The function returned {type(result).__name__}. It must return {' and '.join(names)},"
        " as a tuple or a dict."
    )


def _arguments(
    function: Function, request: Header, inputs: list[Any], outs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return inputs, {}
    named = {
        it.name: it for it in parameters if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)
    }
    keywords = {tensor["name"]: inputs[at] for at, tensor in enumerate(request["inputs"])}
    if keywords.keys() <= named.keys():
        inputs = []
    else:
        keywords = {}
        for taken in parameters[: len(inputs)]:
            named.pop(taken.name, None)
    # A parameter's own default goes before the op's, and a `dim=-1` is not the op's size of that name.
    implied = {**request["sizes"], **request.get("defaults", {})}
    for name in named.keys() - keywords.keys():
        if name in outs:
            keywords[name] = outs[name]
        elif name in request["attributes"]:
            keywords[name] = _single(request["attributes"][name])
        elif name in implied and named[name].default is inspect.Parameter.empty:
            keywords[name] = _single(implied[name])
    return inputs, keywords


def _single(value: Any) -> Any:
    """Round a real attribute to f32, as every other kernel gets it."""
    return struct.unpack("f", struct.pack("f", value))[0] if isinstance(value, float) else value


def _breach(tensor: Header, whole: bytes, fence: bytes) -> list[Header]:
    end, size = len(whole) - len(fence), _item_size(tensor)
    if whole.startswith(fence) and whole.endswith(fence):
        return []
    places = {
        (start + at - len(fence)) // size
        for start in (0, end)
        for at, byte in enumerate(fence)
        if whole[start + at] != byte
    }
    return [{"tensor": tensor["name"], "first": min(places), "count": len(places)}]


# A complex number is a last axis of two of these.
_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}

# The codes of the `array` module. A capital has no sign.
_INTEGERS = {"int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"}


def _converted(data: bytes, given: str, wanted: str) -> bytes:
    """Libraries give indices as int64, and hashes with a sign. What does not fit stays out of range."""
    if given.lower() == wanted.lower():
        return data
    count = 256 ** array.array(wanted).itemsize
    least = 0 if wanted.isupper() else -count // 2
    wholes = (max(least, min(it, least + count - 1)) for it in array.array(given, data))
    return array.array(wanted, wholes).tobytes()


def _result_bytes(library: NumPy | Torch, result: Any, wanted: Header) -> bytes:
    if not hasattr(result, "dtype"):
        raise _RefusedError(
            f"The function returned {type(result).__name__}. It must return an array, or have a"
            " parameter `out` and fill that."
        )
    dtype, shape = str(result.dtype).removeprefix("torch."), list(result.shape)
    if dtype in _PARTS:
        dtype, shape = _PARTS[dtype], [*shape, 2]
    # A kept axis of length one moves no element. A cast here would hide the kernel's own rounding.
    long, wanted_long = ([it for it in axes if it != 1] for axes in (shape, wanted["shape"]))
    if {dtype, wanted["dtype"]} <= _INTEGERS.keys() and long == wanted_long:
        return _converted(library.contents(result), _INTEGERS[dtype], _INTEGERS[wanted["dtype"]])
    if dtype != wanted["dtype"] or long != wanted_long:
        raise _RefusedError(
            f"The function returned {dtype} {shape} in place of {wanted['dtype']} {wanted['shape']}."
        )
    return library.contents(result)


def _described(error: Exception) -> str:
    ours = (__file__, inspect.getfile(NumPy))
    frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename not in ours]
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    # The collector keeps less, and takes out any secret before it makes its own cut.
    return f"The function raised {type(error).__name__}{where}: {error}"[:100_000]


def main() -> None:
    """Serve one function of a file that knows nothing of this module."""
    file, name, arrays = sys.argv[1:]
    sys.argv = [file]
    sys.path.insert(0, str(Path(file).parent))
    machinery = importlib.machinery
    loaders = [
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_FreshLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    ]
    sys.path_hooks.insert(0, machinery.FileFinder.path_hook(*loaders))
    sys.path_importer_cache.clear()
    module = types.ModuleType(Path(file).stem)
    module.__file__ = file
    sys.modules.setdefault(module.__name__, module)
    # The collector hashes this file itself.
    _HASHES[module.__name__] = b""
    code = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
    exec(code, module.__dict__)  # noqa: S102
    if not callable(getattr(module, name, None)):
        sys.exit(f"{file} has no function `{name}`.")
    serve(getattr(module, name), arrays)
