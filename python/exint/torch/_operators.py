"""Training's products as operators that `torch.compile` keeps in its graphs, with their gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .. import _cuda, _native
from .._arrays import type_name
from .._operands import shared_context
from ..errors import UnsupportedError
from ..train._arrays import Side
from ..train._config import Format
from ..train._geometry import CONV, needs_of, quantizes_gradient, shapes_of, spatial_axes
from ..train._spellings import call_library
from ..train._stored import no_gradients
from ._kernels import kernel_of, weight_of
from ._tensors import borrow
from ._threads import host_context

Results = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # the output, and each side's codes and steps


def call(
    function: int,
    flat: Sequence[float],
    geometry: Sequence[int],
    sides: Sequence[Side],
    output: Tensor,
    bias: Tensor | None,
    seed: Tensor | None,
) -> None:
    named = [*(("x", t) for t in sides[0]), *(("w", t) for t in sides[1]), ("the output", output), ("bias", bias)]
    if output.is_cuda:
        context, stream = shared_context(1, "cuda"), _cuda.current_stream(output)
        views = [None if t is None else _cuda.borrow(t.resolve_neg(), name, stream)[0] for name, t in named]
    else:
        context, stream = host_context(), 0
        views = [None if tensor is None else borrow(tensor, name) for name, tensor in named]
    number = None if seed is None else int(seed)
    call_library(
        _native.train,
        context,
        function,
        list(flat),
        list(geometry),
        views[:4],
        views[4:8],
        views[8],
        views[9],
        number,
        stream,
    )


def _empty_results(
    function: int,
    flat: Sequence[float],
    geometry: Sequence[int],
    lhs: Tensor,
    rhs: Tensor,
    lhs_steps: Tensor | None,
    rhs_steps: Tensor | None,
    bias: Tensor | None,
    seed: Tensor | None,
    keeps: Sequence[bool],
    dtype: torch.dtype,
) -> Results:
    shapes = shapes_of(function, list(flat), list(geometry), lhs.shape, rhs.shape)
    kept = []
    for i, operand in enumerate((lhs, rhs)):
        codes_type = getattr(torch, type_name(Format(list(flat), i).codes_type())) if keeps[i] else torch.int8
        kept.append(torch.empty_like(operand, dtype=codes_type) if keeps[i] else lhs.new_empty(0, dtype=codes_type))
        kept.append(lhs.new_empty(shapes.steps[i] if keeps[i] else [0], dtype=torch.float32))
    order = list(range(len(shapes.output)))
    if (
        function == CONV and lhs.stride(-1) > 1 and rhs.stride(-2) > 1
    ):  # PyTorch's usual order, which it is slow to restore
        order.insert(1, order.pop())
    output = torch.empty_permuted(list(shapes.output), order, dtype=dtype, device=lhs.device)
    return output, kept[0], kept[1], kept[2], kept[3]


def _product(
    function: int,
    flat: Sequence[float],
    geometry: Sequence[int],
    lhs: Tensor,
    rhs: Tensor,
    lhs_steps: Tensor | None,
    rhs_steps: Tensor | None,
    bias: Tensor | None,
    seed: Tensor | None,
    keeps: Sequence[bool],
    dtype: torch.dtype,
) -> Results:
    """An operand that comes with steps is stored codes. The codes of those that `keeps` names are returned."""
    results = _empty_results(function, flat, geometry, lhs, rhs, lhs_steps, rhs_steps, bias, seed, keeps, dtype)
    sides = [
        Side(None, operand, steps)
        if steps is not None
        else Side(operand, *(results[1 + 2 * i :][:2] if keeps[i] else ()))
        for i, (operand, steps) in enumerate([(lhs, lhs_steps), (rhs, rhs_steps)])
    ]
    call(function, flat, geometry, sides, results[0], bias, seed)
    return results


def _gradients(
    function: int,
    flat: Sequence[float],
    geometry: Sequence[int],
    saved: Sequence[Tensor | None],
    gradient: Tensor,
    seed: Tensor | None,
    lhs_gradient: Tensor | None,
    rhs_gradient: Tensor | None,
) -> None:
    """`saved` has each side's values, codes and steps."""
    sides = [Side(*saved[:3])._replace(gradient=lhs_gradient), Side(*saved[3:])._replace(gradient=rhs_gradient)]
    call(function + 1, flat, geometry, sides, gradient, None, seed)


_LHS, _BIAS = 3, 7  # among the arguments of _product


def _slowest_axes_first(tensor: Tensor) -> Sequence[int]:
    return range(tensor.ndim) if tensor.is_contiguous() else tensor.dim_order()


