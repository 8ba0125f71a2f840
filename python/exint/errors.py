"""What exint raises. Catch `exint.Error`, or the built-in class that each kind also is."""


class Error(Exception):
    """The base of all of exint's errors."""


class _ArgumentError(Error):
    """What ONNX Runtime raises as InvalidArgument."""


class InvalidError(_ArgumentError, Error, ValueError):
    """An argument or a file is wrong."""


class WrongTypeError(_ArgumentError, Error, TypeError):
    """An argument, or an array's elements, have the wrong type."""


class UnsupportedError(Error, ValueError):
    """Valid, but not something that exint does."""


class LimitError(Error, ValueError):
    """Past one of exint's limits."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out."""


class FileError(Error, OSError):
    """A file could not be read or written."""


_BY_STATUS: dict[int, type[Error]] = {  # exint_status
    1: InvalidError,
    2: WrongTypeError,
    3: UnsupportedError,
    4: LimitError,
    5: OutOfMemoryError,
    6: FileError,
}


def _from_status(status: int, message: str) -> Error:
    return _BY_STATUS.get(status, Error)(message)
