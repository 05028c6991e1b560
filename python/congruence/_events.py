"""A model's run as events: the tensors that go into each module, and those that come out."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ._arrays import arrays_in, mapped


class Event(NamedTuple):
    module: str
    # How many times the module had been called before.
    call: int
    is_output: bool


@dataclass
class Slot:
    """One tensor of an event."""

    name: str
    # What another implementation may have it under, the surest first.
    keys: list[Any]
    tensor: torch.Tensor


# Gets the calls that are under way too, outermost first. It may give other tensors for some slots, by name.
Listener = Callable[[Event, list[Slot], list[Event]], Mapping[str, torch.Tensor] | None]


def plain_name(name: str) -> str:
    """Without what `torch.compile` adds."""
    return ".".join(it for it in name.split(".") if it != "_orig_mod")


def modules_of(model: Any) -> dict[str, torch.nn.Module]:
    """Those below the model itself that can have hooks."""
    named = model.named_modules() if isinstance(model, torch.nn.Module) else []
    modules: dict[str, torch.nn.Module] = {}
    for name, module in named:
        if plain_name(name) and not isinstance(module, torch.jit.ScriptModule):
            modules.setdefault(plain_name(name), module)
    return modules


def weights_of(model: Any) -> dict[str, torch.Tensor]:
    if not isinstance(model, torch.nn.Module):
        return {}
    named = [*model.named_parameters(), *model.named_buffers()]
    return {plain_name(name): it.detach() for name, it in named}


def suited(inputs: Any, model: Any) -> Any:
    """A copy of the inputs on a model's device, with floats in its dtype."""
    like = next((it for it in weights_of(model).values() if it.is_floating_point()), None)

    def moved(_: str, x: Any) -> Any:
        if like is None or not isinstance(x, torch.Tensor):
            return x
        return x.to(like.device, like.dtype if x.is_floating_point() else x.dtype)

    detached = mapped(inputs, lambda _, x: x.detach() if isinstance(x, torch.Tensor) else x)
    return mapped(copy.deepcopy(detached), moved)


def parameters_of(module: Any) -> list[str]:
    forward = getattr(getattr(module, "_orig_mod", module), "forward", module)
    return _positional(getattr(forward, "__func__", forward))[inspect.ismethod(forward) :]


@functools.lru_cache(maxsize=256)
def _positional(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)
    ]


def _tensors(tree: Any) -> list[tuple[str, torch.Tensor]]:
    tensors = ((path, it) for path, it in arrays_in(tree) if isinstance(it, torch.Tensor))
    return [(path, it) for path, it in tensors if not it.is_nested]


def run(model: Any, inputs: Any, modules: Mapping[str, torch.nn.Module], listen: Listener) -> None:
    """The model itself is the module with no name."""
    calls: Counter[str] = Counter()
    stack: list[Event] = []

    def enter(name: str, module: Any, args: Any, kwargs: Any) -> Any:
        event, names = Event(name, calls[name], False), parameters_of(module)
        calls[name] += 1
        labels = [names[at] if at < len(names) else f"argument {at}" for at in range(len(args))]
        places = {label: at for at, label in [*enumerate(names), *enumerate(labels)]}
        given = dict(zip(labels, args, strict=True)) | kwargs
        slots = [
            Slot(label + path, [(label, path), (places.get(label, label), path)], x)
            for label, value in given.items()
            for path, x in _tensors(value)
        ]
        others = listen(event, slots, stack) or {}
        stack.append(event)
        given = {
            it: mapped(value, others.get, it) if others else value for it, value in given.items()
        }
        return tuple(given[it] for it in labels), {it: given[it] for it in kwargs}

    def leave(name: str, _: Any, __: Any, output: Any) -> Any:
        while (event := stack.pop()).module != name:
            # A call that raised has not ended.
            pass
        tensors = _tensors(output)
        slots = [
            Slot(f"output{path}", [path, (at, len(tensors)), *["first"][at:]], x)
            for at, (path, x) in enumerate(tensors)
        ]
        others = listen(event._replace(is_output=True), slots, stack)
        return mapped(output, others.get, "output") if others else None

    with contextlib.ExitStack() as hooks, torch.no_grad():
        # PyTorch's encoder would pack a padded batch into nested tensors, whose steps cannot be followed.
        for module in model.modules() if isinstance(model, torch.nn.Module) else []:
            if isinstance(module, torch.nn.TransformerEncoder) and module.use_nested_tensor:
                hooks.callback(setattr, module, "use_nested_tensor", True)
                module.use_nested_tensor = False
        # The user's own hooks are part of what a module does, so they run between these two.
        for name, module in modules.items():
            entering = functools.partial(enter, name)
            hooks.callback(
                module.register_forward_pre_hook(entering, prepend=True, with_kwargs=True).remove
            )
            hooks.callback(module.register_forward_hook(functools.partial(leave, name)).remove)
        args, kwargs = enter(
            "", model, *(((), dict(inputs)) if isinstance(inputs, Mapping) else (inputs, {}))
        )
        leave("", model, args, model(*args, **kwargs))


def is_within(name: str, others: Iterable[str]) -> bool:
    return any(not it or name == it or name.startswith(f"{it}.") for it in others)
