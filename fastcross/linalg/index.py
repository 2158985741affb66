"""A gallery that is packed once, for many exact searches."""

from typing import Self

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import Inputs, check_result
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import source_of
from fastcross.data.tables import column_names
from fastcross.kernels.codes import Codes
from fastcross.kernels.layout import native, typical_row
from fastcross.kernels.projection import Projection
from fastcross.kernels.search import Found, Part, packed_top_k
from fastcross.linalg.distances import whitening_matrix
from fastcross.runtime import thresholds
from fastcross.runtime.checks import check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut, row_blocks, run_tasks

_SHORTEST_CODED = 256  # bytes in a row; its codes then add under a third to it
_COPYING = 24  # the work of copying a number, in multiply-adds


class SearchIndex(Record):
    """A gallery for repeated exact search, which gives what `nearest` gives, sooner.

    The index keeps a copy of the rows, and 8-bit codes of them. A search scans the codes, rules out
    the rows that a proved bound puts beyond the k-th nearest, and measures the rest in float64.

    Parameters
    ----------
    gallery : array-like of shape (n_entries, n_features), default=None
        The first rows, as in `add`. None starts empty.
    covariance : array-like of shape (n_features, n_features), default=None
        Makes the distance Mahalanobis, as in `pairwise_mahalanobis`. The index then keeps the rows
        whitened, in float64, about a typical row of the first that it was given.

    Attributes
    ----------
    nbytes : int
        The memory that the rows and their codes take: about 1.3 times that of the rows, or less.
        ``len(index)`` is the number of rows.

    See Also
    --------
    nearest : One search, with nothing kept.
    save : Store an index.
    load : Open it again, as a memory map if wanted.

    Examples
    --------
    >>> from fastcross import SearchIndex
    >>> index = SearchIndex([[0.0, 0.0], [3.0, 4.0]]).add([[0.0, 1.0]])
    >>> distances, indices = index.search([[3.0, 5.0]], k=2)
    >>> distances.tolist(), indices.tolist(), len(index)
    ([[1.0, 5.0]], [[1, 2]], 3)
    """

    def __init__(self, gallery: Data = None, *, covariance: Data = None) -> None:
        self._parts: tuple[Part, ...] = ()
        self._schema: Schema | None = None
        self._whiten: Projection | None = None
        if covariance is not None:
            width = np.atleast_2d(np.asanyarray(covariance)).shape[1]
            self._schema = Schema(width, column_names(covariance))
            self._whiten = Projection(np.zeros(width), whitening_matrix(covariance, width))
        if gallery is not None:
            self._add(gallery, "gallery")

    def __len__(self) -> int:
        return sum(len(rows) for rows, _ in self._parts)

    def __repr__(self) -> str:
        width = f" of {self._schema.width:,} features" if self._schema else ""
        return f"<SearchIndex with {len(self):,} rows{width}>"

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes + (codes.nbytes if codes else 0) for rows, codes in self._parts)

    def add(self, rows: Data) -> Self:
        """Append a copy of some rows, which are numbered on from ``len(index)``.

        Parameters
        ----------
        rows : array-like of shape (n_entries, n_features)
            Kept as float32 if their type fits in it, and else as float64. If they are refused, the
            index stays as it was.

        Returns
        -------
        self
            The longer index.
        """
        self._add(rows, "rows")
        return self

    def _add(self, data: Data, name: str) -> None:
        rows, whiten = as_rows(data, name), self._whiten
        schema = Schema.of(data, rows)
        if self._parts and self._schema:
            self._schema.check(data, rows, name, "the index")
            schema = self._schema
        elif whiten and self._schema:
            self._schema.check(data, rows, name, "covariance")
            schema = Schema(schema.width, schema.names or self._schema.names, schema.images)
            whiten = Projection(typical_row(rows), whiten.matrix)
        with Inputs(**{name: rows}):
            added = _copied(rows, whiten)
            # Short parts are joined as in a binary counter, so a row is copied a few times in all.
            parts, joined, size = list(self._parts), [added], added.size
            while parts and _joins(parts[-1][0], size):
                joined.insert(0, parts.pop()[0])
                size += joined[0].size
            parts.append(_packed(np.concatenate(joined) if joined[1:] else added))
        self._schema, self._whiten, self._parts = schema, whiten, tuple(parts)

    def search(self, queries: Data, k: int = 1) -> tuple[Array, Array]:
        """Find the k nearest rows to each query, with ties to the lowest index.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            With the features of the index. The results are lazy if this is a Dask array.
        k : int, default=1
            How many rows to find, up to ``len(index)``.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            In float64, nearest first.
        indices : ndarray of shape (n_queries, k)
            The number of each row, in the order of adding.
        """
        parts, whiten = self._parts, self._whiten
        if not (parts and self._schema):
            raise ValueError("the index is empty: call add first")
        rows = self._schema.read(queries, "queries", "the index")
        k, source = check_count(k, "k", len(self), "the size of the index"), source_of(rows)
        source.check_room(
            2 * k * rows.shape[0], "the neighbours", "ask for fewer, or split the queries"
        )

        def search_block(first_row: int, block: Rows) -> Found:
            with Inputs(first_row, queries=block):
                if not whiten:
                    distances, indices = packed_top_k(block, parts, k)
                else:
                    slabs = cut(
                        block.shape[0], thresholds.CONVERTED_GALLERY_ITEMS // block.shape[1] + 1
                    )
                    found = (packed_top_k(whiten(block[slab]), parts, k) for slab in slabs)
                    distances, indices = map(np.concatenate, zip(*found, strict=True))
            distances **= 0.5
            return distances, indices

        return source.mapped(search_block, lambda: (np.empty((0, k)), np.empty((0, k), np.int64)))


def _copied(rows: Rows, whiten: Projection | None) -> Array:
    """The rows as the index keeps them, read a block at a time, and fit to be squared."""
    m, width = rows.shape[0], whiten.matrix.shape[1] if whiten else rows.shape[1]
    dtype = np.dtype(
        np.float32 if not whiten and np.can_cast(rows.dtype, np.float32) else np.float64
    )
    check_memory(
        m * width * 13 // 10, "the index", "nearest() reads a gallery where it lies", dtype.itemsize
    )
    out = np.empty((m, width), dtype)
    for slab in cut(m, thresholds.CONVERTED_GALLERY_ITEMS // rows.shape[1] + 1):
        block = (whiten or native)(rows[slab])

        def copy(part: slice, block: Array = block, to: Array = out[slab]) -> None:
            to[part] = block[part]
            largest = float(max(to[part].max(), -to[part].min()))
            check_result(np.array(4 * width * largest * largest))

        run_tasks(copy, row_blocks(len(block), _COPYING * width, most=2**16 // width + 1))
    return out


def _joins(earlier: Array, size: int) -> bool:
    """Whether a part should be joined to the ``size`` numbers that follow it."""
    short = earlier.size <= max(2 * size, thresholds.CODED_ITEMS)
    return short and earlier.size + size <= thresholds.GALLERY_ITEMS


def _packed(rows: Array) -> Part:
    return rows, Codes.kept(rows) if rows[0].nbytes >= _SHORTEST_CODED else None
