"""Linear layers and convolutions that multiply in integers."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InvalidError
from ..train._config import DotGeneral, expect
from ..train._geometry import CONV, DOT, contraction, window
from ._kernels import kernel_of
from ._products import run


class Quantized:
    """What all layers add to PyTorch's: `config`, which is the layer's own copy. There are no further parameters."""

    config: DotGeneral
    weight: Tensor
    bias: Tensor | None
    _summed_axis = 1  # of a matrix of weights
    _stand_in: Callable[..., Tensor] | None = None  # for the product, during an export

    def _configure(self, config: DotGeneral) -> None:
        expect(config, "config", DotGeneral)
        self.config = copy.deepcopy(config)

    def _multiply(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self._stand_in is not None:
            torch._check(x.shape[-1] == weight.shape[self._summed_axis])
            return self._stand_in(x, [*x.shape[:-1], weight.shape[1 - self._summed_axis]])
        geometry = contraction((([-1], [self._summed_axis]), ([], [])), x.ndim, 2)
        return run(DOT, self.config._flat(), self.config.fwd, geometry, x, weight, bias)

    def _bits(self) -> str:
        products = {"fwd": self.config.fwd, "dlhs": self.config.dlhs, "drhs": self.config.drhs}
        has_groups = self.config.group_size and not isinstance(self, _Convolution)
        groups = f", group_size={self.config.group_size}" if has_groups else ""
        return "".join(f", {name}_bits=({p.lhs.bits}, {p.rhs.bits})" for name, p in products.items()) + groups


class Linear(nn.Linear, Quantized):
    def __init__(self, *arguments: Any, config: DotGeneral, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._configure(config)

    def forward(self, input: Tensor) -> Tensor:
        return self._multiply(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._bits()}"


def _is_channels_last(tensor: Tensor) -> bool:
    """PyTorch's convolutions go by the order of all strides, even of an axis of one element."""
    n, c, *spatial = tensor.stride()
    order = [c, *reversed(spatial), n]
    is_rising = all(order[i] <= order[i + 1] for i in range(len(order) - 1))
    return bool(len(spatial) > 1 and c < n and is_rising and not tensor.is_contiguous())


