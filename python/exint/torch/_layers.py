"""Linear and Conv2d layers that multiply in integers, and putting them in the place of a model's own."""

import copy
import fnmatch
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._arguments import items
from ..errors import InvalidError
from ..train._config import DotGeneral, expect
from ..train._geometry import CONV, DOT, contraction, window
from ..train._stored import Freezer, QuantMode
from ._products import run

Model = TypeVar("Model", bound=nn.Module)


class Quantized:
    """What both layers add to PyTorch's: `config`, which is the layer's own copy. There are no further parameters."""

    config: DotGeneral
    _stand_in: Callable[[Tensor, list[int]], Tensor] | None = None  # for the product, during an export

    def _configure(self, config: DotGeneral) -> None:
        expect(config, "config", DotGeneral)
        self.config = copy.deepcopy(config)

    def _bits(self) -> str:
        products = {"fwd": self.config.fwd, "dlhs": self.config.dlhs, "drhs": self.config.drhs}
        return "".join(f", {name}_bits=({p.lhs.bits}, {p.rhs.bits})" for name, p in products.items())


class Linear(nn.Linear, Quantized):
    def __init__(self, *arguments: Any, config: DotGeneral, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._configure(config)

    def forward(self, input: Tensor) -> Tensor:
        if self._stand_in is not None:
            return self._stand_in(input, [*input.shape[:-1], self.out_features])
        geometry = contraction((([-1], [1]), ([], [])), input.ndim, 2)
        return run(DOT, self.config._flat(), self.config.fwd, geometry, input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._bits()}"


def _pair(value: Any) -> list[int]:
    return [value, value] if isinstance(value, int) else (list(value) * 2)[:2]


def _is_channels_last(tensor: Tensor) -> bool:
    """PyTorch's convolutions go by the order of all four strides, even of an axis of one element."""
    n, c, h, w = tensor.stride()
    return bool(c < n and c <= w <= h <= n and not tensor.is_contiguous())


class Conv2d(nn.Conv2d, Quantized):
    """A depthwise one uses `config.fwd` alone, and has its gradients in float."""

    def __init__(self, *arguments: Any, config: DotGeneral, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._configure(config)

    def _flat(self) -> list[float]:
        """A depthwise layer's sums are too thin to gain from integers, and backward products take no shared axes."""
        fwd, is_depthwise = self.config.fwd, self.groups == self.in_channels > 1
        has_shared_axes = fwd.lhs.calib_shared_axes is not None or fwd.rhs.calib_shared_axes is not None
        return fwd._flat() if is_depthwise or has_shared_axes else self.config._flat()

    def _zero_padding(self) -> list[int] | None:
        """Rows and columns on each side, if the padding is that simple."""
        if self.padding_mode != "zeros":
            return None
        left, right, top, bottom = self._pads()
        return [top, left] if left == right and top == bottom else None

    def _window(self) -> dict[str, Any]:
        """As ONNX's attributes, for an input that has any other padding already."""
        pads = (self._zero_padding() or [0, 0]) * 2
        return {"strides": _pair(self.stride), "dilations": _pair(self.dilation), "group": self.groups, "pads": pads}

    def _pads(self) -> list[int]:
        """Left, right, top and bottom. As in PyTorch, `padding` may have been assigned since the layer was made."""
        if self.padding_mode != "zeros":
            return list(self._reversed_padding_repeated_twice)
        if isinstance(self.padding, str):
            pairs = zip(_pair(self.kernel_size), _pair(self.dilation), strict=True)
            down, across = ((size - 1) * step if self.padding == "same" else 0 for size, step in pairs)
        else:
            down, across = (2 * pad for pad in _pair(self.padding))
        return [across // 2, across - across // 2, down // 2, down - down // 2]

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim == 3:
            return self.forward(input[None])[0]
        if input.ndim != 4:
            raise InvalidError(f"the input has the shape {tuple(input.shape)}; expected 3 or 4 axes")
        padding, stride, dilation = self._zero_padding(), _pair(self.stride), _pair(self.dilation)
        keeps_channels_last = _is_channels_last(input) or _is_channels_last(self.weight)
        if padding is None:
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            input, padding = nn.functional.pad(input, self._pads(), mode), [0, 0]
        if self._stand_in is not None:
            reach = [(self.kernel_size[i] - 1) * dilation[i] + 1 for i in range(2)]
            sizes = [(input.shape[2 + i] + 2 * padding[i] - reach[i]) // stride[i] + 1 for i in range(2)]
            return self._stand_in(input, [input.shape[0], self.out_channels, *sizes])
        geometry = window(input.shape[2:], self.kernel_size, stride, padding, 1, dilation, self.groups)
        x, w, fwd = input.permute(0, 2, 3, 1), self.weight.permute(2, 3, 1, 0), self.config.fwd
        output = run(CONV, self._flat(), fwd, geometry, x, w, self.bias).permute(0, 3, 1, 2)
        return output if keeps_channels_last else output.contiguous()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._bits()}"


_SWAPS: dict[type, type[nn.Module]] = {nn.Linear: Linear, Linear: Linear, nn.Conv2d: Conv2d, Conv2d: Conv2d}


def _chosen(model: nn.Module, filter: Callable[[str], bool] | str | Iterable[str] | None) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {n: m for n, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)}
    if filter is None or callable(filter):
        return {name: layer for name, layer in layers.items() if filter is None or filter(name)}
    chosen: dict[str, nn.Module] = {}
    for pattern in [filter] if isinstance(filter, str) else items(filter, "filter"):
        expect(pattern, "a pattern in filter", str)
        matches = {name: layer for name, layer in layers.items() if fnmatch.fnmatchcase(name, pattern)}
        if not matches:
            raise InvalidError(f"filter: no Linear or Conv2d has a name like {pattern!r}")
        chosen |= matches
    return chosen


def _keep_to_the_layers(module: nn.Module, inputs: object) -> None:
    """A hook of any kind stops PyTorch's encoder layer from bypassing its Linear layers when it is evaluated."""


def convert(
    model: Model, config: DotGeneral, filter: Callable[[str], bool] | str | Iterable[str] | None = None
) -> Model:
    """Makes the model's Linear and Conv2d layers exint's, in place, and returns it.

    Parameters, hooks and `state_dict` keys stay. `filter` chooses layers by name: a function, or patterns such as
    "blocks.*". Subclasses of those layers may have their own ways, and stay as they are, with a warning.
    """
    expect(model, "model", nn.Module)
    expect(config, "config", DotGeneral)
    config.__post_init__()
    chosen = _chosen(model, filter)
    for layer in chosen.values():
        layer.__class__ = _SWAPS.get(type(layer), type(layer))
        if isinstance(layer, Quantized):
            layer._configure(config)
    if skipped := [name for name, layer in chosen.items() if not isinstance(layer, Quantized)]:
        warnings.warn(f"these layers are subclasses, and stay in float: {', '.join(skipped)}", stacklevel=2)
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and not module._forward_pre_hooks:
            module.register_forward_pre_hook(_keep_to_the_layers)
        if isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
    return model


def quantized_layers(model: nn.Module) -> dict[str, Linear | Conv2d]:
    expect(model, "model", torch.nn.Module)
    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, Linear | Conv2d)}
    if not layers:
        raise InvalidError("the model has no layers of exint's: call exint.torch.convert first")
    return layers


def set_mode(model: nn.Module, mode: QuantMode | str) -> None:
    """Gives the weights of exint's layers a Freezer in that mode: "convert", a forward pass, and then "serve"."""
    for layer in quantized_layers(model).values():
        weights = layer.config.fwd.rhs
        hook = Freezer(mode, getattr(weights.preprocess, "stored", None))
        weights.preprocess = None if hook.mode is QuantMode.TRAIN else hook
