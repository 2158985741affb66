"""The C kernels, built from csrc/ by setup_build.py."""

from collections.abc import Callable

from fastcross.kernels._compiled import ffi, lib

__all__ = ["ffi", "instruction_sets", "load"]

_RUNS_HERE = {"avx512": lib.has_avx512(), "avx2": lib.has_avx2(), "baseline": True}


def instruction_sets() -> list[str]:
    """The instruction sets that this processor can run, best first."""
    return [name for name, runs in _RUNS_HERE.items() if runs]


def load(family: str, name: str, instruction_set: str) -> Callable[..., object]:
    return getattr(lib, f"{name}_{instruction_set}")
