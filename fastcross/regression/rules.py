"""The rules by name, and the fit: choosing among them, and judging the one that is chosen."""

from dataclasses import replace

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import LMMSE
from fastcross.bridges.part import BridgePart
from fastcross.data.arrays import Array
from fastcross.data.schema import same_images
from fastcross.data.sparse import SparseRows
from fastcross.linalg.choice import first_within_error
from fastcross.linalg.ridge import Requested
from fastcross.linalg.ridge_spectrum import centred, column_squares
from fastcross.regression.channel import ChannelRegression
from fastcross.regression.error_bars import ErrorBars, Novelty
from fastcross.regression.estimate import EstimateRegression, PseudoLabelRegression, RefitRegression
from fastcross.regression.rule import RegressionModel, RegressionRule, Solution
from fastcross.regression.teacher import RegressorPart
from fastcross.regression.training import Training
from fastcross.runtime.checks import check_choice

RULES: dict[str, type[RegressionRule]] = {
    rule.name: rule
    for rule in (EstimateRegression, RefitRegression, ChannelRegression, PseudoLabelRegression)
}
_FEWEST_ROWS = 3  # two to fit a line, and one to test it
# Ten held-out pairs can favour, by one standard error, a bridge that ignores a true grid and errs
# far more. So it must win by this many.
_GRID_MARGIN = 3
_GRID_RATIO = 0.75  # ten pairs of spectra give up to 0.4 on one grid, and from 0.95 when scrambled
_MOST_ON_A_GRID = 2**25  # cells of a sparse view, which a grid would write out
_MANY = 10**9  # degrees of freedom
_TRUSTED_PAIRS = 10  # so many labelled pairs weigh as much as the estimate that needs no such pair


def candidates(
    bridge: BridgePart | None, regressor: RegressorPart, rule: str, ridge: Requested, training: Training
) -> list[RegressionRule]:  # fmt: skip
    """What the parameters leave open. The earlier ones are preferred."""
    check_choice(rule, "rule", ("auto", *RULES))
    y, x = training.schemas
    reordered = y.names != x.names and set(y.names or ()) == set(x.names or ())
    alike = y.width == x.width and same_images(y.images, x.images) and not reordered
    if isinstance(training.measured, SparseRows) and training.measured.size > _MOST_ON_A_GRID:
        alike = False
    plain, ours = BridgePart.of(LMMSE()), regressor.estimator is None
    grid = BridgePart.of(GridBridge(band=0 if training.one_view else "auto"))
    parts = [bridge] if bridge else [grid, plain] if alike and rule != "pseudo-label" else [plain]
    if rule != "auto":
        named = [(rule, part) for part in parts]
    elif training.one_view and not bridge:
        named = [("pseudo-label", plain) if ours and isinstance(ridge, str) else ("estimate", grid)]
    else:
        carries = [ours and part.is_a(GridBridge) and not part.frozen for part in parts]
        named = [("channel" if c else "estimate", p) for c, p in zip(carries, parts, strict=True)]
        if ours and not bridge and isinstance(ridge, str) and training.targets is not None:
            named.append(("pseudo-label", plain))
    rules = [RULES[name](part, regressor, ridge) for name, part in named]
    rules[0].check(training)
    return rules


def fit(rules: list[RegressionRule], training: Training, groups: Array | None) -> RegressionModel:
    """The model of the rule that does best on held-out pairs, with its error bars."""
    if not all(rule.takes_sparse for rule in rules):
        training = training.written_out()
    few, pair_copies, labelled_copies = training.distinct(groups)
    _check_enough(few, rules[0])
    solutions = [rule.solve(few) for rule in rules]
    best = _best(solutions) if len(rules) > 1 else 0
    model = solutions[best].model
    if _sizes(few) != _sizes(training) or training.weights is not None:
        model = (
            rules[best].for_copies(model.rule, pair_copies, labelled_copies).solve(training).model
        )
    return replace(model, bars=_error_bars(solutions[best]))


def _sizes(training: Training) -> tuple[int, int]:
    return training.count, len(training.labelled[0]) if training.labelled else 0


def _check_enough(training: Training, rule: RegressionRule) -> None:
    pairs, labelled = _sizes(training)
    labelled += pairs * (training.targets is not None)
    if pairs < _FEWEST_ROWS or not (rule.regressor.frozen or labelled >= _FEWEST_ROWS):
        name, count = ("measured", pairs) if pairs < _FEWEST_ROWS else ("labelled", labelled)
        raise ValueError(
            f"{name} has {count} sample(s), and a fit needs {_FEWEST_ROWS} to judge itself: give more"
        )


