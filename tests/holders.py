"""The ways in which users hold rows, and a way to see what a call allocates."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl


class Chunked:
    """An array that can only be read by slices, with the attributes of an HDF5 data set."""

    def __init__(self, rows):
        self._rows, self.shape, self.dtype = rows, rows.shape, rows.dtype
        self.chunks, self.dims, self.longest_read = (64, rows.shape[1]), (), 0

    def __getitem__(self, where):
        block = self._rows[where].copy()
        self.longest_read = max(self.longest_read, len(block))
        return block

    def __array__(self, dtype=None, copy=None):
        return self[:]


def _mapped(rows, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, rows)
    return np.load(path, mmap_mode="r")


# Each takes rows of zeros and ones, as float64, and a folder.
HOLDERS = {
    "lists": lambda rows, _: rows.tolist(),
    "uint8 images": lambda rows, _: rows.astype(np.uint8).reshape(len(rows), 2, -1),
    "booleans": lambda rows, _: rows.astype(bool),
    "float32": lambda rows, _: rows.astype(np.float32),
    "big-endian": lambda rows, _: rows.astype(">f8"),
    "Fortran": lambda rows, _: np.asfortranarray(rows),
    "strided": lambda rows, _: rows.repeat(2, axis=1)[:, ::2],
    "read-only": lambda rows, _: np.broadcast_to(rows, rows.shape),
    "masked": lambda rows, _: np.ma.array(rows),
    "memory map": _mapped,
    "chunked": lambda rows, _: Chunked(rows),
    "pandas": lambda rows, _: pd.DataFrame(rows).add_prefix("x"),
    "pandas, mixed": lambda rows, _: pd.DataFrame(rows).astype({0: bool, 1: "Int64"}),
    "polars": lambda rows, _: pl.DataFrame(rows),
}


def peak_bytes(call):
    call()  # compiles
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
