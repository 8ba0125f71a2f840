"""A decoder's sequence, whose cache stays inside the library."""

from collections.abc import Mapping

from . import _native
from ._arguments import c_name, integer
from .errors import InvalidError, WrongTypeError


class State:
    """One sequence, from `InferenceSession.create_state`. Use it from one thread at a time."""

    _handle: "_native.State"
    _model: "_native.Model"
    _results: list[int]  # the outputs that are no presents

    def __init__(self) -> None:
        raise WrongTypeError("a State comes from InferenceSession.create_state")

    @classmethod
    def _of(cls, handle: "_native.State", model: "_native.Model", results: list[int]) -> "State":
        state = object.__new__(cls)
        state._handle, state._model, state._results = handle, model, results
        return state

    @property
    def length(self) -> int:
        """The number of positions so far."""
        return _native.state_length(self._handle)

    def fork(self) -> "State":
        """A copy, which goes its own way."""
        return State._of(_native.fork_state(self._handle, self._model), self._model, self._results)

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions. At 0, an encoder's cache goes too."""
        _native.truncate_state(self._handle, integer(length, "length", low=0))

    def __copy__(self) -> "State":
        return self.fork()

    def __deepcopy__(self, memo: object) -> "State":
        return self.fork()


def create_state(
    model: "_native.Model", outputs: int, pairs: Mapping[str, str] | None, max_length: int | None, bits: int | None
) -> State:
    if pairs is not None and not isinstance(pairs, Mapping):
        raise WrongTypeError(f"pairs is a {type(pairs).__name__}; expected a dict from inputs' names to outputs'")
    if pairs is not None and not pairs:
        raise InvalidError("pairs is empty")
    names = tuple(c_name(name, "a name in pairs") for pair in (pairs or {}).items() for name in pair)
    most = 0 if max_length is None else integer(max_length, "max_length", low=1)
    handle = _native.create_state(model, names, most, 0 if bits is None else integer(bits, "cache_bits", low=1))
    return State._of(handle, model, [index for index in range(outputs) if not _native.state_keeps(handle, index)])
