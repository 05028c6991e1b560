"""A ported model as an ONNX file, run by ONNX Runtime. Its nodes belong to the modules that they were exported from."""

from __future__ import annotations

import ast
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from ._arrays import Values
from ._culprit import Node
from ._events import Event, Slot
from ._judge import described
from ._spill import Spill

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise ImportError("an ONNX model needs `pip install onnx onnxruntime`") from error

# How many tensors one run is asked for.
FETCHED = 64

Call = tuple[str, int]


class OnnxPort:
    """`stacks` has each of the reference's calls in order, with those around it. `inputs` are by name."""

    def __init__(
        self,
        source: Any,
        inputs: Mapping[str, Any],
        stacks: dict[Call, list[Call]],
        folds: dict[Call, Call],
        rename: Callable[[str], str | None],
    ) -> None:
        self.source, self.inputs, self.is_whole = source, inputs, not stacks
        self.model = _loaded(source)
        graph = self.model.graph
        self.outputs = [it.name for it in graph.output]
        self.members = _members(graph, stacks, rename)
        # A batch norm is often folded into the convolution before it, whose node then has the norm's output.
        self.folded = {
            norm: conv
            for norm, conv in folds.items()
            if (norm in self.members) != (conv in self.members)
        }
        for norm, conv in self.folded.items():
            self.members[norm] = self.members[conv] = self.members.get(norm) or self.members[conv]
        parents = {call for stack in stacks.values() for call in stack}
        self.edges = {Event("", 0, True): self.outputs}
        readers = defaultdict(set)
        for at, node in enumerate(graph.node):
            for name in node.input:
                readers[name].add(at)
        made = {
            name
            for node in graph.node
            if node.op_type not in ("Constant", "Identity")
            for name in node.output
        }
        for call, members in self.members.items():
            own = [name for at in members for name in graph.node[at].output if name]
            if call not in self.folded.values():
                self.edges[Event(*call, True)] = [
                    it for it in own if it in self.outputs or readers[it] - set(members)
                ]
            if call not in parents and call not in self.folded:
                read = dict.fromkeys(name for at in members for name in graph.node[at].input)
                self.edges[Event(*call, False)] = [
                    it for it in read if it in made and it not in own
                ]
        exported = {name for name, _ in self.members}
        self.calls = Counter(name for name, _ in stacks if name in exported)
        self.calls[""] = 1
        self._spill = Spill()
        self._values = self._fetched(
            list(dict.fromkeys(it for names in self.edges.values() for it in names))
        )

    def _fetched(self, names: list[str]) -> dict[str, Callable[[], Values]]:
        graph, is_session = self.model.graph, isinstance(self.source, onnxruntime.InferenceSession)
        del graph.output[len(self.outputs) :]
        graph.output.extend(onnx.ValueInfoProto(name=it) for it in names if it not in self.outputs)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if path := _path_of(self.source):
            folder = os.path.dirname(os.path.abspath(path))
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", folder
            )
        providers = self.source.get_providers() if is_session else ["CPUExecutionProvider"]
        values: dict[str, Callable[[], Values]] = {}
        try:
            session = (
                self.source
                if is_session and self.is_whole
                else onnxruntime.InferenceSession(
                    self.model.SerializeToString(), options, providers
                )
            )
            feed = self._feed([it.name for it in session.get_inputs()])
            for start in range(0, len(names), FETCHED):
                some = names[start : start + FETCHED]
                results = zip(some, session.run(some, feed), strict=True)
                values |= {
                    name: self._spill.keep(it)
                    for name, it in results
                    if isinstance(it, np.ndarray) and it.dtype.kind in "biuf"
                }
        except ValueError:
            raise
        except Exception as error:
            raise ValueError(f"ONNX Runtime cannot run ported_model: {described(error)}") from error
        return values

    def _feed(self, wanted: list[str]) -> dict[str, Values]:
        """By name, or else in order."""
        given = dict(self.inputs)
        if not set(wanted) <= given.keys():
            if len(given) != len(wanted):
                raise ValueError(f"ported_model takes {wanted}, and inputs has {list(given)}")
            others = (it for name, it in self.inputs.items() if name not in wanted)
            given = {name: given[name] if name in given else next(others) for name in wanted}
        types = {it.name: it.type.tensor_type.elem_type for it in self.model.graph.input}
        arrays = {name: given[name].detach().cpu() for name in wanted}
        return {
            name: (it.double() if it.is_floating_point() else it)
            .numpy()
            .astype(onnx.helper.tensor_dtype_to_np_dtype(types[name]))
            for name, it in arrays.items()
        }

    def tensors(self, event: Event, slots: list[Slot]) -> dict[str, torch.Tensor]:
        """Of the tensors that cross a module's edge, each slot gets the nearest one of its shape."""
        names = [it for it in self.edges.get(event, []) if it in self._values]
        arrays = [torch.from_numpy(np.array(self._values[it]())) for it in names]
        is_root = not event.module
        distances = [
            (
                float((it.double() - slot.tensor.cpu().double()).abs().nan_to_num(1e300).mean()),
                at,
                slot.name,
            )
            for slot in slots
            for at, it in enumerate(arrays)
            if it.shape == slot.tensor.shape
            and it.is_floating_point() == slot.tensor.is_floating_point()
            and (is_root or it.is_floating_point())
        ]
        paired: dict[str, int] = {}
        for _, at, name in sorted(distances):
            if name not in paired and at not in paired.values():
                paired[name] = at
        if is_root and arrays and slots and not paired:
            paired[slots[0].name] = 0
        return {name: arrays[at] for name, at in paired.items()}

    def weights(self) -> dict[str, torch.Tensor]:
        """An exporter transposes and folds them, so the reference's stand for them."""
        return {}

    def as_shipped(self) -> OnnxPort | None:
        """The same file with the fusions that fetching its inner tensors prevents, if that gives other bits."""
        shipped = OnnxPort(self.source, self.inputs, {}, {}, str)
        is_same = all(
            np.array_equal(get(), self._values[name]()) for name, get in shipped._values.items()
        )
        return None if is_same else shipped

    def nodes(self, blamed: Event, until: Event) -> list[Node]:
        call, graph = (blamed.module, blamed.call), self.model.graph
        members = set(
            self.members.get(call, [] if blamed.module or self.is_whole else range(len(graph.node)))
        )
        members -= {at for inner in self.members.values() if set(inner) < members for at in inner}
        own = [graph.node[at] for at in sorted(members) if graph.node[at].op_type != "Constant"]
        values = (
            self._fetched([name for node in own for name in node.output if name]) if own else {}
        )
        makers: dict[str, Node] = {}
        for node in own:
            before = [makers[it] for it in node.input if it in makers]
            for name in (it for it in node.output if it in values):
                if (value := torch.from_numpy(np.array(values[name]()))).is_floating_point():
                    makers[name] = Node(node.op_type, before, value)
        return list(makers.values())