class _Convolution(nn.modules.conv._ConvNd):
    """A depthwise one uses `config.fwd` alone, and has its gradients in float."""

    def __init__(self, *arguments: Any, config: DotGeneral, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._configure(config)

    def _flat(self) -> list[float]:
        """A depthwise layer's sums are too thin to gain from integers. Nor can the backward products serve a `fwd` with
        shared axes, or one that was assigned and quantizes other operands than they expect."""
        fwd, is_depthwise = self.config.fwd, self.groups == self.in_channels > 1
        has_shared_axes = fwd.lhs.calib_shared_axes is not None or fwd.rhs.calib_shared_axes is not None
        saved = (fwd.lhs, self.config.drhs.rhs), (fwd.rhs, self.config.dlhs.rhs)
        fits = all((own.bits is None) == (later.use_fwd_quant is None) for own, later in saved)
        flat: list[float] = (fwd if is_depthwise or has_shared_axes or not fits else self.config)._flat()
        return flat

    def _each(self, value: Any) -> list[int]:
        """As in PyTorch, an attribute may have been assigned a plain number since the layer was made."""
        count = len(self.kernel_size)
        return [value] * count if isinstance(value, int) else (list(value) * count)[:count]

    def _reaches(self) -> list[int]:
        return [(size - 1) * step + 1 for size, step in zip(self.kernel_size, self._each(self.dilation), strict=True)]

    def _pads(self) -> list[int]:
        """Before and after each spatial axis, from the last."""
        if self.padding_mode != "zeros":
            return list(self._reversed_padding_repeated_twice)
        if isinstance(self.padding, str):
            totals = [reach - 1 if self.padding == "same" else 0 for reach in self._reaches()]
        else:
            totals = [2 * pad for pad in self._each(self.padding)]
        return [pad for total in reversed(totals) for pad in (total // 2, total - total // 2)]

    def _zero_padding(self) -> list[int] | None:
        """For each axis, if it is that simple."""
        pads = self._pads()
        return pads[::2][::-1] if self.padding_mode == "zeros" and pads[::2] == pads[1::2] else None

    def _window(self) -> dict[str, Any]:
        """As ONNX's attributes, for an input that has any other padding already."""
        pads = (self._zero_padding() or self._each(0)) * 2
        strides, dilations = self._each(self.stride), self._each(self.dilation)
        return {"strides": strides, "dilations": dilations, "group": self.groups, "pads": pads}

    def _is_batched(self, input: Tensor) -> bool:
        rank = len(self.kernel_size) + 2
        if input.ndim not in (rank - 1, rank):
            raise InvalidError(f"the input has the shape {tuple(input.shape)}; expected {rank - 1} or {rank} axes")
        return bool(input.ndim == rank)

    def _convolve(self, x: Tensor, stride: Any, padding: Any, spacing: Any, keeps_channels_last: bool) -> Tensor:
        geometry = window(
            x.shape[2:], self.kernel_size, stride, padding, spacing, self._each(self.dilation), self.groups
        )
        x, w, fwd = x.movedim(1, -1), kernel_of(self.weight, self.groups, self.transposed), self.config.fwd
        if x.ndim == 3:  # a single row
            rows = run(CONV, self._flat(), fwd, geometry, x[:, None], w[None], self.bias)
            return rows[:, 0].movedim(-1, 1).contiguous()
        output = run(CONV, self._flat(), fwd, geometry, x, w, self.bias).movedim(-1, 1)
        return output if keeps_channels_last else output.contiguous()

    def _exported(self, x: Tensor, sizes: list[int], **attributes: list[int]) -> Tensor:
        torch._check(x.shape[1] == self.in_channels)
        output: Tensor = self._stand_in(x, [x.shape[0], self.out_channels, *sizes], **attributes)
        return output

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}{self._bits()}"


class _Ordinary(_Convolution):
    def forward(self, input: Tensor) -> Tensor:
        if not self._is_batched(input):
            return self.forward(input[None])[0]
        padding, stride = self._zero_padding(), self._each(self.stride)
        keeps_channels_last = _is_channels_last(input) or _is_channels_last(self.weight)
        if padding is None:
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            input, padding = nn.functional.pad(input, self._pads(), mode), self._each(0)
        if self._stand_in is None:
            return self._convolve(input, stride, padding, 1, keeps_channels_last)
        axes = zip(input.shape[2:], padding, self._reaches(), stride, strict=True)
        return self._exported(input, [(size + 2 * pad - reach) // step + 1 for size, pad, reach, step in axes])


class _Transposed(_Convolution):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        stride, padding, dilation = (self._each(value) for value in (self.stride, self.padding, self.dilation))
        is_batched = self._is_batched(input)
        more = self._each(
            self._output_padding(input, output_size, stride, padding, self.kernel_size, len(stride), dilation)
        )
        x = input if is_batched else input[None]
        axes = zip(self._reaches(), padding, more, strict=True)
        pads = [(reach - 1 - pad, reach - 1 - pad + extra) for reach, pad, extra in axes]
        if self._stand_in is None:
            output = self._convolve(x, 1, pads, stride, _is_channels_last(x) or _is_channels_last(self.weight))
        else:
            spread = zip(x.shape[2:], stride, pads, self._reaches(), strict=True)
            sizes = [(size - 1) * step + sum(pair) + 2 - reach for size, step, pair, reach in spread]
            output = self._exported(x, sizes, output_padding=[int(extra) for extra in more])
        return output if is_batched else output[0]


class Conv1d(_Ordinary, nn.Conv1d, Quantized):
    pass


class Conv2d(_Ordinary, nn.Conv2d, Quantized):
    pass


class Conv3d(_Ordinary, nn.Conv3d, Quantized):
    pass


class ConvTranspose1d(_Transposed, nn.ConvTranspose1d, Quantized):
    pass


class ConvTranspose2d(_Transposed, nn.ConvTranspose2d, Quantized):
    pass


class ConvTranspose3d(_Transposed, nn.ConvTranspose3d, Quantized):
    pass


def _keep_to_the_layers(module: nn.Module, inputs: object) -> None:
    """A hook of any kind stops PyTorch's encoder layer from bypassing its Linear layers when it is evaluated.

    Saved models name this function, so it stays in this module.
    """
