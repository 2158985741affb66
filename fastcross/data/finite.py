"""NaN, infinity and overflow: noticing them, and saying where they are."""

from functools import reduce
from types import TracebackType

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sources import source_of
from fastcross.data.sparse import SparseRows
from fastcross.runtime.threads import cut

_REMEDY = "fill it in or drop the row"


class NotFiniteError(ValueError):
    """A kernel met NaN, infinity or overflow. `Inputs` finds where."""

    remedy = _REMEDY  # for NaN


class GapError(ValueError):
    """A cell or a label is missing. A caller that can take that tries again."""


def check_finite(rows: Rows, name: str, first: int = 0) -> None:
    """Messages count the rows from ``first``."""
    if error := _complaint(rows, name, first):
        raise error from None


def not_finite(**inputs: tuple[Rows, int]) -> str:
    """Why a result was not finite, from each input's rows and the number of its first."""
    return str(_error(inputs))


def _error(inputs: dict[str, tuple[Rows, int]], remedy: str = _REMEDY) -> ValueError:
    errors = (_complaint(rows, name, first, remedy) for name, (rows, first) in inputs.items())
    large = f"{' or '.join(inputs)} has values too large to square in float64: rescale them"
    return reduce(_graver, errors, None) or ValueError(large)


def _graver(earlier: ValueError | None, later: ValueError | None) -> ValueError | None:
    """Infinity comes before NaN, which some callers take."""
    return (
        later if not earlier or (type(earlier), type(later)) == (GapError, ValueError) else earlier
    )


def _complaint(rows: Rows, name: str, first: int, remedy: str = _REMEDY) -> ValueError | None:
    def of_block(start: int, block: Rows) -> ValueError | None:
        gap = None
        if isinstance(block, SparseRows) and np.isfinite(block).all():
            return None
        for part in cut(block.shape[0], max(2**18 // block.shape[1], 1)):
            values = np.asarray(block[part])
            if not (finite := np.isfinite(values)).all():
                infinite = np.isinf(values)
                row, column = divmod(
                    int((infinite if infinite.any() else ~finite).argmax()), values.shape[1]
                )
                where = f"row {first + start + part.start + row}, column {column}"
                if infinite.any():
                    return ValueError(f"{name} contains infinity at {where}: {_REMEDY}")
                gap = gap or GapError(f"{name} contains NaN at {where}: {remedy}")
        return gap

    return source_of(rows).numbered(of_block, _graver)


def check_result(values: Array) -> Array:
    """The values, unless NaN or infinity in an input has come through to them."""
    if not np.isfinite(values).all():
        raise NotFiniteError
    return values


class Inputs:
    """A ``with`` block in which a `NotFiniteError` becomes a message about one of these inputs."""

    def __init__(self, first_row: int = 0, /, **inputs: Rows | None) -> None:
        self.first_row, self.inputs = first_row, inputs

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if isinstance(error, NotFiniteError):
            given = {
                k: (rows, self.first_row) for k, rows in self.inputs.items() if rows is not None
            }
            raise _error(given, error.remedy) from None
