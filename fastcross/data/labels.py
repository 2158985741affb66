"""Checking labels, and numbering the classes that they name."""

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import GapError, check_finite
from fastcross.data.pairing import check_same_length
from fastcross.data.sources import computed, is_dask, source_of
from fastcross.data.tables import values_of

_SMALL_LABEL = 2**12  # whole numbers below this power of two are looked up in a table
_FEW_ROWS = 2048


def as_labels(labels: Data, name: str, first: int = 0) -> Array:
    """One label per row. Missing labels and mixtures of text and numbers are refused."""
    array = values_of(computed(labels))
    if array.dtype.kind == "U" and isinstance(labels, list | tuple):
        _check_one_kind(np.asarray(labels, object).ravel(), name)  # NumPy turns 1 and NaN into text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {array.shape}")
    if np.ma.is_masked(array):
        raise GapError(f"{name} has no label at row {first + np.ma.getmaskarray(array).argmax()}")
    array = np.asarray(array)
    if array.dtype.kind in "mM" and np.isnat(array).any():
        raise GapError(f"{name} has no label at row {first + np.isnat(array).argmax()}")
    if array.dtype.kind == "f":
        check_finite(array[:, None], name, first)
    elif array.dtype.kind == "O":
        _check_one_kind(array, name, first)
    return array


def labels_beside(
    rows: Iterable[Rows], labels: Data, name: str, check: Callable[..., Array] = as_labels
) -> Array:
    """Checked labels. Those in Dask stay there if their rows do, and are checked as they are read."""
    if not is_dask(labels):
        return check(labels, name)
    from fastcross.data.dask_arrays import sized_array

    lazy = sized_array(labels, name)
    if lazy.shape[1:] not in ((), (1,)) or not lazy.ndim:
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {lazy.shape}")
    if not (lazy.size and any(is_dask(view) and view.shape[0] > view.shape[1] for view in rows)):
        return check(lazy.compute(), name)
    return source_of(lazy if lazy.ndim == 1 else lazy[:, 0]).mapped(
        lambda first_row, block: check(block, name, first_row), lambda: np.empty(0, lazy.dtype)
    )


def class_labels(y: Data, name: str = "y", **rows: Rows) -> Array:
    """Labels that name classes, one for each of ``rows``."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    labels = labels_beside(rows.values(), y, name, _as_classes)
    check_same_length(**rows, **{name: labels})
    return labels


def _as_classes(y: Data, name: str, first: int = 0) -> Array:
    if not isinstance(y, list | tuple) and (y := values_of(y)).shape[1:] == (1,):
        from sklearn.utils.validation import column_or_1d

        column_or_1d(np.zeros((1, 1)), warn=True)  # for the warning that its users expect
    labels = as_labels(y, name, first)
    if labels.dtype.kind == "O" and len(labels) and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "c" or (
        labels.dtype.kind == "f" and (labels != np.round(labels)).any()
    ):
        raise ValueError(
            f"Unknown label type: {name} is continuous, and a classifier needs classes"
        )
    return labels


def check_declared(labels: Rows, classes: Data) -> None:
    """``partial_fit`` needs no ``classes``, as it meets them on the way; but if given, they hold."""
    if classes is None:
        return
    strays = sorted(set(distinct_labels(labels).tolist()) - set(np.asarray(classes).tolist()))
    if strays:
        raise ValueError(f"the label {strays[0]!r} is not among classes")


def _check_one_kind(labels: Array, name: str, first: int = 0) -> None:
    if all(issubclass(kind, str) for kind in set(map(type, labels.tolist()))):
        return
    for row, label in enumerate(labels, first):
        if not isinstance(label, str | numbers.Real | np.bool_) or label != label:
            raise GapError(f"{name} has no usable label at row {row}: {label!r}")
        if isinstance(label, str) != isinstance(labels[0], str):
            raise ValueError(f"{name} mixes text and numbers: row {row} is {label!r}")


def encode_labels(labels: Rows) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them in a small integer type."""
    labels = np.asarray(labels)
    if labels.dtype.kind == "O":
        met: dict[object, int] = defaultdict(count().__next__)
        firsts = np.fromiter(map(met.__getitem__, labels.tolist()), np.int32, len(labels))
        names = np.array(list(met), object)
        order = names.argsort()
        return names[order], order.argsort().astype(np.int32)[firsts]
    if _are_small(labels):
        classes = _distinct(labels)
        if classes[-1] == len(classes) - 1:
            return classes, labels.astype(np.int32)
        table = np.zeros(int(classes[-1]) + 1, np.int32)
        table[classes] = np.arange(len(classes))
        return classes, table[labels]
    # A few rows show most classes, and looking the others up is quicker than sorting them.
    classes = np.unique(labels[:: len(labels) // _FEW_ROWS + 1])
    codes = np.searchsorted(classes, labels)
    if (missed := classes.take(codes, mode="clip") != labels).any():
        known, classes = classes, np.union1d(classes, labels[missed])
        codes = np.searchsorted(classes, known).take(codes, mode="clip")
        codes[missed] = np.searchsorted(classes, labels[missed])
    return classes, codes.astype(np.int32)


def distinct_labels(labels: Rows) -> Array:
    """The sorted classes. Sorting every row is the slow way to them."""
    return source_of(labels).reduced(_distinct, lambda a, b: _distinct(np.concatenate([a, b])))


def _distinct(labels: Array) -> Array:
    labels = np.asarray(labels)
    if labels.dtype.kind == "O":
        return np.array(sorted(set(labels.tolist())), object)
    if _are_small(labels):
        present = np.zeros(_SMALL_LABEL, bool)
        present[labels] = True
        return present.nonzero()[0].astype(labels.dtype)
    return np.unique(labels)


def _are_small(labels: Array) -> bool:
    whole = labels.dtype.kind in "iu" and len(labels) > 0
    return whole and 0 <= int(np.bitwise_or.reduce(labels)) < _SMALL_LABEL


def join_labels(first: Array, second: Array) -> Array:
    if isinstance(first[0], str) != isinstance(second[0], str):
        raise ValueError(f"the labels mix text and numbers: {first[0]!r} and {second[0]!r}")
    return np.concatenate([first, second])
