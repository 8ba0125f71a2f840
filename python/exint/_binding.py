"""ONNX Runtime's IOBinding: inputs and outputs that stay where they are from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arguments import c_name, integer
from ._arrays import Array, Named, Typed
from ._values import CPU, OrtValue, Place, checked_place, device_index
from .errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    from ._session import InferenceSession


def _at_address(device: int, element_type: object, shape: Sequence[int], buffer_ptr: int) -> OrtValue:
    address = integer(buffer_ptr, "buffer_ptr", low=0, high=2**64 - 1)
    return OrtValue._at(checked_place(address, device, element_type, shape), None)


def _expect_value(ortvalue: object) -> OrtValue:
    if not isinstance(ortvalue, OrtValue):
        raise WrongTypeError(f"ortvalue is a {type(ortvalue).__name__}; expected an OrtValue")
    return ortvalue


class IOBinding:
    """The tensors for `InferenceSession.run_with_iobinding`, with the methods of ONNX Runtime's class.

    Each run reads the inputs' memory anew. The memory behind a `buffer_ptr` must live for as long as it is bound.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Named] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # in the order of binding; None until a run has allocated it
        self._targets: dict[str, Named] = {}  # the outputs in the caller's memory
        self._devices: dict[str, int] = {}  # where the others go

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        if not isinstance(arr_on_cpu, np.ndarray):
            raise WrongTypeError(f"arr_on_cpu is a {type(arr_on_cpu).__name__}; expected a NumPy array")
        self._inputs[name] = self._session._input(name).fit(arr_on_cpu)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        device = device_index(device_type, device_id)
        self.bind_ortvalue_input(name, _at_address(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._input(name)
        self._inputs[name] = c_name(name, "an input's name"), _expect_value(ortvalue)._typed()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a `buffer_ptr` a run allocates the output, and later ones overwrite it while its shape stays."""
        device = device_index(device_type, device_id)
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise InvalidError("an output with a buffer_ptr needs its element_type and shape")
            self.bind_ortvalue_output(name, _at_address(device, element_type, shape, buffer_ptr))
            return
        self._session._indexes([name])
        if device != CPU and self._session._device == "cpu":
            raise InvalidError(f"output {name!r} cannot be left on CUDA, as the session runs on the CPU")
        self._outputs[name], self._devices[name] = None, device
        self._targets.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._session._indexes([name])
        if not _expect_value(ortvalue)._writable:
            raise InvalidError(f"output {name!r} is bound to a read-only array")
        self._outputs[name], self._targets[name] = ortvalue, (c_name(name, "an output"), ortvalue._typed())
        self._devices.pop(name, None)

    def synchronize_inputs(self) -> None:
        """Waits for all the work on the session's GPU, such as that which fills the inputs on another stream."""
        _native.wait_for_device(self._session._context)

    def synchronize_outputs(self) -> None:
        """The same. A run has waited for its own work already."""
        _native.wait_for_device(self._session._context)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = [value for value in self._outputs.values() if value is not None]
        if len(values) < len(self._outputs):
            raise InvalidError("an output without a buffer has no value until a run has succeeded")
        return values

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value._copy_to(CPU).numpy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._targets.clear()
        self._devices.clear()

    def _run(self, session: "_native.Session") -> None:
        if not self._outputs:
            raise InvalidError("no output is bound")
        made: dict[str, OrtValue] = {}

        def allocate(index: int, code: int, shape: tuple[int, ...]) -> Typed | None:
            name = self._session._outputs[index][0]
            if name not in self._devices:
                return None
            value = made.get(name) or self._outputs[name]
            if value is None or value._place.shape != shape:
                value = OrtValue._allocated(Place(0, self._devices[name], code, shape))
            made[name] = value
            return value._typed()

        feed, targets = list(self._inputs.values()), list(self._targets.values())
        _native.run(session, feed, targets, [], 0, allocate if self._devices else None)
        _native.wait_for_run(session)
        self._outputs.update(made)