def _best(solutions: list[Solution]) -> int:
    """A grid comes first if the pairs show one, and otherwise last."""
    training, order = solutions[0].training, np.arange(len(solutions))
    scales = 1 / column_squares(centred(_spread(solutions[0]))[1])
    losses = np.array([_squared_errors(solution, 0)[0] @ scales for solution in solutions])
    if solutions[0].model.rule.bridge.is_a(GridBridge):
        excess = losses[0] - losses[losses.sum(axis=1).argmin()]
        if not _shows_grid(training):
            order = np.roll(order, -1)
        elif excess.sum() <= _GRID_MARGIN * np.sqrt(len(excess)) * excess.std(ddof=1):
            return 0
    return int(order[first_within_error(losses[order])])


def _shows_grid(training: Training) -> bool:
    """Whether like features correlate more than any two do, as a common baseline makes all."""
    views = (centred(view)[1] for view in (training.measured, training.reference))
    y, x = (view / np.sqrt(column_squares(view)) for view in views)
    like, any_two = np.vdot(y, x) / y.shape[1], y.mean(axis=1) @ x.mean(axis=1)
    return bool(1 - like < _GRID_RATIO * (1 - any_two))


def _squared_errors(solution: Solution, trusted: int = _TRUSTED_PAIRS) -> tuple[Array, Array]:
    """For each held-out pair and target, and the degrees of freedom of their mean.

    Without its target, a pair's squared error is that of the regression on reference rows, plus
    its disagreement with its own reference row's prediction. That counts as ``trusted`` targets.
    """
    held_out, training, own = solution.held_out, solution.training, solution.own_errors
    count, parts = len(held_out), []  # weighted squares, and their degrees of freedom
    trust = 0.0  # the weight of the pairs' own targets; the two errors above have the rest
    if training.targets is not None:
        trust = count / (count + trusted) if own is not None and training.has_reference else 1.0
        parts.append((trust * (held_out - training.targets[:count]) ** 2, count - 1))
    if trust < 1 and training.has_reference:
        parts.append(((1 - trust) * (held_out - solution.taught(slice(0, count))) ** 2, count - 1))
    if trust < 1 and own is not None:
        parts.append(((1 - trust) * np.mean(own**2, axis=0, keepdims=True), len(own) - 1))
        if trusted and training.has_reference:
            disagreement, reference = (part.mean(axis=0) for part, _ in parts[-2:])
            shared = _shared_noise((1 - trust) * solution.reference_noise, reference, disagreement)
            parts.append((-2 * shared[None], _MANY))
    squares = sum((part for part, _ in parts), np.zeros_like(held_out))
    total = np.maximum(squares.mean(axis=0), np.finfo(float).tiny)
    inverse = sum((part.mean(axis=0) / total) ** 2 / degrees for part, degrees in parts)
    return squares, 1 / np.clip(inverse + 0 * total, 1 / _MANY, 1 / _FEWEST_ROWS)  # Satterthwaite


def _shared_noise(noise: Array | float, reference: Array, disagreement: Array) -> Array:
    """The reference row's noise is in both errors, and in no prediction from a measured row.

    It is taken to make at most half of the disagreement. As far as it exceeds the reference error,
    it was signal, and counts against itself.
    """
    return np.minimum(np.minimum(noise, 2 * reference - noise).clip(0), disagreement / 2)


def _spread(solution: Solution) -> Array:
    """Rows of targets, or for want of those, of predictions."""
    training = solution.training
    if training.labelled or training.pairs_teach:
        return training.known[1]
    return solution.taught(slice(None)) if training.has_reference else solution.held_out


def _error_bars(solution: Solution) -> ErrorBars:
    """An estimated variance gives Student's t, whose own is wider by ν / (ν - 2)."""
    training, own, targets = solution.training, solution.own_errors, _spread(solution)
    squares, degrees = _squared_errors(solution)
    reference = np.full(len(degrees), np.nan) if own is None else np.mean(own**2, axis=0)
    complete = training.targets is not None or (own is not None and training.has_reference)
    return ErrorBars(
        squares.mean(axis=0), degrees / (degrees - 2), reference, targets.mean(axis=0),
        targets.var(axis=0, ddof=1), Novelty.of(training), complete,
    )  # fmt: skip
