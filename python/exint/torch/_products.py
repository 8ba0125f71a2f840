"""From tensors and a configuration to a call of the operator."""

import torch
from torch import Tensor

from ..errors import InvalidError, WrongTypeError
from ..train._config import DotGeneral, DotGeneralRaw, Flat, Format, expect
from ..train._geometry import DOT, Geometry, contraction, has_noise, needs_of
from ..train._stored import QTensor
from ._operators import product
from ._tensors import FLOATS, check_tensor


def _output_type(x: Tensor, w: Tensor) -> torch.dtype:
    """Under autocast, operands are quantized from the types that they have: a cast would only add a rounding."""
    check_tensor(x, "x", *FLOATS)
    check_tensor(w, "w", *FLOATS)
    if x.device != w.device:
        raise InvalidError(f"x is on {x.device} and w on {w.device}; expected one device")
    if x.device.type != "meta" and torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    if x.dtype != w.dtype:
        raise WrongTypeError(f"x is {x.dtype} and w is {w.dtype}; expected one type")
    return x.dtype


def run(
    function: int, flat: Flat, fwd: DotGeneralRaw, geometry: Geometry, x: Tensor, w: Tensor, bias: Tensor | None
) -> Tensor:
    dtype = _output_type(x, w)
    wanted = [torch.is_grad_enabled() and operand.requires_grad for operand in (x, w)]
    # Even without gradients: a checkpoint's two runs must leave the generator alike for the layers that follow.
    seed = torch.randint(2**63 - 1, (), device="cpu") if has_noise(flat) else None
    hooks = fwd.lhs.preprocess, fwd.rhs.preprocess
    stored = [None if hook is None else hook(None) for hook in hooks]
    needs = needs_of(function, flat, wanted)
    keeps = [stored[i] is None and (needs[i].codes or hooks[i] is not None) for i in range(2)]
    operands = [operand if q is None else q.codes for operand, q in zip((x, w), stored, strict=True)]
    steps = [None if q is None else q.steps for q in stored]
    results = product(function, flat, geometry, *operands, *steps, bias, seed, keeps, dtype)
    for i, hook in enumerate(hooks):
        if hook is not None and stored[i] is None:
            codes = results[1 + 2 * i]
            fraction = 0.5 if codes.dtype == torch.int8 and not Format(flat, i).preserves_zero else 0.0
            hook(QTensor(codes, results[2 + 2 * i], fraction))
    output: Tensor = results[0]
    return output


def matmul(x: Tensor, w: Tensor, config: DotGeneral) -> Tensor:
    """`x @ w`, with `torch.matmul`'s rules for shapes, and with gradients. Noise is seeded from PyTorch's generator."""
    expect(config, "config", DotGeneral)
    _output_type(x, w)
    if x.ndim == 0 or w.ndim == 0:
        raise InvalidError(f"x has {x.ndim} axes and w {w.ndim}; expected at least 1 each")
    batch: list[int] = []
    if x.ndim > 1 and w.ndim > 2:
        try:
            shape = torch.broadcast_shapes(x.shape[:-2], w.shape[:-2])
        except RuntimeError:
            raise InvalidError(f"the batch axes of {tuple(x.shape)} and {tuple(w.shape)} do not broadcast") from None
        x, w, batch = x.expand(*shape, -1, -1), w.expand(*shape, -1, -1), list(range(len(shape)))
    geometry = contraction((([x.ndim - 1], [max(w.ndim - 2, 0)]), (batch, batch)), x.ndim, w.ndim)
    return run(DOT, config._flat(), config.fwd, geometry, x, w, None)
