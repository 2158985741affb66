"""What ``cv`` means: the training and the test rows of each fold."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import LeaveOneOut, LeavePOut, StratifiedGroupKFold, check_cv

from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Fold
from fastcross.data.indexing import sized
from fastcross.data.labels import as_labels, encode_labels
from fastcross.linalg.dependence import equal, joined

_MOST_FOLDS = 10_000_000


class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


CV = int | str | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None


def is_leave_one_out(cv: CV, groups: Data) -> bool:
    if isinstance(cv, str) and cv != "loo":
        raise ValueError(f"cv must be 'loo', a number of folds or a splitter, not {cv!r}")
    single = isinstance(cv, str) or type(cv) is LeaveOneOut  # a subclass may split otherwise
    if single and groups is not None:
        raise ValueError("leave-one-out would split the groups: use cv=LeaveOneGroupOut()")
    return single


def split(cv: CV, X: Data, labels: Array, groups: Data, copies: Array | None = None) -> list[Fold]:
    """The checked folds. A number of folds is stratified, and keeps whole each group and set of copies."""
    rows = np.arange(len(labels))
    if is_leave_one_out(cv, groups):
        return list(map(Fold, rows[:, None]))
    if isinstance(cv, LeavePOut) and (count := cv.get_n_splits(labels)) > _MOST_FOLDS:
        raise ValueError(f"cv has {count:,} folds, and the limit is {_MOST_FOLDS:,}")
    if not hasattr(cv, "split") or labels.dtype.kind in "SMm":
        labels = encode_labels(labels)[1]  # scikit-learn is slow on text, and refuses bytes
    groups = None if groups is None else as_labels(groups, "groups")
    if isinstance(cv, int | np.integer | None) and (groups is not None or copies is not None):
        if copies is not None:
            named = [] if groups is None else [equal(encode_labels(groups)[1])]
            groups = joined(len(rows), [equal(copies), *named])
        cv = StratifiedGroupKFold(5 if cv is None else cv)
    splits = check_cv(cv, labels, classifier=True).split(sized(X, "X"), labels, groups)
    try:
        folds = [_checked_fold(rows, train, test) for train, test in splits]
    except (IndexError, TypeError) as error:
        message = f"cv must give (train, test) rows among the {len(rows)} rows: {error}"
        raise ValueError(message) from error
    if not folds:
        raise ValueError("cv has no folds")
    return folds


def _checked_fold(rows: Array, train: Array, test: Array) -> Fold:
    """Either side may be a mask, or indices that repeat or count from the end."""
    train, test = (rows[np.asarray(side)] if len(side) else rows[:0] for side in (train, test))
    trained, tested = (np.bincount(side, minlength=len(rows)) for side in (train, test))
    if not (len(train) and len(test)) or trained[test].any():
        raise ValueError("each fold of cv needs training rows and test rows, and none in both")
    return Fold(test, None if (trained + tested == 1).all() else train)
