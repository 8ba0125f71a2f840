"""The prepared model: learned tensors, and the quantized file that they fill."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..._session import InferenceSession
from ...errors import InvalidError, UnsupportedError, WrongTypeError
from .._trial import Example, arguments_of
from .signature import Nest, Signature

if TYPE_CHECKING:
    from .replay import Replay


@dataclass
class _Version:
    """The model with the tensors that it had at one time."""

    replay: "Replay"
    tensors: dict[str, Tensor]
    file: bytes
    session: InferenceSession

    def is_of(self, tensors: Mapping[str, Tensor]) -> bool:
        """By their contents, as a change through `.data` leaves no other trace."""
        same_threads = self.session.threads == torch.get_num_threads()
        return same_threads and all(torch.equal(tensor, self.tensors[key]) for key, tensor in tensors.items())

    def run(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        feed = {name: x.numpy(force=True) for name, x in zip(self.replay.inputs, inputs, strict=True)}
        return tuple(map(torch.from_numpy, self.session.run(None, feed)))


class _Serve(torch.autograd.Function):
    """Takes the inputs and then the version's tensors. Like a checkpoint, it keeps no activations."""

    @staticmethod
    def forward(ctx: Any, version: _Version, *operands: Tensor) -> tuple[Tensor, ...]:
        inputs = operands[: len(version.replay.inputs)]
        ctx.version = version
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)
        outputs = version.run(inputs)
        ctx.mark_non_differentiable(*(y for y in outputs if not y.is_floating_point()))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UnsupportedError("a prepared model has no second derivatives, which create_graph=True asks for")
        version, count = ctx.version, len(ctx.saved_tensors)
        operands = zip((*ctx.saved_tensors, *version.tensors.values()), ctx.needs_input_grad[1:], strict=True)
        leaves = [tensor.detach().requires_grad_(is_wanted) for tensor, is_wanted in operands]
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            tensors = dict(zip(version.tensors, leaves[count:], strict=True))
            values = version.replay.run(version.file, tensors, leaves[:count])
            ends = [(values.get(name), g) for name, g in zip(version.replay.outputs, gradients, strict=True)]
            live = [(y, g) for y, g in ends if g is not None and y is not None and y.requires_grad]
            del values, ends
            torch.autograd.backward([y for y, _ in live], [g for _, g in live])
        return None, *(leaf.grad for leaf in leaves)


class StaticModel(nn.Module):
    """What `prepare_static` returns. It is called as the original was, and does the same in both of its modes."""

    def __init__(self, replay: "Replay", tensors: Mapping[str, Tensor], signature: Signature, results: Nest) -> None:
        super().__init__()
        self._replay, self._signature, self._results = replay, signature, results
        self._latest: _Version | None = None
        self._keys = list(tensors)
        for key, tensor in tensors.items():
            owner, name = self._owner_of(key)
            if isinstance(tensor, nn.Parameter):
                owner.register_parameter(name, tensor)
            else:
                owner.register_buffer(name, tensor)

    def _owner_of(self, key: str) -> tuple[nn.Module, str]:
        """The module that holds a tensor, which is made if need be, and the tensor's name there."""
        *path, name = key.split(".")
        owner: Any = self
        for part in path:
            if part not in owner._modules:
                owner.add_module(part, nn.Module())
            owner = owner._modules[part]
        return owner, name

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_latest": None}

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {key: getattr(*self._owner_of(key)) for key in self._keys}
        for key, tensor in tensors.items():
            if not tensor.is_cpu:
                raise UnsupportedError(f"{key} is on {tensor.device}; static training runs on the CPU")
            if tensor.is_floating_point() and tensor.dtype != torch.float32:
                raise WrongTypeError(f"{key} is {tensor.dtype}; static training needs float32")
        return tensors

    def _version_of(self, tensors: Mapping[str, Tensor]) -> _Version:
        latest = self._latest
        if latest is None or not latest.is_of(tensors):
            with torch.inference_mode(False):  # a later call may want gradients
                copies = {key: t.detach().clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}
            file = self._replay.graph.write(copies).SerializeToString()
            session = InferenceSession(file, threads=torch.get_num_threads())
            latest = self._latest = _Version(self._replay, copies, file, session)
        return latest

    def _serve(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        inputs, tensors = self._signature.tensors_of(args, kwargs), self._tensors()
        return self._results.join(_Serve.apply(self._version_of(tensors), *inputs, *tensors.values()))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        serve = torch.compiler.disable(self._serve) if torch.compiler.is_compiling() else self._serve
        return serve(args, kwargs)

    def _check_gradients(self, inputs: Sequence[Tensor]) -> None:
        version = self._version_of(self._tensors())
        self._replay.check(version.file, version.tensors, inputs, version.run(inputs))

    def _export(
        self,
        example: Example,
        path: str | os.PathLike[str],
        input_names: Sequence[str] | None,
        output_names: Sequence[str] | None,
        dynamic_shapes: Any,
    ) -> None:
        """For `export`. The example is only tried."""
        from .._onnx import save

        if dynamic_shapes is not None:
            raise InvalidError("a prepared model's axes are settled already: give prepare_static varying_axes instead")
        with torch.no_grad():
            self._serve(*arguments_of(example))
        written = self._replay.graph.write(self._tensors())
        self._replay.graph.rename_ports(written.graph, input_names or (), output_names or ())
        save(written, os.fspath(path))
