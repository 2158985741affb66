"""Inner products of a few vectors per row under each class's covariance.

They are all that a low-rank change of that covariance needs.
"""

from fastcross.kernels.numba_backend.compiling import Doubles, shared
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import multiply, pack_panel, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    ROW_PADDING,
    fmadd,
    load,
    round_up,
    splat,
    store,
    store_first,
    untyped,
)


@shared
def map_panel(
    matrix: Doubles,
    height: int,
    width: int,
    padding: int,
    lower: bool,
    panel: Doubles,
    out: Doubles,
) -> None:
    """out = matrix @ panel. The matrix has zero rows on top, up to a multiple of ROW_PADDING."""
    for r in range(padding - padding % TILE_ROWS, height, TILE_ROWS):
        depth = r + TILE_ROWS - padding if lower else width
        tile = multiply(zero_tile(), panel, DOUBLE_STRIP, matrix + r * width, width, 1, depth)
        for row in range(TILE_ROWS):
            store(out + (r + row) * DOUBLE_STRIP, tile[row])


def whitened_products(
    vectors: Doubles, count: int, n: int, width: int, means: Doubles, factors: Doubles,
    sources: Doubles, source_width: int, couplings: Doubles, classes: int, work: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """out[pair, c, i] = z[a]·z[b], for the pairs b <= a in order.

    z[0] = factors[c] (vectors[0, i] - means[c]), z[a] = factors[c] vectors[a, i] for 0 < a < count,
    and if source_width is not 0, z[count] = couplings[c] sources[i]. The factors are lower
    triangular. ``work`` holds (2 * count + 2) * round_up(width, ROW_PADDING) + source_width strips.
    """
    height = round_up(width, ROW_PADDING)
    padding, size = height - width, height * DOUBLE_STRIP
    panels, centred, z = work, work + count * size, work + (count + 1) * size
    source = z + (count + 1) * size
    for first in range(0, n, DOUBLE_STRIP):
        for a in range(count):
            pack_panel(
                untyped(vectors + a * n * width), 8, first, n - first, width, panels + a * size
            )
        pack_panel(untyped(sources), 8, first, n - first, source_width, source)
        for c in range(classes):
            for j in range(width):
                store(
                    centred + j * DOUBLE_STRIP,
                    load(panels + j * DOUBLE_STRIP) - means[c * width + j],
                )
            for a in range(count):
                panel = panels + a * size if a else centred
                map_panel(
                    factors + c * height * width, height, width, padding, True, panel, z + a * size
                )
            if source_width:
                coupling = couplings + c * height * source_width
                map_panel(coupling, height, source_width, padding, False, source, z + count * size)
            pair = 0
            for a in range(count + (source_width > 0)):
                for b in range(a + 1):
                    sums = splat(0.0)
                    for j in range(padding, height):
                        at = j * DOUBLE_STRIP
                        sums = fmadd(load(z + a * size + at), load(z + b * size + at), sums)
                    store_first(out + (pair * classes + c) * n + first, sums, n - first)
                    pair += 1