def _is_traced(*tensors: Tensor) -> bool:
    """If nothing watches, calls go round PyTorch's dispatcher, which costs more than a small layer's arithmetic."""
    if torch.compiler.is_compiling() or is_in_torch_dispatch_mode() or torch._C._get_tracing_state():
        return True
    return any(type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.is_meta for tensor in tensors)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Results) -> None:
    ctx.function, ctx.flat, ctx.geometry, lhs, rhs, lhs_steps, rhs_steps, bias, seed, _, _ = inputs
    ctx.is_served = lhs_steps is not None or rhs_steps is not None
    ctx.layouts = [(t.shape, _slowest_axes_first(t), t.dtype) for t in (lhs, rhs)]
    ctx.bias_type = None if bias is None else bias.dtype
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    if ctx.is_served:
        return
    saved: list[Tensor | None] = []
    for i, needs in enumerate(needs_of(ctx.function, ctx.flat, [lhs.requires_grad, rhs.requires_grad])):
        saved.append((lhs, rhs)[i] if needs.values else None)
        saved.extend(output[1 + 2 * i :][:2] if needs.codes else (None, None))
    ctx.save_for_backward(seed, *saved)


def _through_convolution(ctx: Any, saved: list[Any], gradient: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
    """These gradients are in float, like those of the layers around: PyTorch's own kernels serve, on any device."""
    reals = []
    for i in range(2):
        values, codes, steps = saved[3 * i : 3 * i + 3] if wanted[1 - i] else [None] * 3
        if codes is not None:
            fraction = Format(ctx.flat, i).fraction()
            values = (codes + fraction if fraction else codes) * steps
        values = gradient.new_empty(ctx.layouts[i][0]) if values is None else values  # only its shape is used
        reals.append(values.to(gradient.dtype))
    axes, groups = spatial_axes(ctx.geometry), ctx.geometry[10]
    stride, spacing, dilation, before, after = ([axis[i] for axis in axes] for i in range(5))
    is_transposed = max(spacing) > 1 or min(before) < 0 or before != after
    window = stride, before, dilation, False, [0] * len(axes)
    if is_transposed:
        padding = [(reals[1].shape[i] - 1) * dilation[i] - before[i] for i in range(len(axes))]
        window = spacing, padding, dilation, True, [after[i] - before[i] for i in range(len(axes))]
    operands = gradient.movedim(-1, 1), reals[0].movedim(-1, 1), weight_of(reals[1], groups, is_transposed)
    dx, dw, _ = torch.ops.aten.convolution_backward(*operands, None, *window, groups, [*wanted, False])
    return [dx.movedim(1, -1) if wanted[0] else None, kernel_of(dw, groups, is_transposed) if wanted[1] else None]


def _backward(ctx: Any, gradient: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
    results: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if ctx.is_served:
        raise no_gradients()
    if torch.is_grad_enabled():
        raise UnsupportedError("quantized products have no second derivatives, which create_graph=True asks for")
    if gradient is None:
        return tuple(results)
    seed, *saved = ctx.saved_tensors
    wanted = ctx.needs_input_grad[_LHS : _LHS + 2]
    clips = any(Format(ctx.flat, i).clips_gradient for i in range(2))
    by_torch = [wanted[i] and ctx.function == CONV and not (clips or quantizes_gradient(ctx.flat, i)) for i in range(2)]
    if any(by_torch):
        results[_LHS : _LHS + 2] = _through_convolution(ctx, saved, gradient, by_torch)
    if by_torch != list(wanted):
        own: list[Tensor | None] = [None, None]
        for i, (shape, order, dtype) in enumerate(ctx.layouts):
            if wanted[i] and not by_torch[i]:
                own[i] = results[_LHS + i] = torch.empty_permuted(
                    shape, list(order), dtype=dtype, device=gradient.device
                )
        find = torch.ops.exint.gradients if _is_traced(gradient) else _gradients
        find(ctx.function, ctx.flat, ctx.geometry, saved, gradient, seed, *own)
    if ctx.needs_input_grad[_BIAS]:
        results[_BIAS] = gradient.reshape(-1, gradient.shape[-1]).sum(0, dtype=ctx.bias_type)
    return tuple(results)


_operator = torch.library.custom_op("exint::product", _product, mutates_args=())
_operator.register_fake(_empty_results)
_operator.register_autograd(_backward, setup_context=_save)
torch.library.custom_op("exint::gradients", _gradients, mutates_args=("lhs_gradient", "rhs_gradient"))


class _Direct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Results:
        results = _product(*inputs)
        _save(ctx, inputs, results)
        return results

    backward = staticmethod(_backward)


def product(*arguments: Any) -> Results:
    """`_product`, with gradients."""
    multiply: Any = _operator if _is_traced(*arguments[_LHS : _LHS + 2]) else _Direct.apply
    results: Results = multiply(*arguments)
    return results
