"""What `CrossClassifier` and `CrossRegressor` share: their parts, and reading their input."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import UNUSED

from fastcross.bridges.part import Schemas
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, read_groups, read_labelled
from fastcross.data.labels import class_labels
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.weights import (
    read_weights,
)
from fastcross.estimator import ScreenedEstimator
from fastcross.gaps import FillingEstimator
from fastcross.linalg.screening import Wanted, as_outliers
from fastcross.part import Part

Labelled = tuple[Data, Data]  # reference rows, and their labels


class CrossEstimator(FillingEstimator, ScreenedEstimator):
    """A bridge, and a model of the reference view, fitted on pairs and on labelled rows."""

    __metadata_request__fit: ClassVar = {
        "reference": True,
        "groups": True,
        "labelled": True,
        "measured": UNUSED,
    }
    __metadata_request__predict: ClassVar = {"measured": UNUSED}

    _input = "measured"
    labelled_outliers_: Array = np.empty(0, np.intp)

    def _default_parts(self) -> dict[str, BaseEstimator | None]:
        """What each part that is None stands for, under the other parameters."""
        raise NotImplementedError

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def set_params(self, **params: object) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params : dict
            The new values. A nested name such as ``bridge__ridge`` also reaches a part that was
            left at None, by putting the default part there.

        Returns
        -------
        self
            The estimator.
        """
        nested = {name: params.pop(name) for name in list(params) if "__" in name}
        super().set_params(**params)
        for part, default in self._default_parts().items() if nested else ():
            if getattr(self, part) is None and any(name.startswith(f"{part}__") for name in nested):
                if default is None:
                    raise ValueError(
                        f"{part} is None, so it has no parameters: give a {part} first"
                    )
                nested[part] = default
        return super().set_params(**nested)

    def wanted_outliers(self, widths: Sequence[int]) -> Wanted:
        wanted = as_outliers(self.outliers, widths, automatic=True)
        if wanted != "auto":
            return wanted
        wishes = [part.estimator.wanted_outliers(widths) for part in self._parts() if part.screened]
        listed = [wish for wish in wishes if isinstance(wish, tuple)]
        return sum(listed, ()) if listed or not wishes else "auto"


def check_joined(bridge: Part, model: Part, reference: Data, labelled: Data, kind: str) -> None:
    """Refuse a model of the reference view that nothing joins to the measured one."""
    if reference is None and not bridge.frozen and (labelled is not None or model.frozen):
        raise ValueError(
            f"reference is missing, so no pairs join the measured view to the one that the {kind} "
            "knows: give reference=, or a fitted bridge in sklearn's FrozenEstimator"
        )


def read_batch(
    schemas: Schemas, measured: Rows, y: Data, reference: Data, labelled: Data, groups: Data,
    read_y: Callable[..., Array], read_labels: Callable[..., Array] = class_labels, sample_weight: Data = None,
) -> Batch:  # fmt: skip
    """From aligned inputs."""

    def read(data: Data, name: str) -> Rows:
        return schemas[1].read(data, name, "the reference view")

    def read_extra(data: Data, name: str) -> Rows:
        rows = as_rows(data, name)
        if schemas[0].width == rows.shape[1] != schemas[1].width:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, as the measured view does, but the reference "
                f"view has {schemas[1].width}: are the views swapped? The reference view is the one "
                f"that {name} holds"
            )
        schemas[1].check(data, rows, name, "the reference view")
        return rows

    target = measured if reference is None else read(reference, "reference")
    check_same_length(measured=measured, reference=target)
    labels = None if y is None else read_y(y, measured=measured)
    extra = None
    if labelled is not None:
        extra = read_labelled(labelled, "labelled", read_extra, read_labels)
    weights = read_weights(sample_weight, measured=measured)
    return Batch(measured, target, labels, extra, read_groups(groups, measured=measured), weights)
