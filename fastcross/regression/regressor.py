"""Cross regression: a model of the reference view, used on measured rows."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import LMMSE
from fastcross.bridges.part import BridgePart, Schemas
from fastcross.cross.estimator import CrossEstimator, Labelled, check_joined, read_batch
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, before_dropping
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.incomplete import Lacks, Piece, partly_known, pieces_of
from fastcross.data.pairing import aligned
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.data.targets import as_targets, check_same_targets, is_flat, target_schema
from fastcross.estimator import R2Mixin, from_model
from fastcross.gaps import Familiars, GapsParameter, taking_gaps
from fastcross.kernels.projection import Projection
from fastcross.linalg.ridge import Requested, as_ridge
from fastcross.linalg.screening import Outliers, Screening, among
from fastcross.regression.error_bars import UNJUDGED, ErrorBars
from fastcross.regression.gross_targets import gross_targets
from fastcross.regression.rule import RegressionModel
from fastcross.regression.rules import candidates, fit
from fastcross.regression.teacher import RegressorPart
from fastcross.regression.training import Training
from fastcross.runtime.blas import serial_blas


class CrossRegressor(R2Mixin, CrossEstimator):
    """Predict numbers from rows of one view with what is known of them in another.

    A calibration made on one instrument, the *reference* view, then serves another, the *measured*
    view, given a few samples that were measured on both. Those pairs need no targets.

    Parameters
    ----------
    bridge : regressor, default=None
        `GridBridge`, `LMMSE`, `CCA`, or any scikit-learn regressor or pipeline. None is
        ``GridBridge(band="auto")`` or `LMMSE`, whichever serves held-out pairs better. Wrap a
        fitted one in scikit-learn's ``FrozenEstimator`` to keep it as it is.
    regressor : regressor, default=None
        The model of the reference view. None is a ridge regression. A fitted one of any library,
        wrapped in ``FrozenEstimator``, needs no targets.
    rule : {"auto", "channel", "estimate", "pseudo-label", "refit"}, default="auto"
        How a measured row gets its prediction.

        - "channel" fits the ridge regression to the labelled rows as the measured view would see
          them.
        - "estimate" gives the bridge's estimate to the regressor.
        - "pseudo-label" has the bridge learn the pairs' targets, or the regressor's predictions if
          they have none.
        - "refit" trains the regressor on the estimates of the labelled pairs.

        "auto" is "channel" for the ridge regression behind a `GridBridge`, and otherwise
        "estimate". With the default parts and `y`, "pseudo-label" competes too.
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        The penalty of the default regressor. Under "channel" it multiplies each measured feature's
        noise. Given for each feature, it must be above 0.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values in either view or by their targets.
        "auto" finds gross rows and gross targets, unless the bridge is given its ridge or its own
        `outliers`. ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    rule_ : str
        The rule in use.
    ridge_ : float, ndarray of shape (n_features,) or "auto"
        The ridge of the default regressor. It stays "auto" where that is not used.
    bridge_ : regressor
        The fitted bridge. Under "channel" it runs from the reference view to the measured one.
    regressor_ : regressor or None
        The fitted regressor. None for the default one.
    coef_ : ndarray of shape (n_targets, n_measured_features) or (n_measured_features,)
        The prediction is ``measured @ coef_.T + intercept_``. Only with a linear bridge and the
        default regressor.
    intercept_ : ndarray of shape (n_targets,) or float
        The prediction for a measured row of zeros, where there is a `coef_`.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the pairs that were left out.
    labelled_outliers_ : ndarray of shape (n_labelled_outliers,)
        The indices of the `labelled` rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    CrossClassifier : Predict classes instead of numbers.
    forecast : The error to expect, without measured rows that have targets.
    GridBridge : Convert the rows themselves.

    Examples
    --------
    Ten samples were measured on both instruments, and 150 with a known assay on the old one:

    >>> import numpy as np
    >>> from fastcross import CrossRegressor
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 5))
    >>> new = 2 * old + 1 + rng.normal(0, 0.1, (200, 5))
    >>> assay = old.sum(axis=1)
    >>> model = CrossRegressor().fit(new[:10], reference=old[:10], labelled=(old[50:], assay[50:]))
    >>> model.score(new[10:50], assay[10:50]) > 0.99
    True
    >>> predictions, deviations = model.predict(new[10:50], return_std=True)
    """

    model_: RegressionModel
    target_schema_: Schema
    rule_, ridge_ = from_model("rule.name"), from_model("rule.ridge")
    bridge_, regressor_ = from_model("fitted_bridge"), from_model("regressor")
    _flat = False  # whether the targets came as one number per row

    def __init__(
        self, bridge: BaseEstimator | None = None, regressor: BaseEstimator | None = None,
        rule: str = "auto", *, ridge: ArrayLike = "auto", outliers: Outliers = "auto",
        gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        self.bridge = bridge
        self.regressor = regressor
        self.rule = rule
        self.ridge = ridge
        self.outliers = outliers
        self.gaps = gaps

    def _default_parts(self) -> dict[str, BaseEstimator | None]:
        return {"bridge": GridBridge(band="auto"), "regressor": None}

    def _parts(self) -> tuple[BridgePart, RegressorPart]:
        """Of the default bridges, the one that joins any two views."""
        bridge = BridgePart.of(LMMSE() if self.bridge is None else self.bridge)
        return bridge, RegressorPart.of(self.regressor)

    @taking_gaps
    def fit(
        self, measured: Data, y: Data = None, *, reference: Data = None,
        labelled: Labelled | None = None, groups: Data = None, sample_weight: Data = None,
    ) -> Self:  # fmt: skip
        """Learn how the views are related from pairs, and the regression from labelled rows.

        The targets may come from `y`, from `labelled`, from both, or from a frozen regressor, which
        uses any that are given only for its error bars. Frames and Series are paired by their
        index, and arrays by position.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets of the pairs. NaN in all of a pair's targets leaves it unlabelled.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view of the pairs. A frozen bridge needs none. Given only `measured` and
            `y`, the two views are taken to be the same.
        labelled : tuple of (rows, targets), default=None
            More rows of the reference view, of shape (n_labelled, n_reference_features), with their
            targets. They have no measured view.
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts. Each `labelled` row counts once.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            batch, schemas = self.read(measured, y, reference, labelled, groups, sample_weight)
            extra = batch.labelled[0] if batch.labelled else None
            with (
                Inputs(measured=batch.measured, reference=batch.reference, labelled=extra),
                serial_blas(),
            ):
                batch = self._screened(batch, [schema.width for schema in schemas])
                bridge = None if self.bridge is None else BridgePart.of(self.bridge)
                training = Training.of(batch, schemas, bool(bridge and bridge.frozen))
                ridge, regressor = self._checked_ridge(schemas), RegressorPart.of(self.regressor)
                rules = candidates(bridge, regressor, self.rule, ridge, training)
                names = None if batch.groups is None else np.asarray(batch.groups)
                self.model_ = fit(rules, training, names)
            given = [z for z in (y, labelled and labelled[1]) if z is not None]
            width = self.model_.predictions(training.measured[:1]).shape[1]
            self._flat = all(map(is_flat, given)) if given else width == 1
            self.target_schema_ = target_schema(given[0]) if given else Schema(width)
        return self

    def read(
        self,
        measured: Data,
        y: Data,
        reference: Data,
        labelled: Labelled | None,
        groups: Data,
        sample_weight: Data = None,
    ) -> tuple[Batch, Schemas]:
        """The arguments of `fit`, paired and checked."""
        bridge, regressor = self._parts()
        measured, y, reference, groups, sample_weight = aligned(
            measured=measured, y=y, reference=reference, groups=groups, sample_weight=sample_weight
        )
        check_joined(bridge, regressor, reference, labelled, "regressor")
        rows = self._training_rows(measured)
        schemas = self.schema_, bridge.reference_schema(self.schema_, rows, reference)
        batch = read_batch(
            schemas, rows, y, reference, labelled, groups, self._labels, as_targets, sample_weight
        )
        if y is None and labelled is None and not regressor.frozen:
            raise ValueError(
                "no row has a target: the regressor requires y to be passed, but the target y is "
                "None. Give y or labelled, or wrap a fitted regressor in sklearn's FrozenEstimator"
            )
        if y is not None and labelled is not None:
            check_same_targets(target_schema(labelled[1]), "labelled[1]", target_schema(y), "y")
        return batch, schemas

    def _screened(self, batch: Batch, widths: list[int]) -> Batch:
        """Less the rows that are gross in a view, and then those whose targets are."""
        weightless, whole = batch.weightless, batch
        [(batch, numbers)], _ = self._pieces(batch.without(weightless, weightless[:0]), None)
        extra, extra_targets = batch.labelled or (None, None)
        widths = widths + [z.shape[1] for z in (batch.labels, extra_targets) if z is not None]
        wanted = self.wanted_outliers(widths)
        # Targets name no classes, so they have no say in which rows are gross.
        unlabelled = Batch(batch.measured, batch.reference, None, batch.labelled and (extra, None))  # type: ignore[arg-type]
        self.screening_ = screening = Screening().admit(unlabelled, wanted)[0]
        whole = batch if numbers else whole
        check_finite(whole.measured, "measured")
        check_finite(whole.reference, "reference")
        if extra is not None:
            check_finite(extra, "labelled")
        pairs, others = screening.outliers, screening.labelled_outliers
        gross = gross_targets(batch.without(pairs, others)) if wanted == "auto" else wanted
        if gross and batch.labels is not None:
            pairs = np.union1d(pairs, np.flatnonzero(among(batch.labels, gross)))
        if gross and extra_targets is not None:
            others = np.union1d(others, np.flatnonzero(among(extra_targets, gross)))
        self._faults = screening.faults + gross if wanted == "auto" else screening.faults
        self.outliers_, self.labelled_outliers_ = pairs, others
        if numbers:
            given = numbers[1][others]
            self.outliers_ = np.union1d(numbers[0][pairs], -1 - given[given < 0])
            self.labelled_outliers_ = given[given >= 0]
        self.outliers_ = before_dropping(self.outliers_, weightless)
        return batch.without(pairs, others)

    def _labels(self, y: Data, **rows: Rows) -> Array:
        return partly_known(y, **rows) if self._met_gap else as_targets(y, "y", **rows)

    def _sorted(self, batch: Batch, lacks: Lacks, first: tuple[int, int]) -> list[Piece]:
        """One piece: if only some pairs have targets, those go with the reference rows alone.

        The rules that learn targets from measured rows keep the pairs that have them instead.
        """
        pieces = pieces_of(batch, lacks, takes_labelled=self.rule != "refit")
        if len(pieces) < 2 or self.rule in ("refit", "pseudo-label"):
            return pieces[:1]
        everywhere = np.ones(batch.count, bool)
        [(known, given)] = pieces_of(batch, lacks._replace(measured=everywhere))
        [(pairs, numbers)] = pieces_of(batch, lacks._replace(label=everywhere))
        assert given and numbers
        return [Piece(replace(pairs, labelled=known.labelled), (numbers[0], given[1]))]

    def _kept_rows(self) -> Familiars:
        return super()._kept_rows()[0], None

    def _checked_ridge(self, schemas: Schemas) -> Requested:
        if self.regressor is not None and not isinstance(self.ridge, str):
            raise ValueError("ridge is for the default regressor: leave one of the two out")
        schema = schemas[0] if self.rule == "channel" else schemas[1]
        ridge = as_ridge(by_column(self.ridge, schema.names, "ridge"), schema.width)
        if isinstance(ridge, np.ndarray) and not ridge.all():
            raise ValueError("a ridge for each feature must be above 0 for all of them")
        return ridge

    def _choices(self) -> dict[str, object]:
        rule = self.model_.rule
        choices = {"rule": rule.name, "ridge": rule.ridge}
        return clone(
            choices | ({} if rule.bridge.frozen else {"bridge": rule.bridge.estimator}), safe=False
        )

    def predict(self, measured: Data, return_std: bool = False) -> Any:
        """Predict the targets of each measured row.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.
        return_std : bool, default=False
            Whether to return error bars too.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, shaped as the targets were in `fit`.
        deviations : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Only with `return_std`: the standard deviation of each prediction's error. About nine
            rows in ten lie within 1.645 of them. Rows unlike the pairs, or with more gaps, get
            wider ones.
        """
        rows, model = self._rows(measured), self.model_
        predictions = self._apply(model.predictions, rows, max(s.width for s in model.schemas))
        if not return_std:
            return self.shaped(predictions)
        assert model.bars
        if not model.bars.complete:
            warnings.warn(
                f"the deviations are too small: {UNJUDGED}",
                stacklevel=2,
            )
        deviations = self._apply(model.bars, rows, tempered=partial(_widened, model.bars))
        return self.shaped(predictions), self.shaped(deviations)

    def shaped(self, columns: Array) -> Array:
        """Without the axis of targets, if they came without."""
        return columns[:, 0] if self._flat else columns

    def read_reference(self, data: Data, name: str) -> Rows:
        """Checked targets, for `score`."""
        targets = as_targets(data, name)
        check_same_targets(target_schema(data), name, self.target_schema_, "the fit")
        return targets

    def _affine_map(self) -> Projection:
        self._check_fitted()
        first, *others = self.model_.steps
        if others or not isinstance(first, Projection):
            raise AttributeError("only a linear bridge and the ridge regression have coefficients")
        return first

    @property
    def coef_(self) -> Array:
        return np.array(self.shaped(self._affine_map().matrix).T)

    @property
    def intercept_(self) -> Array:
        return self.shaped(self._affine_map()(np.zeros((1, self.n_features_in_))))[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _widened(bars: ErrorBars, gaps: object, rows: Array, told: Array) -> Array:
    """What a row does not tell adds its share of the targets' own variance."""
    return np.sqrt(bars(rows) ** 2 + (1 - told[:, None]) * bars.variance)
