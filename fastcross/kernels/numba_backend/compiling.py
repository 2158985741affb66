"""Compile policy. A kernel becomes a C function, whose signature is read from its annotations."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from numba import cfunc, config, njit, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from fastcross.kernels.numba_backend.lowering import CPU_FEATURES

Rows = Annotated[Any, types.voidptr, "void *"]  # float32 or float64, followed by the item size
Floats = Annotated[Any, types.CPointer(types.float32), "float *"]
Doubles = Annotated[Any, types.CPointer(types.float64), "double *"]
Integers = Annotated[Any, types.CPointer(types.int64), "int64_t *"]
Bytes = Annotated[Any, types.CPointer(types.uint8), "uint8_t *"]
Vector = Any  # a `lowering.VectorType`; like pointers, it exists only in compiled code

_SCALARS = {
    int: (types.int64, "int64_t"),
    float: (types.float64, "double"),
    type(None): (types.void, "void"),
}
_FLAGS = {"fastmath": False, "error_model": "numpy", "boundscheck": False}
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]
inline: Decorator = njit(forceinline=True, **_FLAGS, **_NO_WRAPPERS)  # for the insides of hot loops
shared: Decorator = njit(**_FLAGS, **_NO_WRAPPERS)  # for other helpers

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a compiling thread
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _signature(function: Function) -> list[tuple[types.Type, str]]:
    """The Numba type and the C type of each parameter, then of the result."""
    hints = get_type_hints(function, include_extras=True).values()
    return [_SCALARS.get(hint) or hint.__metadata__ for hint in hints]


def c_type(function: Function) -> str:
    *parameters, result = (name for _, name in _signature(function))
    return f"{result}(*)({', '.join(parameters)})"


@cache
def _digest() -> str:
    """Of the kernels' sources and of the processor that they are compiled for."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return sha256(sources + f"{config.CPU_NAME}{CPU_FEATURES}".encode()).hexdigest()[:16]


@global_compiler_lock  # so that threads that arrive together compile once
@cache  # also keeps the machine code alive
def compile_kernel(function: Function) -> CFunc:
    *parameters, result = (numba_type for numba_type, _ in _signature(function))
    # Numba names cache files after the function and misses changes to callees in other files.
    # Two kinds of processor that write under one name at once can get each other's code.
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    signature = result(*parameters)
    with suppress(Exception):  # an error in the kernel itself comes again below
        return cfunc(signature, cache=True, **_FLAGS)(function)
    with suppress(RuntimeError, OSError):  # unless no folder is writable, a file in it is damaged
        FunctionCache(function).flush()
        return cfunc(signature, cache=True, **_FLAGS)(function)
    return cfunc(signature, **_FLAGS)(function)