def _path_of(source: Any) -> str | None:
    return (
        os.fspath(source)
        if isinstance(source, str | os.PathLike)
        else getattr(source, "_model_path", None)
    )


def _loaded(source: Any) -> Any:
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    try:
        if path := _path_of(source):
            return onnx.load(path, format="protobuf", load_external_data=False)
        return onnx.load_from_string(source if isinstance(source, bytes) else source._model_bytes)
    except Exception as error:
        raise ValueError(f"ported_model cannot be read as ONNX: {described(error)}") from error


def _scope(name: str) -> str:
    """As TorchScript's exporter calls a module: its own name, after that of the list that holds it."""
    parts = name.split(".")
    start = max((at for at, it in enumerate(parts) if not it.isdigit()), default=0)
    return ".".join(parts[start:])


def _members(
    graph: Any, stacks: dict[Call, list[Call]], rename: Callable[[str], str | None]
) -> dict[Call, list[int]]:
    """The nodes of each call, those of the calls inside it included."""
    by_path: dict[tuple[str, ...], Call] = {}
    repeats: Counter[tuple[str, ...]] = Counter()
    for call, stack in stacks.items():
        path = tuple(_scope(rename(name) or name) for name, _ in [*stack, call] if name)
        if path and rename(call[0]):
            by_path[(*path[:-1], f"{path[-1]}_{repeats[path]}" if repeats[path] else path[-1])] = (
                call
            )
            repeats[path] += 1
    counts = Counter(name for name, _ in stacks)
    called_once = {rename(name): (name, 0) for name, count in counts.items() if name and count == 1}

    def owner(node: Any, wrappers: int) -> Call | None:
        listed = next(
            (it.value for it in node.metadata_props if it.key == "pkg.torch.onnx.name_scopes"), None
        )
        if listed:
            # This exporter does not tell a module's calls apart.
            names = (
                ".".join(it.split(".")[wrappers:]) for it in reversed(ast.literal_eval(listed)[:-1])
            )
            return next((called_once[it] for it in names if it in called_once), None)
        path = tuple(node.name.split("/")[1 + wrappers : -1])
        return next(
            (by_path[path[:end]] for end in range(len(path), 0, -1) if path[:end] in by_path), None
        )

    # A model is often exported inside a wrapper or two.
    owners = max(
        ([owner(node, depth) for node in graph.node] for depth in range(3)),
        key=lambda it: len(set(it)),
    )
    members = defaultdict(list)
    for at, inmost in enumerate(owners):
        for around in [*stacks[inmost], inmost] if inmost else []:
            if around[0]:
                members[around].append(at)
    return dict(members)
