"""NaN, infinity and overflow: noticing them, and saying where they are."""

from types import TracebackType

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sources import source_of
from fastcross.runtime.threads import cut


class NotFiniteError(ValueError):
    """A kernel met NaN, infinity or overflow. `Inputs` finds where."""


def check_finite(rows: Rows, name: str, first: int = 0) -> None:
    """Messages count the rows from ``first``."""
    if message := _complaint(rows, name, first):
        raise ValueError(message) from None


def not_finite(**inputs: tuple[Rows, int]) -> str:
    """Why a result was not finite, from each input's rows and the number of its first."""
    for name, (rows, first) in inputs.items():
        if message := _complaint(rows, name, first):
            return message
    return f"{' or '.join(inputs)} has values too large to square in float64: rescale them"


def _complaint(rows: Rows, name: str, first: int) -> str:
    def of_block(start: int, block: Rows) -> str:
        for part in cut(block.shape[0], max(2**18 // block.shape[1], 1)):
            values = np.asarray(block[part])
            if not (finite := np.isfinite(values)).all():
                row, column = np.argwhere(~finite)[0]
                value = "NaN" if np.isnan(values[row, column]) else "infinity"
                where = f"row {first + start + part.start + row}, column {column}"
                return f"{name} contains {value} at {where}: fill it in or drop the row"
        return ""

    return source_of(rows).numbered(of_block, lambda earlier, later: earlier or later)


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
            raise ValueError(not_finite(**given)) from None
