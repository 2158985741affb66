"""The provably best subset for a distance that no feature can lower (Narendra and Fukunaga, 1977)."""

import warnings
from typing import Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.data.tables import by_column
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.kernels.subset_bounds import Side, SubsetTree
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.screening import Outliers
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.progress import progress
from fastcross.runtime.thresholds import LONGEST_TASK
from fastcross.selection.base import Selector
from fastcross.selection.distance_criteria import DISTANCES, Separation
from fastcross.selection.feature_sets import Subset
from fastcross.selection.stepwise import StepwiseSearch
from fastcross.selection.subset_classes import Candidates, ClassParameters
from fastcross.selection.subset_factors import independent

MOST_FEATURES = 256
_UNAIDED_NODES = 20_000  # past this, a floating search is worth its cost as a first bound
_JITTER = 1e-8  # the share of its variance that keeps a dependent feature invertible


class BranchAndBoundSelector(Selector):
    """Find the subset of a given size on which the classes are furthest apart.

    No feature can lower either distance, so most subsets are ruled out unseen. There can be at most
    256 features to choose from.

    Parameters
    ----------
    n_features : int
        The number of features to keep. Fixed features count toward it.
    criterion : {"bhattacharyya", "jeffries-matusita"}, default="bhattacharyya"
        The distance between Gaussian classes, which is averaged over their pairs.
    max_nodes : int or None, default=20000000
        After this many subsets the search stops and warns. Its answer is then the best that it has
        met, and no worse than that of a floating search. None sets no limit.
    fixed : array-like of int, str or bool, default=None
        Features that are always kept: column numbers, names or a mask.
    ridge : "auto", float or array-like of shape (n_features_in,), default="auto"
        Added to the diagonal of each class's scatter matrix, as in `QuadraticClassifier`. "auto" is
        resolved once, before the search.
    ridge_rows : "auto" or float, default="auto"
        The number of rows that the ridge stands for, as in `QuadraticClassifier`.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.

    Attributes
    ----------
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    score_ : float
        The distance on the chosen features.
    optimal_ : bool
        Whether the search finished, so that no subset is better.
    n_nodes_ : int
        The number of subsets that were scored.
    classifier_ : QuadraticClassifier
        Unfitted, for the chosen columns, with the ridge that the search used.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    SequentialSelector : A quicker search, which can also use the error rate.
    separability : The distance between each pair of classes.

    References
    ----------
    P. M. Narendra and K. Fukunaga, "A branch and bound algorithm for feature subset selection",
    IEEE Transactions on Computers 26(9), 1977.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import BranchAndBoundSelector
    >>> selector = BranchAndBoundSelector(3, ridge=0).fit(*load_wine(return_X_y=True))
    >>> selector.get_support(indices=True), selector.optimal_
    (array([ 6,  9, 11]), True)
    """

    def __init__(
        self,
        n_features: int,
        criterion: str = "bhattacharyya",
        *,
        max_nodes: int | None = 20_000_000,
        fixed: Data = None,
        ridge: ArrayLike = "auto",
        ridge_rows: float | Literal["auto"] = "auto",
        outliers: Outliers = "auto",
    ) -> None:
        self.n_features = n_features
        self.criterion = criterion
        self.max_nodes = max_nodes
        self.fixed = fixed
        self.ridge = ridge
        self.ridge_rows = ridge_rows
        self.outliers = outliers

    def fit(self, X: Data, y: Data) -> Self:
        """Search among the columns of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            rows, labels = self._labelled_rows(X, y)
            width, ridge = rows.shape[1], by_column(self.ridge, self.schema_.names, "ridge")
            saturate = check_choice(self.criterion, "criterion", DISTANCES) == "jeffries-matusita"
            budget = 2**62 if self.max_nodes is None else check_count(self.max_nodes, "max_nodes")
            fixed = self._features().subset(self.fixed, "fixed")
            wanted = self._wanted(len(fixed))
            if width > MOST_FEATURES:
                raise ValueError(
                    f"branch and bound takes at most {MOST_FEATURES} features, and X has {width}: "
                    "use SequentialSelector, or filter the features first"
                )
            with Inputs(X=rows), serial_blas():
                kept = self._screened(Batch(rows, rows, labels), isinstance(ridge, str))
                data = Candidates(kept.measured, cast(Array, kept.labels))
                parameters = ClassParameters.resolve(
                    data, ridge, self.ridge_rows, None, "densities"
                )
                criterion = Separation(data, parameters, saturate)
                subset, self.optimal_, self.n_nodes_ = _search(criterion, wanted, fixed, budget)
                self.score_ = criterion.of(subset)[0]
            self.classifier_ = criterion.classifier(subset)
            self._keep(subset)
            if not self.optimal_:
                warnings.warn(
                    f"the search stopped at max_nodes={budget:,}, so a better subset may exist",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self


def _search(
    criterion: Separation, wanted: int, fixed: Subset, budget: int
) -> tuple[Subset, bool, int]:
    """The best subset that was met, whether it is proved the best, and the nodes that took."""
    width, models = criterion.data.width, len(criterion.models.mix)
    if wanted in (width, len(fixed)):
        return tuple(range(width)) if wanted == width else fixed, True, 0
    check_memory(12 * models * width**2, "the search's matrices", "use fewer classes or features")
    pairs = np.column_stack([criterion.first, criterion.second])
    saturate = criterion.saturate and len(pairs) > 1  # one pair is ordered by B alone
    tree = SubsetTree(*_sides(criterion), pairs, saturate, wanted, fixed)
    nodes_at_once = max(LONGEST_TASK // (4 * models * (width + 16) ** 2), 1)
    tree.search(min(budget, _UNAIDED_NODES, nodes_at_once))
    if not tree.finished:
        free: list[Subset] = [(feature,) for feature in range(width) if feature not in fixed]
        floating = StepwiseSearch(criterion, free, [(feature,) for feature in fixed])
        subset = floating.run(wanted, forward=True, floating=True, tol=None).subset
        factor = criterion.factor(subset)
        tree.offer(subset, criterion.distances(factor, factor.staying)[:, 0])
    with progress(budget if budget < 2**62 else 0, "Proving", "node") as bar:
        while not tree.finished and tree.nodes < budget:
            tree.search(min(budget, tree.nodes + nodes_at_once))
            bar.update(tree.nodes - bar.n)
    return tuple(sorted(tree.chosen.tolist())), tree.finished, tree.nodes


def _sides(criterion: Separation) -> tuple[Side, Side]:
    """The two ends from which the tree is searched, with each feature scaled to a variance near 1.

    Removing features from all of them updates P⁻¹ and P⁻¹d, for the gap d between two means.
    Adding features to none updates P and d.
    """
    data, pairs = criterion.data, slice(len(criterion.data.classes), None)
    matrices = criterion.models.blocks(np.arange(data.width)[None])[:, 0]
    variances = np.where(data.varies, data.total.squares[0] / data.count, 1.0)
    # A feature that depends on others gets the same slight noise in every class.
    noise = _JITTER * variances * ~independent(matrices[-1], _JITTER / 10)
    scales = 1 / np.sqrt(matrices[:-1].diagonal(0, 1, 2).max(axis=0) + noise)
    covariances, gaps = with_ridge(matrices[:-1], noise), criterion.gaps * scales
    covariances *= scales * scales[:, None]
    factors, inflations = inverse_factors(covariances)
    criterion.models.check_regular(inflations, data.width)
    white_gaps = factors[pairs] @ gaps[..., None]
    distances = criterion.bhattacharyya((white_gaps**2).sum(axis=(1, 2)), log_determinants(factors))
    return (
        Side(factors.mT @ factors, (factors[pairs].mT @ white_gaps)[..., 0], distances),
        Side(covariances, gaps, np.zeros(len(gaps))),
    )
