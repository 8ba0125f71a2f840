"""The layer of Hugging Face's that GPT-2 has in place of Linear. This is imported only for a model that has one."""

from torch import Tensor
from transformers import pytorch_utils

from ._layers import Quantized


class Conv1D(pytorch_utils.Conv1D, Quantized):
    _summed_axis = 0

    def forward(self, x: Tensor) -> Tensor:
        return self._multiply(x, self.weight, self.bias)

    def __repr__(self) -> str:
        return f"Conv1D(nf={self.nf}, nx={len(self.weight)}{self._bits()})"
