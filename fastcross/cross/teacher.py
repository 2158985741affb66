"""A classifier of the reference view, as the source of labels for pairs that have none."""

from dataclasses import dataclass

import numpy as np

from fastcross.classifiers.model import ClassifierModel, ForeignClassifier
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.projection import Map


@dataclass(frozen=True, eq=False)
class Teacher(Map):
    """Maps reference rows to a probability for each of the sorted ``classes``.

    Those include the model's, and any others get 0. A model without probabilities gives 1 to its
    prediction.
    """

    model: ClassifierModel
    classes: Array

    def __call__(self, rows: Rows) -> Array:
        model, shares = self.model, np.zeros((rows.shape[0], len(self.classes)))
        if isinstance(model, ForeignClassifier) and not hasattr(model.estimator, "predict_proba"):
            predicted = np.searchsorted(self.classes, model.predictions(rows))
            shares[np.arange(len(shares)), predicted] = 1
        else:
            shares[:, np.searchsorted(self.classes, model.classes)] = model.probabilities(rows)
        return shares
