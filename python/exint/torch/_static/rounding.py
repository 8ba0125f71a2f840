"""The parts of a quantized file that are learned, as functions of the model's tensors.

Scales are learned as in Esser et al.'s learned step size quantization, but as gains on what calibration found: a
parameter is a gain's logarithm. So one learning rate suits scales of any size, and weight decay leads back to the
start.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]  # as in a state_dict

_LEAST_SCALE = 1e-18  # the product of two is a normal float
_LARGEST_BIAS = 1.5 * 2**30  # leaves room for the sums in int32, and for a bias that the quantizer has set to 2^30


def _straight_through(values: Tensor, rounded: Tensor) -> Tensor:
    return rounded.detach() + (values - values.detach())


class _Dequantize(torch.autograd.Function):
    """(codes - zero) * scale, where the codes are those of `x`. Rounding counts as the identity in the gradients."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, zero: Tensor, codes: Tensor, low: int, high: int) -> Tensor:
        ctx.save_for_backward(x, scale, zero, codes)
        ctx.bounds = low - 0.5, high + 0.5
        return codes.float().sub_(zero).mul_(scale)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, zero, codes = ctx.saved_tensors
        steps = x / scale
        kept = steps.clamp(*(bound - float(zero) for bound in ctx.bounds))
        passed = gradient * (kept == steps)
        by_scale = codes.float().sub_(zero).mul_(gradient).addcmul_(passed, kept, value=-1).sum_to_size(scale.shape)
        by_zero = (passed - gradient).sum() * scale if ctx.needs_input_grad[2] else None
        return passed, by_scale, by_zero, None, None, None


@dataclass(frozen=True)
class Range:
    """Of activations. Each end has a gain of its own, so an end that starts at 0, as after a ReLU, stays there."""

    key: str  # begins the names of its tensors
    low: int  # the codes' bounds
    high: int

    def scale_and_zero(self, tensors: Tensors) -> tuple[Tensor, Tensor]:
        zero = tensors[f"{self.key}.initial_zero_point"].double()
        below, above = torch.stack([zero - self.low, self.high - zero]) * tensors[f"{self.key}.log_gain"].double().exp()
        gain = (below + above) / (self.high - self.low)
        scale, zero = (tensors[f"{self.key}.initial_scale"] * gain).float(), (self.low + below / gain).float()
        return scale.clamp(min=_LEAST_SCALE), _straight_through(zero, zero.round())

    def reals(self, tensors: Tensors, x: Tensor, codes: Tensor) -> Tensor:
        result: Tensor = _Dequantize.apply(x, *self.scale_and_zero(tensors), codes, self.low, self.high)
        return result


@dataclass
class Weights:
    """Symmetric, with scales that broadcast over them."""

    key: str
    biases: list["Bias"] = field(default_factory=list)

    def bits(self, tensors: Tensors) -> int:
        return int(tensors[f"{self.key}_bits"])

    def bounds(self, tensors: Tensors) -> tuple[int, int]:
        """8 bits leave out -128, as the quantizer does, since some engines need that. Fewer have none to spare."""
        half = 1 << (self.bits(tensors) - 1)
        return max(-half, -127), half - 1

    def scale(self, tensors: Tensors) -> Tensor:
        scale = (tensors[f"{self.key}_initial_scale"] * tensors[f"{self.key}_log_gain"].double().exp()).float()
        for bias in self.biases:  # a channel of tiny weights needs wider steps, for its bias to fit
            least = (tensors[bias.key].abs() / (_LARGEST_BIAS * bias.input.scale_and_zero(tensors)[0])).detach()
            scale = scale.maximum(least.view(scale.shape) if scale.numel() > 1 else least.max())
        return scale.clamp(min=_LEAST_SCALE)

    def codes(self, tensors: Tensors, scale: Tensor) -> Tensor:
        return (tensors[self.key].detach() / scale.detach()).round_().clamp_(*self.bounds(tensors)).to(torch.int8)

    def reals(self, tensors: Tensors, scale: Tensor, codes: Tensor) -> Tensor:
        result: Tensor = _Dequantize.apply(tensors[self.key], scale, torch.zeros(()), codes, *self.bounds(tensors))
        return result

    def fit_scale(self, tensors: Tensors, shape: torch.Size) -> Tensor:
        """The scale of least squared error, among that which clips nothing and some that clip ever more."""
        values, (low, high) = tensors[self.key].detach(), self.bounds(tensors)
        largest = values.abs().amax([axis for axis, size in enumerate(shape) if size == 1], keepdim=True)
        scales = torch.stack([(largest / high * 0.88**i).clamp(min=_LEAST_SCALE) for i in range(16)])
        errors = [
            (values / s).round_().clamp_(low, high).mul_(s).sub_(values).square_().sum_to_size(shape) for s in scales
        ]
        return scales.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]


@dataclass(frozen=True)
class Bias:
    """In int32, in the steps of its product's sums."""

    key: str
    input: Range

    def scale(self, tensors: Tensors, weight_scale: Tensor) -> Tensor:
        return (self.input.scale_and_zero(tensors)[0] * weight_scale.flatten()).detach()

    def codes(self, tensors: Tensors, scale: Tensor) -> Tensor:
        return (tensors[self.key].detach().double() / scale).round().int()

    def reals(self, tensors: Tensors, scale: Tensor, codes: Tensor) -> Tensor:
        return _straight_through(tensors[self.key], codes * scale)
