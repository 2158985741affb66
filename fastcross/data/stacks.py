"""Stacks of images: reading them as rows a block at a time, and holding views to their shapes."""

from typing import Any

import numpy as np

from fastcross.data.arrays import Rows
from fastcross.data.rows import FlatStack, as_rows, check_width
from fastcross.data.tables import check_same_columns, column_names

Shape = tuple[int, ...] | None


def streamed_rows(data: Any, name: str) -> Rows:
    """`as_rows`, except that a cropped stack is not copied whole."""
    stack = type(data) in (np.ndarray, np.memmap) and data.ndim > 2 and data.size
    if stack and data.dtype.kind in "fiub" and not data.flags.c_contiguous:
        return FlatStack(data)
    return as_rows(data, name)


def image_shape(data: Any) -> Shape:
    """The shape of each image of a stack, or None for rows."""
    if isinstance(data, list | tuple):
        shape = (len(data), *np.shape(data[0])) if data else ()
    else:
        shape = getattr(data, "shape", ())
    return tuple(shape[1:]) if len(shape) > 2 else None


def same_images(first: Shape, second: Shape) -> bool:
    """Whether pixel j is in the same place in both. Flat rows agree with any shape."""
    if first is None or second is None or first == second:
        return True
    return [side for side in first if side > 1] == [side for side in second if side > 1]


def check_images(data: Any, name: str, expected: Shape, source: str) -> None:
    if expected is not None:
        check_same_images(image_shape(data), name, expected, source)


def check_same_images(shape: Shape, name: str, expected: Shape, source: str) -> None:
    if not same_images(shape, expected):
        raise ValueError(
            f"{name} has images of shape {shape}, but {source} has {expected}: "
            "resize or transpose them"
        )


def check_not_one_image(rows: Rows, name: str, images: Shape) -> None:
    if rows.shape == images and rows.shape[0] > 1:
        raise ValueError(f"{name} is one image of shape {images}, not a stack: pass {name}[None]")


def check_like(
    data: Any, rows: Rows, name: str, source: str, width: int, names: Any, images: Shape
) -> None:
    """Refuse data, as given and as rows, whose features are not those of the view ``source``."""
    check_images(data, name, images, source)
    check_not_one_image(rows, name, images)
    check_width(rows, name, width, source)
    check_same_columns(column_names(data), name, names, source)
