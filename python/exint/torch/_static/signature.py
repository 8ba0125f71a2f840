"""Between a model's arguments and results, which may be nested, and a graph's flat lists of tensors."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ...errors import InvalidError, UnsupportedError, WrongTypeError


@dataclass(frozen=True)
class Nest:
    """A nested value without its tensors, in whose places the class Tensor stands."""

    leaves: list[Any]
    spec: pytree.TreeSpec

    @staticmethod
    def split(value: Any, what: str) -> tuple["Nest", list[Tensor]]:
        leaves, spec = pytree.tree_flatten(value)
        for leaf in leaves:
            if not isinstance(leaf, Tensor | int | float | str | None):
                raise WrongTypeError(f"{what} holds a {type(leaf).__name__}; expected tensors")
            if isinstance(leaf, Tensor) and not leaf.is_cpu:
                raise UnsupportedError(f"{what} is on {leaf.device}; static training runs on the CPU")
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        return Nest([Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves], spec), tensors

    def join(self, tensors: Sequence[Any]) -> Any:
        rest = iter(tensors)
        return pytree.tree_unflatten([next(rest) if leaf is Tensor else leaf for leaf in self.leaves], self.spec)

    def names(self, stem: str) -> list[str]:
        count = self.leaves.count(Tensor)
        return [stem] if count == 1 else [f"{stem}_{i}" for i in range(count)]


class Signature:
    """The arguments of one call. Later calls must have the same, but for their tensors' contents and sizes."""

    def __init__(self, model: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        declared = inspect.signature(model.forward).parameters.values()
        self.positions = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.positions += [f"input_{i}" for i in range(len(self.positions), len(args))]
        self.positional_count = len(args)
        self.arguments = {name: Nest.split(value, name)[0] for name, value in self._by_name(args, kwargs).items()}
        self.kinds = [(x.dtype, x.ndim) for x in pytree.tree_leaves((args, dict(kwargs))) if isinstance(x, Tensor)]

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if len(args) > len(self.positions):
            raise InvalidError(f"there are {len(args)} arguments; the model takes {len(self.positions)}")
        return dict(zip(self.positions, args, strict=False), **kwargs)

    def input_names(self) -> list[str]:
        return [name for argument, nest in self.arguments.items() for name in nest.names(argument)]

    def tensors_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        given, tensors = self._by_name(args, kwargs), []
        if given.keys() != self.arguments.keys():
            raise InvalidError(f"the arguments are {list(given)}, but the first sample's were {list(self.arguments)}")
        for name, expected in self.arguments.items():
            nest, found = Nest.split(given[name], name)
            if nest != expected:
                raise InvalidError(f"{name} differs from the first sample's in more than its tensors")
            tensors += found
        for name, x, (dtype, rank) in zip(self.input_names(), tensors, self.kinds, strict=True):
            if (x.dtype, x.ndim) != (dtype, rank):
                raise InvalidError(
                    f"{name} is {x.dtype} with {x.ndim} axes; the first sample's was {dtype} with {rank}"
                )
        return tensors

    def call(self, model: nn.Module, tensors: Sequence[Tensor]) -> Any:
        """On copies, as the model may write to its arguments, or return one."""
        values, rest = {}, [x.clone() for x in tensors]
        for name, nest in self.arguments.items():
            values[name], rest = nest.join(rest), rest[nest.leaves.count(Tensor) :]
        return model(*[values.pop(name) for name in self.positions[: self.positional_count]], **values)
