"""Rows that are not independent: copies, near copies, and rows interpolated between two others.

Held out alone, such a row is predicted by its relatives, and the least regularised model wins.
Each kind is told from what chance gives, so that a small discrete table or a dense cloud in few
dimensions keeps its rows apart.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import pdtrc

from fastcross.data.arrays import Array
from fastcross.kernels.layout import typical_row
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.units import deviation_scales
from fastcross.runtime.threads import cut

Links: TypeAlias = Array  # (2, links): pairs of rows that belong together
_NO_LINKS = np.empty((2, 0), np.intp)

_FALSE_ALARM = 1e-3  # for a whole table of independent rows
_NEIGHBOURS = 64  # three quarters of them may be near copies; the rest show the density
_PROBES = 32  # these meet a kind of row that makes up a tenth of the table 97 times in 100
_LEAST_ORIGINALS = 5  # a class of fewer tight clusters has that shape, and holds no near copies
_STRAIGHT, _NEARLY_STRAIGHT = 1e-7, 1e-4  # of 1 + cosine; float32 rounding stays below the first
_LEAST_COLUMNS = 6  # in fewer, the points of a lattice line up by chance
_MOST_COLUMNS = 256  # so many columns of a view give each distance to about 5%
_MATCHED_COLUMNS = 64  # with half their cells missing, two copies still share 16 of them
_MOST_SHARING = 8  # rows; a value that more have is a category, and says little of who is who
_BLOCK_ITEMS = 2**20


class Related(NamedTuple):
    copies: Links = _NO_LINKS
    near: Links = _NO_LINKS
    parents: Links = _NO_LINKS  # each interpolated row, and the ends of its segment


def joined(count: int, links: Sequence[Links]) -> Array:
    """The connected components of ``count`` rows under the links, as a code from 0 for each row."""
    if not any(some.size for some in links):
        return np.arange(count)
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def equal(keys: Array) -> Links:
    """Links that join the rows of equal key: one from the first such row to each of the others."""
    order = np.argsort(keys, kind="stable")
    starts = np.append(True, keys[order[1:]] != keys[order[:-1]])
    return np.array([order[starts][starts.cumsum() - 1], order])[:, ~starts]


def chance_explains(rows_at: Callable[[Array], Array], hashes: Array) -> bool:
    """Whether the rows that repeat are no more than the table's near misses lead one to expect.

    Take the distinct rows that differ from a row in the fewest columns, and draw those columns
    again. Each becomes a copy with probability Π pⱼ, where pⱼ is the share of all rows that have
    the row's value in column j. That is large in a small discrete table, and nil in a continuous
    one. The count of repeated rows is tested as Poisson, with twice that mean for its roughness.
    """
    _, distinct, counts = np.unique(hashes, return_index=True, return_counts=True)
    repeated, width = np.count_nonzero(counts > 1), rows_at(distinct[:1]).shape[1]
    most = max(16 * _BLOCK_ITEMS // width, 2048)  # beyond so many, the near misses are scaled up
    rows = rows_at(distinct[:most])
    shares, chances = counts[:most] / counts[:most].sum(), []
    for index, row in enumerate(rows[:_PROBES]):
        differs = rows != row
        steps = differs.sum(axis=1)
        steps[index] = width + 1
        logs = np.log(np.maximum(1 - shares @ differs, shares[index]))
        chances.append(np.exp(differs[steps == steps.min()] @ logs).sum())
    expected = np.minimum(np.multiply(chances, len(distinct) / len(rows)), 1).mean() * len(distinct)
    return bool(pdtrc(repeated - 1, 2 * expected) > _FALSE_ALARM)


class Neighbourhoods:
    """The distances among distinct rows, each feature in a unit of its own.

    The rows come in the order of their hashes, so the first few are a fair sample.
    """

    def __init__(self, views: Sequence[Array], classes: Array) -> None:
        some = [view[:, :: -(-view.shape[1] // _MOST_COLUMNS)] for view in views]
        thinned = any(view.shape[1] > _MOST_COLUMNS for view in views)
        if thinned and len(np.unique(row_hashes(some))) < len(classes):  # as in a sparse table
            some = list(views)
        self.points, self.classes = np.hstack(some, dtype=np.float64), classes
        self.points -= typical_row(self.points)
        self.points *= deviation_scales(self.points)
        self.squares = np.einsum("ij,ij->i", self.points, self.points)
        self.class_sizes = np.bincount(classes)[classes]

    def distances(self, rows: Array) -> Array:
        return np.sqrt(squares := self._squared_distances(rows), out=squares)

    def _squared_distances(self, rows: Array) -> Array:
        """From these rows to all, none below its rounding error; infinite to the row itself."""
        squares = -2 * self.points[rows] @ self.points.T
        squares += self.squares
        squares += self.squares[rows, None]
        np.maximum(squares, 1e-14 * self.squares[rows, None] + 1e-300, out=squares)
        squares[np.arange(len(rows)), rows] = np.inf
        return squares

    def _blocks(self, rows: Array) -> list[Array]:
        return [rows[part] for part in cut(len(rows), max(_BLOCK_ITEMS // len(self.points), 1))]

    def near_copies(self, closeness: float, among: Array) -> Links:
        """Links between near copies: rows of one class that are far nearer each other than the rest.

        Their distance is at most ``closeness`` times that to the next row. ``among`` masks the rows
        to consider.
        """
        links = []
        for rows in self._blocks(np.flatnonzero(among)):
            distances = np.where(among, self.distances(rows), np.inf)
            radii = self._radii(rows, distances, closeness, int(among.sum()))
            first, second = np.nonzero(distances <= radii[:, None])
            alike = self.classes[rows[first]] == self.classes[second]
            links.append(np.array([rows[first], second])[:, alike])
        return np.hstack(links)

    def _radii(self, rows: Array, distances: Array, closeness: float, count: int) -> Array:
        """How far each row's near copies reach, or 0.

        Among independent rows, the spacings j ln(rⱼ₊₁ / rⱼ) of the sorted distances are exponential
        with one mean, whatever the dimension (Levina and Bickel, 2004). So a spacing exceeds s
        times the sum of the m beyond it with probability (1 + s)⁻ᵐ.
        """
        k = min(_NEIGHBOURS, count - 1)
        radii = np.sort(np.partition(distances, k - 1, axis=1)[:, :k], axis=1)
        apart = radii[:, :-1] < closeness * radii[:, 1:]
        if not apart.any():
            return np.zeros(len(rows))
        j = np.arange(1, k)
        spacings = j * np.log(radii[:, 1:] / radii[:, :-1])
        beyond = spacings[:, ::-1].cumsum(axis=1)[:, ::-1] - spacings
        surprise = (k - 1 - j) * np.log1p(spacings / np.maximum(beyond, 1e-100))
        few = (j < self.class_sizes[rows, None] // _LEAST_ORIGINALS) & (4 * j <= 3 * k)
        gaps = apart & few & (surprise > np.log(count / _FALSE_ALARM))
        return np.asarray(np.where(gaps, radii[:, :-1], 0).max(axis=1))

    def _cosines(self, rows: Array, distances: Array, ends: Array) -> Array:
        """The cosine of the angle at each of the ``rows``, between its end and every other row.

        It is -1 where the row lies between the two, and 0 where two of the three coincide.
        """
        arms = distances[np.arange(len(rows)), ends, None]
        cosines = self._squared_distances(ends)
        with np.errstate(invalid="ignore"):
            np.subtract(np.square(distances), cosines, out=cosines)
            cosines += arms**2
            cosines /= distances
            cosines /= 2 * arms
        np.copyto(cosines, 0, where=~np.isfinite(cosines))
        return cosines

    def parents(self) -> Links:
        """Links from each interpolated row to the rows between which it lies.

        A row is interpolated if it is on a straight line between one of its 8 nearest and another.
        That is put down to chance if half as many rows only just miss such a line, or if a third of
        the class lies on the same line.
        """
        found, missed = np.zeros((2, len(self.points)), bool)
        links = []
        for block in self._blocks(np.arange(len(self.points))):
            rows, distances = block, self.distances(block)
            for _ in range(8):
                ends = distances.argmin(axis=1)
                cosines = self._cosines(rows, distances, ends)
                bends, on_line = 1 + cosines.min(axis=1), np.abs(cosines) > 1 - _STRAIGHT
                columns = (self.points[rows] != self.points[ends]).sum(axis=1)
                rare = (columns >= _LEAST_COLUMNS) & (3 * on_line.sum(1) < self.class_sizes[rows])
                found[rows] = (bends < _STRAIGHT) & rare
                on_line[np.arange(len(rows)), ends] = True
                first, second = np.nonzero(on_line & found[rows, None])
                links.append([rows[first], second])
                missed[rows] |= (bends >= _STRAIGHT) & (bends < _NEARLY_STRAIGHT)
                distances[np.arange(len(rows)), ends] = np.inf
                rows, distances = rows[~found[rows]], distances[~found[rows]]
        lines = np.hstack(links)
        return (
            lines[:, ~found[lines[1]]] if found.sum() > 2 * (missed & ~found).sum() else _NO_LINKS
        )

    def probe(self, closeness: float) -> tuple[int, bool]:
        """How many of a few rows have near copies, and whether any is in line with two others."""
        rows = np.arange(min(_PROBES, len(self.points)))
        distances = self.distances(rows)
        near = int(np.count_nonzero(self._radii(rows, distances, closeness, len(self.points))))
        if self.points.shape[1] < _LEAST_COLUMNS:  # `parents` would find nothing, slowly
            return near, False
        cosines = self._cosines(rows, distances, distances.argmin(axis=1))
        return near, bool(np.abs(cosines, out=cosines).max() > 1 - _STRAIGHT)


def related_rows(
    views: Sequence[Array], hashes: Array, classes: Array, closeness: float, least_probes: int = 1
) -> Related:
    """Find the copies, near copies and interpolated rows, among rows sorted by their ``hashes``.

    All pairs are compared only if a few probe rows meet a line, or ``least_probes`` of them a near
    copy. Of rows that are equal, only the first is linked to its near copies.
    """
    copies = near = parents = _NO_LINKS
    starts = np.append(True, hashes[1:] != hashes[:-1])
    distinct = np.flatnonzero(starts)
    if not starts.all():
        if not chance_explains(lambda rows: np.hstack([view[rows] for view in views]), hashes):
            copies = equal(hashes)
        views = [view[distinct] for view in views]
    if len(distinct) >= 2 * _LEAST_ORIGINALS:
        neighbourhoods = Neighbourhoods(views, classes[distinct])
        hits, in_line = neighbourhoods.probe(closeness)
        parents = neighbourhoods.parents() if in_line else _NO_LINKS
        if hits >= least_probes:
            originals = ~np.isin(np.arange(len(distinct)), parents[0])
            near = neighbourhoods.near_copies(closeness, originals)
    return Related(copies, distinct[near], distinct[parents])


def same_where_known(rows: Array) -> Links:
    """Links between rows with gaps that agree in every cell that both have.

    Agreement counts only if two of those cells hold values that few other rows have in that column.
    """
    found = []
    for column in rows.T[:: -(-rows.shape[1] // _MATCHED_COLUMNS)]:
        known = np.flatnonzero(~np.isnan(column))
        _, codes, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        rare = counts[codes] <= _MOST_SHARING
        order = np.argsort(codes[rare], kind="stable")
        ordered, same = known[rare][order], np.diff(codes[rare][order]) == 0
        found.append(ordered[:-1][same] * len(rows) + ordered[1:][same])
    pairs, shared = np.unique(np.concatenate(found), return_counts=True)
    links = np.array(np.divmod(pairs[shared > 1], len(rows)))
    parts = cut(links.shape[1], max(_BLOCK_ITEMS // rows.shape[1], 1))
    differ = [(np.abs(np.subtract(*rows[links[:, part]])) > 0).any(axis=1) for part in parts]
    return links[:, ~np.concatenate([np.empty(0, bool), *differ])]
