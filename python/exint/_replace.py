"""Standing in for ONNX Runtime. The folder _standin holds a package of that name, whose contents are exint's."""

import importlib
import operator
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import _session
from ._onnxruntime import SessionOptions

_FOLDER = os.path.join(os.path.dirname(__file__), "_standin")
_Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
_defaults: dict[str, Any] = {}  # of the keywords of later sessions


def set_seed(seed: int, /) -> None:
    """Seeds the random operators of the sessions that are made from now on."""
    _defaults["seed"] = operator.index(seed) % (2**64 - 1) + 1  # a session's seed is not 0


def replace_onnxruntime() -> None:
    """Makes every later `import onnxruntime` give exint, whether or not ONNX Runtime is installed."""
    # Through sys.path, importlib.metadata finds the stand-in too, and so do the workers of multiprocessing.
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    imported = sys.modules.get("onnxruntime")
    if not (getattr(imported, "__file__", None) or "").startswith(_FOLDER):
        if imported is not None:
            warnings.warn("onnxruntime is imported already; the modules that imported it keep it", stacklevel=2)
        for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
            del sys.modules[name]
    importlib.import_module("onnxruntime")


def _or_cpu(providers: _Providers | None) -> _Providers | None:
    """ONNX Runtime ends every list of providers with the CPU's."""
    return [*providers, "CPUExecutionProvider"] if isinstance(providers, list | tuple) else providers


class InferenceSession(_session.InferenceSession):
    """The stand-in's session. It adds what packages rely on in ONNX Runtime's, and exint's own has no use for."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        """ONNX Runtime passes over the keywords that it does not know, and its own have no meaning here."""
        known = _session.InferenceSession.__init__.__kwdefaults__ or {}
        own = _defaults | {name: value for name, value in keywords.items() if name in known}
        super().__init__(path_or_bytes, sess_options, _or_cpu(providers), provider_options, **own)
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._sess_options = sess_options or SessionOptions()

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        super().set_providers(_or_cpu(providers), provider_options)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def enable_fallback(self) -> None:
        """No effect: a run that fails is not tried on another provider."""

    def disable_fallback(self) -> None:
        """Likewise."""

    def end_profiling(self) -> str:
        """The profile's path, which is empty as none is written."""
        return ""
