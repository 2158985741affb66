"""Gaussian radial basis functions."""

from functools import cached_property

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError, check_result
from fastcross.data.sparse import SparseRows, as_array
from fastcross.kernels.backends import kernel
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    ROW_PADDING,
    aligned,
    check_stored,
    most_rows,
    native,
    panels,
)
from fastcross.kernels.projection import Map
from fastcross.runtime.registry import State
from fastcross.runtime.threads import round_up, row_blocks, run_tasks

_BATCH, _CHUNK = 64, 128  # as in the kernel
_EXP = 40  # the work of an exponential, in multiply-adds


def gaussian(squared: Array, gamma: float = 1.0) -> Array:
    """exp(-gamma * squared), for finite squared distances. Values below e⁻⁶⁰⁰ are 0."""
    values, out = np.ravel(squared).astype(np.float64, copy=False), np.empty(squared.size)

    def fill(part: slice) -> None:
        kernel("radial.gaussian_values")(values[part], part.stop - part.start, gamma, out[part])

    run_tasks(fill, row_blocks(len(out), _EXP, unit=DOUBLE_STRIP))
    return out.reshape(squared.shape)


class RadialMap(Map):
    """``exp(-|(row - origin) * scales - landmark|²) @ coefficients + offset``, in float64.

    Of dense landmarks, a row's result is the same to the last bit in any batch. A row that is not finite raises
    `NotFiniteError`.

    Parameters
    ----------
    origin, scales : (features,)
    landmarks : (landmarks, features), already shifted and scaled
    coefficients : (landmarks, outputs)
    offset : (outputs,), 0 by default
    """

    def __init__(
        self, origin: Array, scales: Array, landmarks: Array, coefficients: Array,
        offset: Array | None = None,
    ) -> None:  # fmt: skip
        (count, width), outputs = landmarks.shape, coefficients.shape[-1]
        offset = np.zeros(outputs) if offset is None else offset
        parts = [np.asarray(a, np.float64, "C") for a in (origin, scales, coefficients, offset)]
        shapes = [part.shape for part in parts]
        if not landmarks.size or shapes != [(width,), (width,), (count, outputs), (outputs,)]:
            raise ValueError(f"the shapes {shapes} do not match landmarks {landmarks.shape}")
        self.origin, self.scales, self.coefficients, self.offset = parts
        self.landmarks = landmarks

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        (count, width), outputs = self.landmarks.shape, len(self.offset)
        parts = [self.origin, self.scales, self.coefficients, self.offset]
        check_stored(parts, [(width,), (width,), (count, outputs), (outputs,)])

    @cached_property
    def _packed(self) -> tuple[Array, Array, Array]:
        landmarks = panels(self.landmarks.T)
        norms = check_result(np.einsum("ptl,ptl->pl", landmarks, landmarks, order="C"))
        return landmarks, norms, panels(self.coefficients)

    def __call__(self, rows: Rows) -> Array:
        (count, width), outputs = self.landmarks.shape, len(self.offset)
        if rows.shape[1] != width:
            raise ValueError(f"the map takes {width} features, not {rows.shape[1]}")
        if isinstance(self.landmarks, SparseRows):
            points = (check_result(as_array(rows)) - self.origin) * self.scales
            squared = distance_matrix(points, self.landmarks, squared=True, origin=np.zeros(width))
            return gaussian(squared) @ self.coefficients + self.offset
        (landmarks, norms, coefficients), out = self._packed, np.empty((rows.shape[0], outputs))

        def fill(part: slice) -> None:
            block = native(rows[part])
            if not kernel("radial.radial_sums")(
                block, block.itemsize, len(block), width, self.origin, self.scales, landmarks, norms,
                count, coefficients, self.offset, outputs,
                aligned(_BATCH * (_CHUNK + round_up(width, DOUBLE_STRIP))), out[part],
            ):  # fmt: skip
                raise NotFiniteError

        work = 2 * count * (width + outputs + _EXP)
        blocks = row_blocks(len(out), work, unit=ROW_PADDING, most=most_rows(rows), ample=_BATCH)
        run_tasks(fill, blocks)
        return out
