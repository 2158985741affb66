"""What is known of a view beyond its numbers, and the check of later input against it."""

from collections.abc import Hashable
from dataclasses import dataclass

from fastcross.data.arrays import Data, Rows
from fastcross.data.rows import as_rows
from fastcross.data.stacks import Shape, check_like, check_same_images, image_shape
from fastcross.data.tables import check_same_columns, column_names
from fastcross.runtime.records import Record


@dataclass(frozen=True)
class Schema(Record):
    """A view's width, its column names if it was a table, and its image shape if it was a stack."""

    width: int
    names: list[Hashable] | None = None
    images: Shape = None

    @classmethod
    def of(cls, data: Data, rows: Rows) -> "Schema":
        """From a view as it was given, and as it was read."""
        return cls(rows.shape[1], column_names(data), image_shape(data))

    def check(self, data: Data, rows: Rows, name: str, source: str) -> None:
        """Refuse data whose features are not those of this view, which messages call ``source``."""
        check_like(data, rows, name, source, self.width, self.names, self.images)

    def read(self, data: Data, name: str, source: str) -> Rows:
        rows = as_rows(data, name)
        self.check(data, rows, name, source)
        return rows

    @classmethod
    def known_to(cls, fitted: object) -> "Schema | None":
        """The view that a fitted estimator of any library expects, if it tells."""
        if hasattr(fitted, "schema_") or not hasattr(fitted, "n_features_in_"):
            return getattr(fitted, "schema_", None)
        return cls(fitted.n_features_in_, list(getattr(fitted, "feature_names_in_", ())) or None)

    def check_same(self, other: "Schema", name: str, source: str) -> None:
        """Refuse the view ``name`` unless it has the features of this one, ``source``."""
        check_same_images(other.images, name, self.images, source)
        if other.width != self.width:
            raise ValueError(f"{name} has {other.width} features, but {source} has {self.width}")
        check_same_columns(other.names, name, self.names, source)
