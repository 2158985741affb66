"""NaN, infinity and overflow: noticing them, and saying where they are."""

from types import TracebackType

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sources import cluster_for


class NotFiniteError(ValueError):
    """A kernel met NaN, infinity or overflow. `Inputs` finds where."""


def check_finite(rows: Rows, name: str, first: int = 0) -> None:
    """Messages count the rows from ``first``."""
    if cluster := cluster_for(rows):
        cluster.check_blocks(lambda start, block: check_finite(block, name, start), rows)
        return
    step = max(2**18 // rows.shape[1], 1)
    for start in range(0, rows.shape[0], step):
        block = np.asarray(rows[start : start + step])
        finite = np.isfinite(block)
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(block[row, column]) else "infinity"
            raise ValueError(
                f"{name} contains {value} at row {first + start + row}, column {column}: "
                "fill it in or drop the row"
            ) from None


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
            given = {name: rows for name, rows in self.inputs.items() if rows is not None}
            for name, rows in given.items():
                check_finite(rows, name, self.first_row)
            raise ValueError(
                f"{' or '.join(given)} has values too large to square in float64: rescale them"
            ) from None
