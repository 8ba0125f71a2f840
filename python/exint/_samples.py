"""What `quantize` and `compare` share: a model as its file has it, and samples for it."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _native
from ._arrays import Named
from ._progress import Reporter
from ._session import InferenceSession
from .errors import Error, WrongTypeError

Path = str | os.PathLike[str]
Sample = Mapping[str, Any] | Any  # a feed, or the array of a model that has one input


class Source(InferenceSession):
    def __init__(self, model: Path | bytes, threads: int | None, memory_limit: int | None) -> None:
        super().__init__(model, threads=threads, lowering=False, memory_limit=memory_limit)
        self.model = self._model

    def feed_each(
        self,
        samples: Iterable[Sample],
        take: Callable[["_native.Session", list[Named]], None],
        stage: str,
        report: Reporter | None,
    ) -> None:
        """Reads `samples` once, and keeps none of them. A feed on its own is one sample."""
        if isinstance(samples, str | bytes | os.PathLike) or not isinstance(samples, Iterable):
            raise WrongTypeError(f"the samples are a {type(samples).__name__}; expected an iterable of feeds or arrays")
        session = self._take_session()
        if isinstance(samples, Mapping):
            samples = [samples]
        total = operator.length_hint(samples)
        for index, sample in enumerate(samples):
            if report:
                report(stage, index, total)
            is_bare = len(self._inputs) == 1 and not isinstance(sample, Mapping)
            try:
                take(session, self._feed({self._inputs[0][0]: sample} if is_bare else sample))
            except Error as error:
                raise type(error)(f"sample {index}: {error}") from None
