"""What is known of a view beyond its numbers, and the check of later input against it."""

from dataclasses import dataclass

import numpy as np

from fastcross.data.arrays import Data, Rows
from fastcross.data.rows import as_rows
from fastcross.data.tables import Names, check_same_columns, column_names
from fastcross.runtime.records import Record

Shape = tuple[int, ...] | None


@dataclass(frozen=True)
class Schema(Record):
    """A view's width, its column names if it was a table, and its image shape if it was a stack."""

    width: int
    names: Names = None
    images: Shape = None

    @classmethod
    def of(cls, data: Data, rows: Rows) -> "Schema":
        """From a view as it was given, and as it was read."""
        return cls(rows.shape[1], column_names(data), image_shape(data))

    @classmethod
    def known_to(cls, fitted: object) -> "Schema | None":
        """The view that a fitted estimator of any library expects, if it tells."""
        if hasattr(fitted, "schema_") or not hasattr(fitted, "n_features_in_"):
            return getattr(fitted, "schema_", None)
        return cls(fitted.n_features_in_, list(getattr(fitted, "feature_names_in_", ())) or None)

    def check(self, data: Data, rows: Rows, name: str, source: str) -> None:
        """Refuse data whose features are not those of this view, which messages call ``source``."""
        self.check_images(data, rows, name, source)
        self.check_same(Schema.of(data, rows), name, source)

    def check_images(self, data: Data, rows: Rows, name: str, source: str) -> None:
        check_same_images(image_shape(data), name, self.images, source)
        if rows.shape == self.images and rows.shape[0] > 1:
            raise ValueError(
                f"{name} is one image of shape {self.images}, not a stack: pass {name}[None]"
            )

    def check_same(self, other: "Schema", name: str, source: str) -> None:
        """Refuse the view ``name`` unless it has the features of this one, ``source``."""
        check_same_images(other.images, name, self.images, source)
        if other.width != self.width:
            raise ValueError(f"{name} has {other.width} features, but {source} has {self.width}")
        check_same_columns(other.names, name, self.names, source)

    def read(self, data: Data, name: str, source: str) -> Rows:
        rows = as_rows(data, name)
        self.check(data, rows, name, source)
        return rows


def image_shape(data: Data) -> Shape:
    """The shape of each image of a stack, or None for rows."""
    if isinstance(data, list | tuple):
        shape = (len(data), *np.shape(data[0])) if data else ()
    else:
        shape = getattr(data, "shape", ())
    return tuple(shape[1:]) if len(shape) > 2 else None


def same_images(first: Shape, second: Shape) -> bool:
    """Whether pixel j is in the same place in both. Flat rows agree with any shape."""
    if first is None or second is None:
        return True
    return [side for side in first if side > 1] == [side for side in second if side > 1]


def check_same_images(shape: Shape, name: str, expected: Shape, source: str) -> None:
    if not same_images(shape, expected):
        raise ValueError(
            f"{name} has images of shape {shape}, but {source} has {expected}: "
            "resize or transpose them"
        )
