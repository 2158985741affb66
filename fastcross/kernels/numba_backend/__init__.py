"""The Numba kernels. Each module here is the twin of the file of the same name in csrc/."""

from importlib import import_module

from cffi import FFI
from numba import config

from fastcross.kernels.numba_backend.compiling import c_type, compile_kernel
from fastcross.kernels.numba_backend.lowering import INSTRUCTION_SET

ffi = FFI()


def instruction_sets() -> list[str]:
    """Numba compiles for this processor alone."""
    if config.DISABLE_JIT:
        raise ImportError("NUMBA_DISABLE_JIT is set")
    return [INSTRUCTION_SET]


def load(family: str, name: str, instruction_set: str) -> FFI.CData:
    """A C function pointer to the kernel, compiled now unless it is in the cache."""
    function = getattr(import_module(f"{__name__}.{family}"), name)
    return ffi.cast(c_type(function), compile_kernel(function).address)
