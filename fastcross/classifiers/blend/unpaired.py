"""Classes that no pair has, and which only a member that passes through the reference view knows.

Weights that were judged on pairs would rule them out. So that member alone gives their odds against
all the other classes together, and the blend shares out the rest.
"""

from dataclasses import dataclass

import numpy as np

from fastcross.classifiers.blend.members import ABSENT
from fastcross.data.arrays import Array
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False)
class Unpaired(Record):
    member: int  # its index among those that vote
    sharpness: float  # the weight of its softened scores when it votes alone
    log_priors: Array
    surplus: Array  # each class's mass among the pairs, less the least that counts

    def mended(self, total: Array, scores: Array, lost: Array | float = 0.0) -> Array:
        """The blend's ``total``, given that member's scores, in folds that have ``lost`` some mass."""
        unpaired, alone = self.surplus <= lost, self.sharpness * scores + self.log_priors
        return np.where(
            unpaired, alone + _log_sum(total, unpaired) - _log_sum(alone, unpaired), total
        )


def _log_sum(logs: Array, ignored: Array) -> Array:
    logs = np.where(ignored, ABSENT, logs)
    top = logs.max(axis=1, keepdims=True)
    return np.where(top > ABSENT, top + np.log(np.exp(logs - top).sum(axis=1, keepdims=True)), 0)
