"""Finding a kernel in the chosen backend, and calling it with checked arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fastcross.runtime.settings import requested_backend, thread_count

_MODULES = {"numba": "fastcross.kernels.numba_backend", "c": "fastcross.kernels.c_backend"}
_REMEDIES = {"numba": "install numba", "c": "reinstall fastcross with GCC or Clang on the path"}
_VECTOR_BITS = {"avx512": 512, "avx2": 256, "baseline": 128}
_DTYPES = {
    "double *": (np.dtype(np.float64),),
    "float *": (np.dtype(np.float32),),
    "int64_t *": (np.dtype(np.int64),),
    "uint8_t *": (np.dtype(np.uint8),),
    "void *": (np.dtype(np.float64), np.dtype(np.float32)),
}


@dataclass(frozen=True)
class BackendInfo:
    """The kernels and the threads that a call would use.

    Attributes
    ----------
    backend : {"numba", "c"}
        Which implementation of the kernels runs.
    instruction_set : str
        The instruction set that they are compiled for.
    vector_bits : int
        The width of its vectors.
    threads : int
        The most threads that a call uses.
    reason : str
        Why this backend was chosen.

    See Also
    --------
    backend_info : Returns this.

    Examples
    --------
    >>> from fastcross import backend_info
    >>> info = backend_info()
    >>> info.backend in ("numba", "c")
    True
    """

    backend: str
    instruction_set: str
    vector_bits: int
    threads: int
    reason: str


@cache
def _resolve(request: str) -> tuple[str, str, str]:
    """The backend, its instruction set, and the reason for them."""
    if request == "auto":
        try:
            return (*_resolve("numba")[:2], "Numba is the default")
        except ImportError as error:
            return (*_resolve("c")[:2], str(error))
    name, _, forced = request.partition("-")
    try:
        available = import_module(_MODULES[name]).instruction_sets()
    except (ImportError, OSError) as error:  # llvmlite raises the second if its library fails
        message = f"the {name!r} backend is not available ({error}); {_REMEDIES[name]}"
        raise ImportError(message) from error
    if forced and forced not in available:
        raise ValueError(f"backend {request!r} cannot run on this processor, which has {available}")
    return name, forced or available[0], f"{request!r} was asked for"


def backend_info() -> BackendInfo:
    """Report the backend, vector width and thread count that a call made here would use.

    Returns
    -------
    BackendInfo
        Those, and the reason for the backend.

    See Also
    --------
    options : Choose the backend and the threads.

    Examples
    --------
    >>> from fastcross import backend_info
    >>> backend_info().threads >= 1
    True
    """
    name, instruction_set, reason = _resolve(requested_backend())
    return BackendInfo(name, instruction_set, _VECTOR_BITS[instruction_set], thread_count(), reason)


@cache
def _bind(request: str, path: str) -> Callable[..., Any]:
    name, instruction_set, _ = _resolve(request)
    backend = import_module(_MODULES[name])
    function = backend.load(*path.split("."), instruction_set)
    from_buffer = backend.ffi.from_buffer
    pointers = [
        (index, backend.ffi.typeof(kind.cname.replace("void", "char")), _DTYPES[kind.cname])
        for index, kind in enumerate(backend.ffi.typeof(function).args)
        if kind.kind == "pointer"
    ]

    def call(*arguments: Any) -> Any:
        passed = list(arguments)
        for index, kind, dtypes in pointers:
            if passed[index].dtype not in dtypes:  # cffi would take any dtype
                raise TypeError(f"argument {index} of {path} must be {kind.cname}")
            passed[index] = from_buffer(kind, passed[index])  # refuses all but C order
        return function(*passed)

    return call


def kernel(path: str) -> Callable[..., Any]:
    """The kernel ``"family.name"`` of the current backend. It runs without the GIL."""
    return _bind(requested_backend(), path)
