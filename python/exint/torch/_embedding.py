"""An embedding whose table is a quantized head's weights. It reads them as the head rounds them, so that a file needs
only their codes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..train._arrays import Side
from ..train._config import Format
from ..train._geometry import QUANTIZE
from ._operators import call


def _round(rows: Tensor, format: Sequence[float]) -> Tensor:
    rounded = torch.empty_like(rows)
    call(QUANTIZE, format, [], [Side(rows), Side()], rounded, None, None)
    return rounded


_operator = torch.library.custom_op("exint::round_rows", _round, mutates_args=())
_operator.register_fake(lambda rows, format: torch.empty_like(rows))
_operator.register_autograd(lambda ctx, gradient: (gradient, None))


class Embedding(nn.Embedding):
    _head: tuple[nn.Module]  # in a tuple, as it is no child of this module
    _stand_in: Callable[..., Tensor] | None = None  # for the lookup, during an export

    @property
    def head(self) -> nn.Module | None:
        """None once the two are no longer tied, or if the head's weights are in float."""
        (head,) = self._head
        return head if head.weight is self.weight and head.config.fwd.rhs.bits else None

    def forward(self, input: Tensor) -> Tensor:
        head, width = self.head, self.embedding_dim
        if self._stand_in is not None:
            return self._stand_in(input, [*input.shape, width])
        if head is None:
            return super().forward(input)
        size = head.config.group_size or width
        hook = head.config.fwd.rhs.preprocess
        if hook and (stored := hook(None)):
            steps = stored.steps.reshape(-1, self.num_embeddings).T[input].repeat_interleave(size, -1)[..., :width]
            served: Tensor = (stored.codes[input].float() + stored.fraction) * steps
            return served.to(self.weight.dtype)
        rows = nn.functional.pad(super().forward(input), [0, -width % size])
        rounded: Tensor = _operator(rows.reshape(-1, size), Format(head.config._flat(), 1).by_rows())
        return rounded.view(rows.shape)[..., :width].contiguous()
