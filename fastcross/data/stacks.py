"""The former checks, for the callers that have yet to take a `Schema`."""

from typing import Any

from fastcross.data.rows import streamed_rows
from fastcross.data.schema import Schema, Shape, check_same_images, image_shape, same_images

__all__ = ["Shape", "check_same_images", "image_shape", "same_images", "streamed_rows"]


def check_images(data: Any, name: str, expected: Shape, source: str) -> None:
    check_same_images(image_shape(data), name, expected, source)


def check_like(data: Any, rows: Any, name: str, source: str, *known: Any) -> None:
    Schema(*known).check(data, rows, name, source)
