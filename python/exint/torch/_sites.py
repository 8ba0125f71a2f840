"""Where a model multiplies by weights, and what exint can put there."""

import sys
from dataclasses import dataclass

from torch import Tensor, nn

from . import _attention, _layers

_NAMES = "Linear", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"
_WITHOUT_A_LAYER = nn.RNNBase, nn.RNNCellBase, nn.Bilinear
TIED = "tied to an embedding"


@dataclass(frozen=True)
class Site:
    module: nn.Module  # for a projection, its attention
    projection: int | None = None  # an index of _attention.PROJECTIONS
    attention: nn.Module | None = None  # the one that it is a part of
    replacement: type[nn.Module] | None = None  # the class for `module`
    obstacle: str | None = None  # why there is none
    embeddings: tuple[nn.Module, ...] = ()  # those whose table is its weights

    @property
    def is_converted(self) -> bool:
        if self.projection is None:
            return isinstance(self.module, _layers.Quantized)
        return hasattr(self.module, _attention.PROJECTIONS[self.projection])

    @property
    def weights(self) -> int:
        if self.projection is not None:
            return int(_attention.parameters_of(self.module, self.projection)[0].numel())
        if isinstance(self.module, _WITHOUT_A_LAYER):
            return sum(weight.numel() for weight in self.module.parameters() if weight.ndim > 1)
        return 0 if nn.parameter.is_lazy(self.module.weight) else int(self.module.weight.numel())


def _replacements() -> dict[type[nn.Module], type[nn.Module]]:
    classes = {getattr(nn, name): getattr(_layers, name) for name in _NAMES}
    classes[nn.modules.linear.NonDynamicallyQuantizableLinear] = _layers.Linear
    if "transformers.pytorch_utils" in sys.modules:
        from ._transformers import Conv1D

        classes[sys.modules["transformers.pytorch_utils"].Conv1D] = Conv1D
    return classes


def _is_same_table(a: Tensor, b: Tensor) -> bool:
    return a is b or (a.shape == b.shape and a.data_ptr() == b.data_ptr() != 0)


def sites_of(model: nn.Module) -> dict[str, Site]:
    """By name. An attention named A has the four sites A.q_proj, A.k_proj, A.v_proj and A.out_proj."""
    classes, sites = _replacements(), {}
    embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding)]
    attentions = {}  # by out_proj
    for name, module in model.named_modules():
        subclass = f"a subclass, {type(module).__name__}"
        if isinstance(module, nn.MultiheadAttention):
            is_plain = type(module) in (nn.MultiheadAttention, _attention.MultiheadAttention)
            replacement, obstacle = (_attention.MultiheadAttention, None) if is_plain else (None, subclass)
            attentions[module.out_proj] = module, obstacle
            for index, part in enumerate(_attention.PROJECTIONS):
                sites[f"{name}.{part}".removeprefix(".")] = Site(module, index, module, replacement, obstacle)
        elif isinstance(module, _WITHOUT_A_LAYER):
            sites[name] = Site(module, obstacle=f"exint has no {type(module).__name__}")
        elif any(isinstance(module, kind) for kind in classes):
            attention, obstacle = attentions.get(module, (None, None))
            own = type(module) if isinstance(module, _layers.Quantized) else classes.get(type(module))
            obstacle = obstacle or (None if own else subclass)
            tied = () if obstacle else tuple(e for e in embeddings if _is_same_table(e.weight, module.weight))
            sites[name] = Site(module, None, attention, own, obstacle, tied)
    return sites
