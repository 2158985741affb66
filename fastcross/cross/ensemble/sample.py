"""What the ensemble keeps of its rows: a bounded subset of each kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastcross.classifiers.blend.examples import Part
from fastcross.cross.rule import CrossSample
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.data.finite import check_result
from fastcross.data.labels import distinct_labels
from fastcross.data.sources import source_of
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.screening import Screening
from fastcross.linalg.subset import Subset

PAIRS = ("with_labels", "without_labels")  # the kinds of rows, as in `Screening`, and "labelled"
_FEW_TWINS = 0.05  # of the pairs: too few to sway a choice
_MOST_ROWS, _MOST_ITEMS = 2**14, 2**24  # of a kind: 16 rows for each landmark, and 128 MB


@dataclass(frozen=True, eq=False)
class EnsembleSample(CrossSample):
    """The rows that the ensemble learns from, by kind.

    A single batch is used ``whole``, wherever it lies. After several, only the ``kept`` subsets
    are.
    """

    kept: dict[str, Subset] = field(default_factory=dict)
    screened: dict[str, Subset] = field(default_factory=dict)  # their first rows, with groups
    whole: dict[str, Part] = field(default_factory=dict)  # the one batch, until it is solved

    def plus(self, batch: Batch) -> "EnsembleSample":
        parts: dict[str, Part] = {}
        if batch.count:
            pairs = [batch.measured] if self.one_view else [batch.measured, batch.reference]
            parts[PAIRS[batch.labels is None]] = pairs, batch.labels, batch.weights
        if batch.labelled:
            parts["labelled"] = [batch.labelled[0]], batch.labelled[1], None
        kept, whole = dict(self.kept), {}
        for kind, (views, labels, weights) in parts.items():
            size = min(_MOST_ROWS, _MOST_ITEMS // sum(view.shape[1] for view in views))
            subset = Subset.of(views, labels, least=size).weighted(weights)
            for view in subset.views:
                check_result(view)
            kept[kind] = kept[kind].merged(subset, size) if kind in kept else subset
        whole = {} if self.kept else parts
        return replace(self, kept=kept, whole=whole)

    def with_screening(self, screening: Screening) -> "EnsembleSample":
        return replace(self, screened={kind: vars(screening)[kind].subset for kind in self.kept})

    def without_twins(self) -> tuple["EnsembleSample", Array]:
        """The sample in which a ``labelled`` copy of a pair's reference row labels that pair.

        Otherwise the row would train the very folds that hold its pair out. The hashes of such rows
        are returned too.
        """
        rows, none = self.kept.get("labelled"), np.empty(0, np.uint64)
        if rows is None or not all(subset.complete for subset in self.kept.values()):
            return self, none
        paired = [row_hashes(self.kept[kind].views[-1:]) for kind in PAIRS if kind in self.kept]
        twins = np.intersect1d(_singles(rows.hashes), _singles(np.concatenate([none, *paired])))
        # Rows of a discrete table agree by chance, about as often as the labelled ones repeat.
        repeats = 1 - len(_singles(rows.hashes)) / rows.size
        if len(twins) <= max(3 * repeats, _FEW_TWINS) * sum(map(len, paired)):
            return self, none

        def moved(subsets: dict[str, Subset]) -> dict[str, Subset]:
            assert rows and rows.labels is not None
            after = {kind: subsets[kind] for kind in PAIRS if kind in subsets}
            after["labelled"] = subsets["labelled"][~np.isin(subsets["labelled"].hashes, twins)]
            if pairs := after.get("without_labels"):
                found = np.isin(hashes := row_hashes(pairs.views[-1:]), twins)
                labels = rows.labels[np.searchsorted(rows.hashes, hashes[found])]
                named = replace(pairs[found], labels=labels)
                if earlier := after.get("with_labels"):
                    named = named.merged(earlier, named.size + earlier.size)
                after |= {"with_labels": named, "without_labels": pairs[~found]}
            return {kind: subset for kind, subset in after.items() if subset.size}

        return replace(
            self, kept=moved(self.kept), screened=self.screened and moved(self.screened), whole={}
        ), twins

    def part(self, kind: str) -> Part:
        kept = self.kept[kind]
        return self.whole.get(kind) or (kept.views, kept.labels, kept.weights)

    def repeated(self) -> "EnsembleSample | None":
        """With the weighted rows repeated, if `Subset.repeated` does so for all of them."""
        subsets = self.screened or self.kept
        copies = {kind: s.repeated() for kind, s in subsets.items() if s.weights is not None}
        if not (copies and all(copies.values())):
            return None
        kept = self.kept | {kind: subset for kind, subset in copies.items() if subset}
        return replace(self, kept=kept, screened={}, whole={})

    def classes(self, kinds: Sequence[str]) -> list[Array]:
        """The classes of each of these labelled kinds. A subset has some rows of every class."""
        return [distinct_labels(_labels(self.kept[kind].labels)) for kind in kinds]

    def counts(self, kinds: Sequence[str], classes: Array) -> tuple[Array, Array]:
        """The number of rows of each class, and the same total shared out by the classes' weights."""

        def of_block(labels: Array, weights: Array | None) -> Array:
            codes = np.searchsorted(classes, labels)
            return np.array([np.bincount(codes, w, len(classes)) for w in (None, weights)])

        sums = (source_of(*self.part(kind)[1:]).summed(of_block) for kind in kinds)
        counts, masses = sum(sums, np.zeros((2, len(classes))))
        return counts, masses * (counts.sum() / (masses.sum() or 1))

    def judged(self, kind: str) -> Subset:
        """The subset to judge on, sorted by hash, so that its first rows are a fair sample."""
        count = self.part(kind)[0][0].shape[0]
        return replace(self.screened.get(kind, self.kept[kind]), count=count)


def _labels(labels: Array | None) -> Array:
    assert labels is not None
    return labels


def _singles(hashes: Array) -> Array:
    """The hashes that occur once. Rows that repeat may agree with others by chance."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct[counts == 1]
